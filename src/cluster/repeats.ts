// A call is repeated when its answer is lost. This keeps a call that arrives twice from taking effect twice.
import * as Effect from "effect/Effect"
import { ThreadNotFound } from "../protocol/errors.ts"
import { newId, type ThreadId, type TurnId } from "../protocol/ids.ts"
import type { Receipt, Submission, TurnSubmission } from "../protocol/op.ts"
import type { ThreadHost } from "../runtime/manager/thread-host.ts"
import type { ThreadStore } from "../store/contract.ts"
import type { Calls } from "./calls.ts"

/** Gives the submission a key if its caller gave none, and ties a replacement to the turn that it is to replace. */
export function submitOnce(
  calls: Calls,
  store: ThreadStore,
  threadId: ThreadId,
  given: Omit<Submission, "id">,
): Effect.Effect<Receipt, unknown> {
  const { op, key = { key: newId(), fingerprint: "", madeUp: true } as const } = given
  const submit = (): Effect.Effect<Receipt, unknown> => calls.request("submit", [threadId, { ...given, key }])
  if (!("ifBusy" in op) || op.ifBusy !== "interrupt") return submit()
  return Effect.flatMap(store.activity(threadId), ({ openTurn, queuedTurnIds }) =>
    openTurn && queuedTurnIds.length > 0
      ? calls.request("replace", [threadId, { ...given, op, key }, openTurn.id])
      : submit(),
  )
}

/**
 * On the owner. The end of the old turn and the start of the new one, with its key, are two commits. After a move
 * between them a queued turn is running, which the replacement must not stop as well.
 */
export async function replaceOnce(
  here: ThreadHost,
  store: ThreadStore,
  threadId: ThreadId,
  submission: Omit<TurnSubmission, "id">,
  turnId: TurnId,
): Promise<Receipt> {
  const replaced = await Effect.runPromise(store.turn(threadId, turnId, "notLoaded"))
  const ifBusy = replaced?.status === "interrupted" ? "queue" : "interrupt"
  return here.submit(threadId, { ...submission, op: { ...submission.op, ifBusy } })
}

/** A repeat finds no thread, so only the store is believed that there was none. */
export const deleteOnce = (calls: Calls, store: ThreadStore, threadId: ThreadId): Effect.Effect<ThreadId[], unknown> =>
  Effect.andThen(
    store.activity(threadId),
    Effect.catch(calls.request("delete", [threadId]), (error) =>
      error instanceof ThreadNotFound && error.threadId === threadId ? Effect.succeed([threadId]) : Effect.fail(error),
    ),
  )
