// Deleting needs disk space too: SQLite first writes the changed pages to its write-ahead log. So a file beside the
// database holds some space, and gives it up when the disk is full.
import { randomBytes } from "node:crypto"
import { appendFileSync, statfsSync, statSync, truncateSync } from "node:fs"
import { dirname } from "node:path"
import { isDiskFull } from "./error-code.ts"

const MAX_BYTES = 16 * 2 ** 20
/** A deletion in a home also writes the index, and vacuums. */
const TIMES_THE_DATABASE = 3
const STEP_BYTES = 128 * 2 ** 10

export class Reserve {
  readonly #databaseFile: string
  readonly #path: string
  // Sizes as last seen: of the reserve, of the database, and of its file, which lacks the pages that are only in the log.
  #bytes = 0
  #databaseBytes = 0
  #fileBytes = 0
  #spenders = 0

  constructor(databaseFile: string) {
    this.#databaseFile = databaseFile
    this.#path = `${databaseFile}-reserve`
  }

  /** Grows a step with the database. It leaves at least as much of the disk free as it holds. */
  grow(databaseBytes: number): void {
    this.#databaseBytes = databaseBytes
    const wanted = Math.min(TIMES_THE_DATABASE * databaseBytes, MAX_BYTES)
    if (this.#bytes >= wanted || this.#spenders > 0) return
    try {
      this.#bytes = this.#size()
      if (this.#bytes >= wanted) return
      const step = Math.min(Math.max(wanted - this.#bytes, STEP_BYTES), 16 * STEP_BYTES)
      if (this.#freeBytes() - step < this.#bytes + step) return
      // Random, since a file system may compress.
      appendFileSync(this.#path, randomBytes(step), { mode: 0o600 })
      this.#bytes += step
    } catch {
      // The next commit tries again.
    }
  }

  /** The log can be emptied only once its new pages are in the file, so the reserve must have room for those too. */
  needsCheckpoint(): boolean {
    const isBehind = (): boolean => this.#databaseBytes - this.#fileBytes > Math.max(this.#bytes / 2, 8 * STEP_BYTES)
    if (isBehind()) this.#fileBytes = statSync(this.#databaseFile, { throwIfNoEntry: false })?.size ?? Infinity
    return isBehind()
  }

  /** For work that makes room. If the disk is full, it is run again with all of the reserve. */
  spend<A>(work: () => Promise<A>): Promise<A> {
    return this.#retry(work, Infinity)
  }

  /** Like `spend`, for work that does not report a full disk. It gets the reserve if less than that is free. */
  spendIfLow<A>(work: () => Promise<A>): Promise<A> {
    const size = this.#size()
    return size > 0 && this.#freeBytes() < size ? this.#give(size, work) : work()
  }

  /** For work that must come before a deletion. It gets only as much as it needs. */
  borrow<A>(work: () => Promise<A>): Promise<A> {
    return this.#retry(work, STEP_BYTES)
  }

  async #retry<A>(work: () => Promise<A>, bytes: number): Promise<A> {
    try {
      return await work()
    } catch (error) {
      if (!isDiskFull(error) || this.#size() === 0) throw error
    }
    return this.#give(bytes, () => this.#retry(work, 2 * bytes))
  }

  #give<A>(bytes: number, work: () => Promise<A>): Promise<A> {
    truncateSync(this.#path, (this.#bytes = Math.max(this.#size() - bytes, 0)))
    this.#spenders++
    return work().finally(() => this.#spenders--)
  }

  #freeBytes(): number {
    const { bavail, bsize } = statfsSync(dirname(this.#path))
    return bavail * bsize
  }

  #size(): number {
    return statSync(this.#path, { throwIfNoEntry: false })?.size ?? 0
  }
}

export const spending = <A>(reserve: Reserve | undefined, work: () => Promise<A>): Promise<A> =>
  reserve ? reserve.spend(work) : work()
