// Answers reads of a large log from memory, from the first request for its newest page until its index is built.
import { setTimeout as sleep } from "node:timers/promises"
import type { ThreadId } from "../../protocol/ids.ts"
import { isCompressed } from "../rollout-file/bytes.ts"
import type { RolloutFile } from "../rollout-file/layout.ts"
import { KeyedLock } from "../rules/keyed-lock.ts"
import type { Database } from "../sqlite/database.ts"
import type { Home } from "./home.ts"
import { InterimProjection } from "./interim.ts"
import { estimatedBytesLeft, isBegun, isUpToDate, nextProgress, parseProgress, storedProgress } from "./progress.ts"

const MAX_THREADS = 2
/** A longer log is not read on the main thread. */
const MAX_BYTES = 1024 * 1024 * 1024
/** How long closing waits for the indexes. Without that, short-lived processes would never leave one behind. */
const CLOSING_MS = 3000

export interface InterimRead<A> {
  /** Only such a read makes an interim projection. The others use one that is there. */
  isNewestPage?: boolean
  /** Undefined if only the index can tell. */
  answer(interim: InterimProjection): { value: A } | undefined
}

interface Pending {
  /** Undefined once it has failed. */
  interim: InterimProjection | undefined
  indexing: Promise<unknown>
}

export class InterimProjections {
  readonly #home: Home
  readonly #minBytes: number
  readonly #buildIndex: (file: RolloutFile) => Promise<void>
  readonly #pending = new Map<ThreadId, Pending>()
  readonly #lock = new KeyedLock<ThreadId>()
  readonly #closing = new AbortController()

  constructor(home: Home, minBytes: number, buildIndex: (file: RolloutFile) => Promise<void>) {
    this.#home = home
    this.#minBytes = minBytes
    this.#buildIndex = buildIndex
  }

  /** Undefined if the read must wait for the index. */
  async read<A>(db: Database, file: RolloutFile, read: InterimRead<A>): Promise<{ value: A } | undefined> {
    const pending = this.#pending.get(file.threadId) ?? (read.isNewestPage ? this.#begin(db, file) : undefined)
    if (!pending) return undefined
    return this.#lock.run(file.threadId, async () => {
      const { interim } = pending
      if (!interim) return undefined
      try {
        if (!isUpToDate(interim.progress, file.path)) await interim.catchUp(this.#home.chain(file), this.#closing.signal)
      } catch {
        // If the fault lies with the files, the index meets it too, and reports it.
        pending.interim = undefined
        return undefined
      }
      return read.answer(interim)
    })
  }

  async close(): Promise<void> {
    this.#closing.abort()
    if (this.#pending.size === 0) return
    const indexed = Promise.all(Array.from(this.#pending.values(), ({ indexing }) => indexing))
    await Promise.race([indexed, sleep(CLOSING_MS, undefined, { ref: false })])
  }

  #begin(db: Database, file: RolloutFile): Pending | undefined {
    const id = file.threadId
    if (this.#pending.size >= MAX_THREADS) return undefined
    const chain = this.#home.chain(file)
    const progress = nextProgress(parseProgress(db.read(() => storedProgress(db, id))), chain)
    const bytes = estimatedBytesLeft(progress)
    if (isBegun(progress) || bytes < this.#minBytes || bytes > MAX_BYTES) return undefined
    if (chain.some((segment) => segment.flat || isCompressed(segment.file))) return undefined
    const interim = new InterimProjection(id, chain)
    // If the index fails, the next read that needs it tries again.
    const indexing = Promise.allSettled([this.#buildIndex(file)]).then(() => this.#pending.delete(id))
    const pending = { interim, indexing }
    this.#pending.set(id, pending)
    return pending
  }
}
