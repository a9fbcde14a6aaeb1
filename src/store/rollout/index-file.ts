// The index database. All that it holds follows from the rollouts, so one that is missing or damaged is made anew.
import { createHash } from "node:crypto"
import { realpathSync, rmSync } from "node:fs"
import { basename, dirname, join } from "node:path"
import envPaths from "env-paths"
import { hasCode, openFile, type Connection, type Schema } from "../sqlite/connection.ts"
import { Database } from "../sqlite/database.ts"
import { PROJECTION_TABLES } from "../sqlite/projection-schema.ts"
import { OWN_FOLDER } from "./home.ts"
import { stampOf } from "./stamp.ts"

/** The index has no migrations: another schema goes by another file name. */
const INDEX_VERSION = 2
const INDEX_NAME = `index-v${INDEX_VERSION}`
/** Most pages are written or read once, in order. */
const CACHE_KB = 4096
/** While a checkpoint is flushed, the commits of running turns wait for the same disk. So each is kept short. */
const CHECKPOINT_PAGES = 1000

// Both tables know a thread by the id in its file's name, as the projection's tables do.
const INDEX_TABLES = `
-- How far each projection has read its files. The stamp is of the current one, and null until the end is reached.
CREATE TABLE sources (id TEXT PRIMARY KEY, stamp TEXT, progress TEXT NOT NULL);

-- What each thread's entry in the listing was made from.
CREATE TABLE catalog (
  id TEXT PRIMARY KEY,
  stamp TEXT NOT NULL,
  labels TEXT,
  modified_at_ms REAL NOT NULL,
  header_id TEXT,
  base TEXT
);
CREATE INDEX catalog_by_time ON catalog (modified_at_ms);
CREATE INDEX misnamed ON catalog (id) WHERE header_id != id;

-- A row for each thread that was taken out, until its text is erased from the files.
CREATE TABLE unerased (deletion INTEGER PRIMARY KEY AUTOINCREMENT);
`

const INDEX_SCHEMA: Schema = {
  applicationId: 0x544c4d33,
  migrations: [PROJECTION_TABLES + INDEX_TABLES],
  pageBytes: 16_384,
}

export function indexPath(home: string, readOnly: boolean): string {
  if (!readOnly) return join(home, OWN_FOLDER, `${INDEX_NAME}.sqlite`)
  const digest = createHash("sha256").update(realpathSync(home)).digest("hex").slice(0, 32)
  return join(envPaths("threadloom", { suffix: "" }).cache, `${INDEX_NAME}-${digest}.sqlite`)
}

/** No deletion would ever reach the text in it. */
export function removeOlderIndex(path: string): void {
  for (let version = 1; version < INDEX_VERSION; version++) {
    removeDatabase(join(dirname(path), basename(path).replace(INDEX_NAME, `index-v${version}`)))
  }
}

function removeDatabase(path: string): void {
  for (const suffix of ["-wal", "-shm", ""]) rmSync(path + suffix, { force: true })
}

export async function connectToIndex(path: string): Promise<Connection> {
  const connection = await openFile(path, INDEX_SCHEMA, "normal")
  connection.handle.pragma(`cache_size = -${CACHE_KB}`)
  connection.handle.pragma(`wal_autocheckpoint = ${CHECKPOINT_PAGES}`)
  return connection
}

interface Opened {
  connection: Connection
  db: Database
  inode: number | undefined
}

const isDamage = (error: unknown): boolean => hasCode(error, "SQLITE_CORRUPT") || hasCode(error, "SQLITE_NOTADB")

export class IndexFile {
  readonly path: string
  #opening: Promise<Opened> | undefined
  #closed = false
  #workers = 0

  constructor(path: string) {
    this.path = path
  }

  /** `work` is run once more if the index is lost under it. */
  async use<A>(work: (db: Database) => A | Promise<A>, mayRetry = true): Promise<A> {
    if (this.#closed) throw new Error("it is closed")
    const opening = (this.#opening ??= this.#open())
    let opened: Opened | undefined
    try {
      opened = await opening
      if (this.#isDeleted(opened)) throw new Error(`its index ${this.path} was deleted`)
      return await work(opened.db)
    } catch (error) {
      const isLost = isDamage(error) || (opened !== undefined && this.#isDeleted(opened))
      if (this.#opening === opening && isLost) this.#opening = this.#reopen(opened, isDamage(error))
      else if (this.#opening === opening && !opened) this.#opening = undefined
      if (mayRetry && this.#opening !== undefined && this.#opening !== opening) return this.use(work, false)
      throw error
    }
  }

  /** Whoever commits when a checkpoint is due runs it. While a worker fills the index, that is left to the worker. */
  async besideWorker<A>(job: () => Promise<A>): Promise<A> {
    const count = async (change: number): Promise<void> => {
      this.#workers += change
      const handle = (await this.#opening?.catch(() => undefined))?.connection.handle
      if (handle?.open) handle.pragma(`wal_autocheckpoint = ${this.#workers > 0 ? 0 : CHECKPOINT_PAGES}`)
    }
    await count(1)
    return job().finally(() => count(-1))
  }

  async close(): Promise<void> {
    this.#closed = true
    await disconnect(await this.#opening?.catch(() => undefined))
  }

  #isDeleted({ inode }: Opened): boolean {
    return stampOf(this.path)?.inode !== inode
  }

  async #open(): Promise<Opened> {
    const connection = await connectToIndex(this.path)
    removeOlderIndex(this.path)
    return { connection, db: new Database(connection), inode: stampOf(this.path)?.inode }
  }

  async #reopen(lost: Opened | undefined, isDamaged: boolean): Promise<Opened> {
    await disconnect(lost)
    if (isDamaged) removeDatabase(this.path)
    return this.#open()
  }
}

async function disconnect(opened: Opened | undefined): Promise<void> {
  await opened?.db.close()
  opened?.connection.handle.close()
}
