// An interrupt that is repeated, because its answer was lost, must not stop the next turn.
import * as Effect from "effect/Effect"
import { WrongTurn } from "../protocol/errors.ts"
import type { TurnId } from "../protocol/ids.ts"
import type { Op, Receipt } from "../protocol/op.ts"

/** No turn has this id, so an interrupt that expects it stops nothing, and is told which turn is active. */
const NO_TURN = ""

/** Asks which turn is active, and then stops only that one. Either request is safe to repeat. */
export const interruptOnce = Effect.fnUntraced(function* (
  submit: (op: Op) => Effect.Effect<Receipt, unknown>,
  expected: string | undefined,
) {
  const turnId: TurnId | null = yield* submit({ type: "interrupt", expectedTurnId: NO_TURN }).pipe(
    Effect.map((receipt) => receipt.turnId),
    Effect.catch((error) => (error instanceof WrongTurn ? Effect.succeed(error.actual) : Effect.fail(error))),
  )
  if (turnId === null) return { turnId }
  if (expected !== undefined && expected !== turnId) return yield* new WrongTurn({ expected, actual: turnId })
  // Whether this finds the same turn, another or none, the turn's end is stored by then, unless it compensates.
  const last = yield* Effect.catch(submit({ type: "interrupt", expectedTurnId: turnId }), (error) =>
    error instanceof WrongTurn ? Effect.undefined : Effect.fail(error),
  )
  return { turnId, isCompensating: last?.isCompensating }
})
