// A runtime that nobody is waiting for does not keep its process alive.

const LONGEST_TIMER_MS = 2 ** 31 - 1

type Timer = { handle?: NodeJS.Timeout }

/** What the machines, the patrol and the deadlines of waiters go by. */
export interface Clock {
  now(): number
  setTimeout(fire: () => void, delayMs: number): unknown
  clearTimeout(timer: unknown): void
}

/** Unlike Node's timers, it takes any delay, `Infinity` too. */
export const systemClock: Clock = {
  now: () => Date.now(),
  setTimeout(fire: () => void, delayMs: number): Timer {
    const timer: Timer = {}
    const arm = (leftMs: number): void => {
      const next = leftMs > LONGEST_TIMER_MS ? () => arm(leftMs - LONGEST_TIMER_MS) : fire
      timer.handle = setTimeout(next, Math.min(leftMs, LONGEST_TIMER_MS)).unref()
    }
    arm(delayMs)
    return timer
  },
  clearTimeout: (timer: Timer): void => clearTimeout(timer.handle),
}

export class KeepAlive {
  readonly #timer = setInterval(() => {}, LONGEST_TIMER_MS).unref()
  #waiting = 0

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
