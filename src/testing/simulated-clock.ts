// A clock that stands still until it is moved.
import type { Clock } from "../time/clock.ts"

interface Timer {
  atMs: number
  fire: () => void
}

export class SimulatedClock implements Clock {
  readonly #timers = new Set<Timer>()
  #nowMs: number

  constructor(nowMs: number) {
    this.#nowMs = nowMs
  }

  now(): number {
    return this.#nowMs
  }

  monotonicMs(): number {
    return this.#nowMs
  }

  setTimeout(fire: () => void, delayMs: number): unknown {
    const timer = { atMs: this.#nowMs + delayMs, fire }
    this.#timers.add(timer)
    return timer
  }

  clearTimeout(timer: unknown): void {
    this.#timers.delete(timer as Timer)
  }

  /** When the next timer falls due, or Infinity. */
  get nextAtMs(): number {
    return this.#first()?.atMs ?? Infinity
  }

  /** Jumps to the time, and then fires what is due, the earliest first. */
  moveTo(atMs: number): void {
    this.#nowMs = Math.max(this.#nowMs, atMs)
    for (let timer = this.#first(); timer && timer.atMs <= this.#nowMs; timer = this.#first()) {
      this.#timers.delete(timer)
      timer.fire()
    }
  }

  moveBy(ms: number): void {
    this.moveTo(this.#nowMs + ms)
  }

  #first(): Timer | undefined {
    let first: Timer | undefined
    for (const timer of this.#timers) if (!first || timer.atMs < first.atMs) first = timer
    return first
  }
}
