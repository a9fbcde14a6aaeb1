// A runtime that nobody is waiting for does not keep its process alive.
import { LONGEST_TIMER_MS } from "../time/clock.ts"

export class KeepAlive {
  // oxlint-disable-next-line no-restricted-globals -- It times nothing. Node stays alive only for a timer or a socket.
  readonly #timer = setInterval(() => {}, LONGEST_TIMER_MS).unref()
  #waiting = 0

  get isAwaited(): boolean {
    return this.#waiting > 0
  }

  /** The process stays until this settles. */
  async during<T>(wait: Promise<T>): Promise<T> {
    if (this.#waiting++ === 0) this.#timer.ref()
    try {
      return await wait
    } finally {
      if (--this.#waiting === 0) this.#timer.unref()
    }
  }

  close(): void {
    clearInterval(this.#timer)
  }
}
