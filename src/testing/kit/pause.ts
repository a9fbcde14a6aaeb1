import { held } from "./user-code.ts"

export interface Pause<T = void> {
  /** Stops its caller until `release`. Use it as a step of a script, or await it in a step or a tool. */
  here: () => Promise<T>
  /** Resolves once something has called `here`. */
  reached: Promise<void>
  release: (value: T) => void
}

/**
 * A place where a scripted model, a step or a tool stops until the test releases it. It ignores any signal.
 *
 * @example
 * const middle = pause()
 * const model = scriptedModel([{ text: ["One moment, ", middle.here, "it is refunded."] }])
 * // Send a message, and then:
 * await middle.reached
 * await thread.interrupt()
 */
export function pause<T = void>(): Pause<T> {
  let arrive!: () => void
  let release!: (value: T) => void
  const reached = new Promise<void>((resolve) => (arrive = resolve))
  const released = new Promise<T>((resolve) => (release = resolve))
  return { reached, release, here: () => (arrive(), held(released)) }
}
