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
  const interrupt = (expectedTurnId: string): Effect.Effect<TurnId | null, unknown> =>
    submit({ type: "interrupt", expectedTurnId }).pipe(
      Effect.map(({ turnId }) => turnId),
      Effect.catch((error) => (error instanceof WrongTurn ? Effect.succeed(error.actual) : Effect.fail(error))),
    )
  const turnId = yield* interrupt(NO_TURN)
  if (turnId === null) return { turnId }
  if (expected !== undefined && expected !== turnId) return yield* new WrongTurn({ expected, actual: turnId })
  // Whether this finds the same turn, another or none, the turn's end is stored by then.
  yield* interrupt(turnId)
  return { turnId }
})
