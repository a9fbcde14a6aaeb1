// The latest transitions of the threads that moved last. They outlive an unload, and hold no context and no payload.
import type { ThreadId } from "../protocol/ids.ts"
import { TIMELINE_LENGTH, type Transition } from "./console/wire.ts"

const MAX_THREADS = 200

export class Timelines {
  /** The thread that moved last comes last. */
  readonly #ofThread = new Map<ThreadId, Transition[]>()
  #count = 0

  add(threadId: ThreadId, transition: Omit<Transition, "number">): void {
    const timeline = this.#ofThread.get(threadId) ?? []
    if (timeline.push({ ...transition, number: ++this.#count }) > TIMELINE_LENGTH) timeline.shift()
    this.#ofThread.delete(threadId)
    this.#ofThread.set(threadId, timeline)
    if (this.#ofThread.size > MAX_THREADS) this.#ofThread.delete(this.#ofThread.keys().next().value!)
  }

  after(threadId: ThreadId, number: number): Transition[] {
    return this.#ofThread.get(threadId)?.filter((transition) => transition.number > number) ?? []
  }
}
