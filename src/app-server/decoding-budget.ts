// A parsed message takes up to thirty times its size in heap, so only so many bytes of them are worked on at once.
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"

/** A message that is larger is worked on alone. */
const BUDGET_BYTES = 1024 * 1024
/** Messages up to this size never wait, so an interrupt is not held up by another client's upload. */
const SMALL_BYTES = 8 * 1024

/** Resolves when a message of this size may be parsed, to the function to call once it has been dealt with. */
export type DecodingBudget = (bytes: number) => Promise<() => void>

/** One for all of a server's clients. */
export function decodingBudget(): DecodingBudget {
  const semaphore = Semaphore.makeUnsafe(BUDGET_BYTES)
  return async (bytes) => {
    if (bytes <= SMALL_BYTES) return () => undefined
    const taken = await Effect.runPromise(semaphore.take(Math.min(bytes, BUDGET_BYTES)))
    return () => void Effect.runSync(semaphore.release(taken))
  }
}
