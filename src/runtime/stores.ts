// The open stores of a runtime. An ephemeral thread has a journal too, in a store in memory that ends with the runtime.
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import type { ThreadId } from "../protocol/ids.ts"
import type { Store, ThreadStore } from "../store/contract.ts"

/** Rejects with the effect's own error. */
export const run = <A, E>(effect: Effect.Effect<A, E>): Promise<A> => Effect.runPromise(effect)

export class Stores {
  readonly main: ThreadStore
  readonly #scope: Scope.Closeable
  readonly #scratchStore: Store
  readonly #ephemeralIds = new Set<ThreadId>()
  #opening: Promise<ThreadStore> | undefined
  #scratch: ThreadStore | undefined

  private constructor(main: ThreadStore, scratch: Store, scope: Scope.Closeable) {
    this.main = main
    this.#scratchStore = scratch
    this.#scope = scope
  }

  static async open(store: Store, scratch: Store): Promise<Stores> {
    const scope = Scope.makeUnsafe()
    const opening = Scope.provide(store.open, scope).pipe(Effect.onError(() => Scope.close(scope, Exit.void)))
    return new Stores(await run(opening), scratch, scope)
  }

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

  async addEphemeral(threadId: ThreadId): Promise<ThreadStore> {
    this.#scratch = await (this.#opening ??= run(Scope.provide(this.#scratchStore.open, this.#scope)))
    this.#ephemeralIds.add(threadId)
    return this.#scratch
  }

  /** Undefined if the main store does not count them. */
  async countParked(): Promise<number | undefined> {
    if (!this.main.countParked) return undefined
    return (
      (await run(this.main.countParked())) + (this.#scratch?.countParked ? await run(this.#scratch.countParked()) : 0)
    )
  }

  forgetEphemeral(threadId: ThreadId): void {
    this.#ephemeralIds.delete(threadId)
  }

  close(): Promise<void> {
    return run(Scope.close(this.#scope, Exit.void))
  }
}
