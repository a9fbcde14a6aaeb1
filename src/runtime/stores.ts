// The open stores of a runtime. An ephemeral thread has a journal too, in a store in memory that ends with the runtime.
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import type { ThreadloomError } from "../protocol/any-error.ts"
import { InvalidInput, type StoreFailed } from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import { OPERATIONS, type Store, type ThreadStore } from "../store/contract.ts"
import { withClock, type Clock } from "../time/clock.ts"

/** Work that can fail in one of the ways that a caller can branch on. */
export type Work<A = void> = Effect.Effect<A, ThreadloomError>

/** For a promise that rejects with one of Threadloom's errors. */
export const attempt = <A>(start: () => Promise<A>): Work<A> =>
  Effect.tryPromise({ try: () => start(), catch: (error) => error as ThreadloomError })

export class Stores {
  readonly main: ThreadStore
  readonly #openScratch: Effect.Effect<ThreadStore, StoreFailed>
  readonly #ephemeralIds = new Set<ThreadId>()
  #scratch: ThreadStore | undefined

  private constructor(main: ThreadStore, openScratch: Effect.Effect<ThreadStore, StoreFailed>) {
    this.main = main
    this.#openScratch = openScratch
  }

  static readonly open = Effect.fnUntraced(function* (store: Store, scratch: Store, clock: Clock) {
    // A scope of their own, so that a store which opens late still closes after all that was opened since.
    const scope = yield* Scope.fork(yield* Effect.scope)
    const open = (which: Store) => withClock(Scope.provide(which.open, scope), clock)
    const main = yield* open(store)
    const lacking = Object.keys(OPERATIONS).filter((name) => name !== "backup" && !main[name as keyof ThreadStore])
    if (lacking.length > 0)
      return yield* new InvalidInput({ field: "store", problem: `it lacks ${lacking.join(", ")}` })
    return new Stores(main, yield* Effect.cached(open(scratch)))
  })

  /** The main store first. */
  get all(): ThreadStore[] {
    return this.#scratch ? [this.main, this.#scratch] : [this.main]
  }

  of(threadId: ThreadId): ThreadStore {
    return this.#scratch && this.isEphemeral(threadId) ? this.#scratch : this.main
  }

  isEphemeral(threadId: ThreadId): boolean {
    return this.#ephemeralIds.has(threadId)
  }

  addEphemeral(threadId: ThreadId): Effect.Effect<void, StoreFailed> {
    return Effect.map(this.#openScratch, (scratch) => {
      this.#scratch = scratch
      this.#ephemeralIds.add(threadId)
    })
  }

  forgetEphemeral(threadId: ThreadId): void {
    this.#ephemeralIds.delete(threadId)
  }
}
