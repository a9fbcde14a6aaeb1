// Between a sequence and the cursor that the stored event has.
import * as Effect from "effect/Effect"
import { eventCursor, isPosition, sequenceOf } from "../../protocol/cursor.ts"
import { InvalidCursor } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { ThreadStore } from "../../store/contract.ts"
import type { Work } from "../stores.ts"

export function cursorAt(store: ThreadStore, threadId: ThreadId, sequence: number): Work<string> {
  if (sequence === 0) return Effect.succeed(eventCursor(threadId, 0))
  const events = store.events(threadId, { after: sequence - 1, limit: 1 })
  return Effect.map(events, ([event]) => event?.cursor ?? eventCursor(threadId, 0))
}

/** The cursor's sequence, if the store's event of that sequence is the one that the cursor was given for. */
export function checkedSequence(store: ThreadStore, threadId: ThreadId, cursor: string): Work<number> {
  const sequence = sequenceOf(threadId, cursor)
  if (isPosition(cursor)) return Effect.succeed(sequence)
  const invalid = Effect.fail(new InvalidCursor({ cursor }))
  return cursorAt(store, threadId, sequence).pipe(
    Effect.catchTag("InvalidCursor", () => invalid),
    Effect.flatMap((stored) => (stored === cursor ? Effect.succeed(sequence) : invalid)),
  )
}
