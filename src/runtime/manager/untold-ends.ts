// A thread can unload without knowing whether the store took its turn's end. Those who follow the thread read that from
// the store. Those who follow all threads are told when it is next loaded, which the poller sees to.
import * as Effect from "effect/Effect"
import type { ThreadId } from "../../protocol/ids.ts"
import { eventsOfCommit, type UntoldCommit } from "../events/commit-events.ts"
import type { Session } from "../session/session.ts"
import type { Work } from "../stores.ts"
import type { Threads } from "./threads.ts"

export function noteUntoldEnd({ untoldEnds }: Threads, { threadId, commits, feed }: Session): void {
  if (commits.abandoned?.endsTurn)
    untoldEnds.set(threadId, { commitId: commits.abandoned.id, after: feed.sequence ?? 0 })
}

export const publishUntoldEnd = Effect.fnUntraced(function* ({ untoldEnds }: Threads, session: Session) {
  const untold = untoldEnds.get(session.threadId)
  if (!untold) return
  session.feed.publish(yield* eventsOfCommit(session.store, session.threadId, untold))
  untoldEnds.delete(session.threadId)
})

/**
 * Loads each thread whose end the store did take. Gives up on a thread that is gone or that runs elsewhere. While the
 * store fails, the next round tries again.
 */
export function loadUntoldEnds(
  { untoldEnds, supervisor, stores }: Threads,
  recover: (threadId: ThreadId) => Work<boolean>,
): Effect.Effect<void> {
  const loadIfStored = Effect.fnUntraced(function* (threadId: ThreadId, untold: UntoldCommit) {
    const events = yield* eventsOfCommit(stores.of(threadId), threadId, untold)
    return events.length > 0 && (yield* recover(threadId))
  })
  return Effect.forEach(
    [...untoldEnds].filter(([threadId]) => !supervisor.isLoaded(threadId)),
    ([threadId, untold]) =>
      Effect.match(loadIfStored(threadId, untold), {
        onSuccess: (isLoaded) => isLoaded || untoldEnds.delete(threadId),
        onFailure: (error) => error._tag === "StoreFailed" || untoldEnds.delete(threadId),
      }),
    { discard: true },
  )
}
