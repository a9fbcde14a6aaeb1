// Which tree a thread belongs to. That never changes, so it is looked up once.
import * as Effect from "effect/Effect"
import { ThreadNotFound } from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import type { Stores } from "../runtime/stores.ts"

const REMEMBERED = 100_000

export class Roots {
  readonly #stores: Stores
  readonly #known = new Map<ThreadId, string>()

  constructor(stores: Stores) {
    this.#stores = stores
  }

  known(threadId: ThreadId): string | undefined {
    return this.#known.get(threadId)
  }

  remember(threadId: ThreadId, root: string): void {
    this.#known.set(threadId, root)
    if (this.#known.size > REMEMBERED) this.#known.delete(this.#known.keys().next().value!)
  }

  /** A thread that does not exist counts as its own root, whose owner then says what is wrong. */
  async of(threadId: ThreadId): Promise<string> {
    const known = this.known(threadId)
    if (known) return known
    try {
      const root = (await Effect.runPromise(this.#stores.main.journal(threadId))).header.session_id ?? threadId
      this.remember(threadId, root)
      return root
    } catch (error) {
      if (error instanceof ThreadNotFound) return threadId
      throw error
    }
  }
}
