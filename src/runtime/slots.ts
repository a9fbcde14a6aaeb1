// Limits how many tasks run at once. Those that wait are let in strictly in order of arrival.

export class Slots {
  #free: number
  readonly #waiting = new Set<() => void>()

  constructor(count: number) {
    this.#free = count
  }

  /** The slot is given back when the signal aborts, since a task that is abandoned may never return. */
  async during<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    signal.throwIfAborted()
    let admit = (): void => {}
    let isHeld = true
    const leave = (): void => {
      if (!this.#waiting.delete(admit) && isHeld) this.#passOn()
      isHeld = false
      admit()
    }
    signal.addEventListener("abort", leave)
    try {
      if (this.#free > 0) this.#free--
      else await new Promise<void>((resolve) => this.#waiting.add((admit = resolve)))
      signal.throwIfAborted()
      return await work()
    } finally {
      signal.removeEventListener("abort", leave)
      leave()
    }
  }

  #passOn(): void {
    const [next] = this.#waiting
    if (!next) this.#free++
    else if (this.#waiting.delete(next)) next()
  }
}
