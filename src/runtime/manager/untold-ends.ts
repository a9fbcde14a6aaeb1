// A thread can unload without knowing whether the store took its turn's end. Those who follow the thread read that from
// the store. Those who follow all threads are told when it is next loaded, which the poller sees to.
import * as Effect from "effect/Effect"
import type { ThreadId } from "../../protocol/ids.ts"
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
  session.feed.publish(yield* session.eventsOfCommit(untold.commitId, untold.after, session.feed.sequence ?? 0))
  untoldEnds.delete(session.threadId)
})

/** Gives up on a thread that is gone or that runs elsewhere. While the store fails, the next round tries again. */
export const loadUntoldEnds = (
  { untoldEnds, supervisor }: Threads,
  recover: (threadId: ThreadId) => Work<boolean>,
): Effect.Effect<void> =>
  Effect.forEach(
    [...untoldEnds.keys()].filter((threadId) => !supervisor.isLoaded(threadId)),
    (threadId) =>
      Effect.match(recover(threadId), {
        onSuccess: (isLoaded) => isLoaded || untoldEnds.delete(threadId),
        onFailure: (error) => error._tag === "StoreFailed" || untoldEnds.delete(threadId),
      }),
    { discard: true },
  )
