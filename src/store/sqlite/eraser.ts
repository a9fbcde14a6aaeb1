// Takes a deleted thread's text out of a SQLite store's files. `secure_delete` has overwritten its rows, but the
// write-ahead log has their older pages, and the full-text index their runs of three characters.
import { scrub } from "../rollout/erasing.ts"
import type { Database } from "./database.ts"
import { mergeSearchIndex } from "./search.ts"

/** Rewriting the index takes long in a large store, so the deletions of this long share one rewrite. */
const DELAY_MS = 1000

/** The threads are gone in any case, so nothing here fails. What is left over goes with the next deletion. */
export class Eraser {
  readonly #db: Database
  #timer: NodeJS.Timeout | undefined
  #rounds: Promise<unknown> = Promise.resolve()
  #isQueued = false

  constructor(db: Database) {
    this.#db = db
  }

  /** Empties the write-ahead log now, unless it is in use, and does the rest in the background. */
  erase(): void {
    this.#timer ??= setTimeout(() => this.#queueRound(), DELAY_MS).unref()
    try {
      this.#db.withoutWaiting("PRAGMA wal_checkpoint(TRUNCATE)")
    } catch {
      // The round tries again.
    }
  }

  async close(): Promise<void> {
    if (this.#timer) this.#queueRound()
    await this.#rounds
  }

  #queueRound(): void {
    clearTimeout(this.#timer)
    this.#timer = undefined
    if (this.#isQueued) return
    this.#isQueued = true
    this.#rounds = this.#rounds.then(() => this.#round()).catch(() => {})
  }

  async #round(): Promise<void> {
    this.#isQueued = false
    await mergeSearchIndex(this.#db)
    await scrub(this.#db)
  }
}
