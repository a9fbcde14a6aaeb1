// One task's place among those that may run at once.
import type { RunningSlots } from "./running-slots.ts"

export class RunningSlot {
  readonly #slots: RunningSlots
  readonly #group: string | undefined
  readonly #signal: AbortSignal
  #giveBack: (() => void) | undefined
  #isOver = false

  constructor(slots: RunningSlots, group: string | undefined, signal: AbortSignal) {
    this.#slots = slots
    this.#group = group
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
    const giveBack = await this.#slots.take(this.#group, this.#signal)
    if (this.#isOver) giveBack?.()
    else this.#giveBack = giveBack
  }

  #release(): void {
    this.#giveBack?.()
    this.#giveBack = undefined
  }
}
