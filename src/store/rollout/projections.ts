// Reads from a thread's projection, after catching it up with the files as they are when the read begins.
import { RolloutCorrupt } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { RolloutFile } from "../rollout-file/layout.ts"
import type { Database } from "../sqlite/database.ts"
import { findProjection, type Projection } from "../sqlite/projection.ts"
import type { Home } from "./home.ts"
import type { IndexFile } from "./index-file.ts"
import { IndexWorkers } from "./index-workers.ts"
import { InterimProjections, type InterimRead } from "./interim-projections.ts"
import { JobTooLarge, runIndexJob } from "./indexer.ts"
import { KeyedLock } from "../rules/keyed-lock.ts"
import { estimatedBytesLeft, isUpToDate, nextProgress, parseProgress, storedProgress } from "./progress.ts"
import type { Progress } from "./progress.ts"

/** Less than this is indexed sooner than a worker starts. */
export const WORKER_BYTES = 16 * 1024 * 1024

export type ProjectionReader<A> = (db: Database, projection: Projection, progress: Progress) => A

export class Projections {
  readonly #home: Home
  readonly #index: IndexFile
  readonly #workers = new IndexWorkers()
  readonly #lock = new KeyedLock<ThreadId>()
  readonly #interims: InterimProjections

  constructor(home: Home, index: IndexFile) {
    this.#home = home
    this.#index = index
    this.#interims = new InterimProjections(home, WORKER_BYTES, (file) => this.read(file, () => {}))
  }

  /** `early` gives the same answer as `reader`, and is tried before waiting for the index. */
  read<A>(file: RolloutFile, reader: ProjectionReader<A>, early?: InterimRead<A>): Promise<A> {
    const id = file.threadId
    return this.#index.use(async (db) => {
      // Once it has caught up, a read does not chase what is appended meanwhile.
      for (let isCaughtUp = false; ; isCaughtUp = await this.#lock.run(id, () => this.#catchUp(db, file))) {
        const found = db.read(() => {
          const progress = parseProgress(storedProgress(db, id))
          if (!progress?.finished || !(isCaughtUp || isUpToDate(progress, file.path))) return undefined
          if (progress.failure) throw new RolloutCorrupt(progress.failure)
          return { value: reader(db, findProjection(db, id)!, progress) }
        })
        if (found) return found.value
        const answered = early && (await this.#interims.read(db, file, early))
        if (answered) return answered.value
      }
    })
  }

  async close(): Promise<void> {
    await this.#interims.close()
    await this.#workers.close()
  }

  async #catchUp(db: Database, file: RolloutFile, isLarge = false): Promise<boolean> {
    const id = file.threadId
    const stored = db.read(() => storedProgress(db, id))
    const before = parseProgress(stored)
    if (before && isUpToDate(before, file.path)) return true
    const chain = this.#home.chain(file)
    const job = { id, chain, stored, progress: nextProgress(before, chain) }
    if (!isLarge && estimatedBytesLeft(job.progress) < WORKER_BYTES) {
      // A compressed file may hold far more than its size suggests.
      return runIndexJob(db, job, WORKER_BYTES).catch((error: unknown) => {
        if (error instanceof JobTooLarge) return this.#catchUp(db, file, true)
        throw error
      })
    }
    const finished = await this.#index.besideWorker(() => this.#workers.run(this.#index.path, job))
    if (db.read(() => storedProgress(db, id)) === stored) throw new Error("its index was replaced while being built")
    return finished
  }
}
