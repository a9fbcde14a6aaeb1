// One task's place among those that may run at once. Tasks that wait for a place get it in order of arrival.
import * as Effect from "effect/Effect"
import type * as Semaphore from "effect/Semaphore"

export class RunningSlot {
  readonly #slots: Semaphore.Semaphore
  readonly #signal: AbortSignal
  #isHeld = false
  #isOver = false

  constructor(slots: Semaphore.Semaphore, signal: AbortSignal) {
    this.#slots = slots
    this.#signal = signal
  }

  /** The slot is given back when the signal aborts, since a task that is abandoned may never return. */
  async during<T>(work: () => Promise<T>): Promise<T> {
    const end = (): void => {
      this.#isOver = true
      this.#release()
    }
    this.#signal.addEventListener("abort", end)
    try {
      await this.#take()
      this.#signal.throwIfAborted()
      return await work()
    } finally {
      this.#signal.removeEventListener("abort", end)
      end()
    }
  }

  /** For a task that only waits. What it waits for, such as a sub-agent, may need the slot. */
  async without(wait: Promise<void>): Promise<void> {
    this.#release()
    await wait
    await this.#take()
  }

  async #take(): Promise<void> {
    if (this.#isOver || this.#signal.aborted) return
    const taking = Effect.map(this.#slots.take(1), () => (this.#isHeld = true))
    await Effect.runPromiseExit(taking, { signal: this.#signal })
    if (this.#isOver) this.#release()
  }

  #release(): void {
    if (this.#isHeld) Effect.runFork(this.#slots.release(1))
    this.#isHeld = false
  }
}
