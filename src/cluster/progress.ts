// How far a subscriber has come in a thread's events, so that nothing reaches it twice when its stream starts anew.
import { positionCursor, sequenceOf } from "../protocol/cursor.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import type { ThreadEvent } from "../protocol/thread-event.ts"
import type { Following } from "./wire.ts"

export class Progress {
  readonly threadId: ThreadId
  readonly turnId: TurnId | undefined
  /** The sequence of the last durable event. */
  seen: number
  /** The turn that is followed has ended. */
  isOver = false
  /** An owner repeats the text so far of an item in progress, so a new request must not be heard in mid-item. */
  #deltas: "none" | "passed" | "muted" = "none"

  constructor(threadId: ThreadId, turnId: TurnId | undefined, seen: number) {
    this.threadId = threadId
    this.turnId = turnId
    this.seen = seen
  }

  /** What to ask of the next owner. */
  restart(): Following {
    const { threadId, turnId, seen } = this
    if (this.#deltas === "passed") this.#deltas = "muted"
    return { threadId, turnId, after: positionCursor(threadId, seen) }
  }

  /** Whether the event is new. It then counts as passed on. */
  takes(event: ThreadEvent): boolean {
    if (this.isOver) return false
    if (event.type === "item.delta") {
      if (this.#deltas === "muted") return false
      this.#deltas = "passed"
    } else if (event.cursor) {
      // The end of a turn that has no stored event for it bears the cursor of the event before.
      this.isOver = event.type === "turn.completed" && event.turnId === this.turnId
      const sequence = sequenceOf(this.threadId, event.cursor)
      if (sequence <= this.seen && !this.isOver) return false
      this.seen = sequence
      if (this.#deltas === "muted" || event.type === "turn.completed") this.#deltas = "none"
    }
    return true
  }
}
