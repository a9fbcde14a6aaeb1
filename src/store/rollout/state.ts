// The state database: the journal, the outbox, and where each thread's file is or will be.
import { chmodSync, constants, copyFileSync, existsSync, mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, relative } from "node:path"
import type Sqlite from "better-sqlite3"
import { StoreFailed } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import { BUSY_TIMEOUT_MS, migrate, openFile, openInMemory, versionOf } from "../sqlite/connection.ts"
import type { Connection, Schema } from "../sqlite/connection.ts"
import { Database } from "../sqlite/database.ts"
import { JOURNAL_AGES, JOURNAL_TABLES } from "../sqlite/journal-schema.ts"
import { Journal, type JournalRow } from "../sqlite/journal.ts"
import { Owner } from "../sqlite/owner.ts"
import { STATE_FILE } from "./home.ts"
import { Outbox, OUTBOX_NUMBERED_ONCE, OUTBOX_TABLES } from "./outbox.ts"
import { stampOf, stampText } from "./stamp.ts"

const PATH_TABLE = "CREATE TABLE paths (thread INTEGER PRIMARY KEY REFERENCES threads ON DELETE CASCADE, path TEXT);"

export const STATE_SCHEMA: Schema = {
  applicationId: 0x544c4d32,
  migrations: [JOURNAL_TABLES + OUTBOX_TABLES + PATH_TABLE, OUTBOX_NUMBERED_ONCE, JOURNAL_AGES],
}

interface Link {
  connection: Connection
  /** Called before each read. */
  refresh?: () => void
}

export class State {
  readonly db: Database
  readonly journal: Journal
  readonly outbox: Outbox
  readonly #home: string
  readonly #owner: Owner
  readonly #link: Link

  private constructor(home: string, link: Link, leaseMs: number) {
    this.db = new Database(link.connection)
    this.#owner = new Owner(this.db, leaseMs)
    this.journal = new Journal(this.db, this.#owner)
    this.outbox = new Outbox(this.db, home)
    this.#home = home
    this.#link = link
  }

  static async open(home: string, readOnly: boolean, leaseMs: number): Promise<State> {
    const file = join(home, STATE_FILE)
    try {
      if (readOnly) return new State(home, await observe(file), leaseMs)
      const connection = await openFile(file, STATE_SCHEMA, "full")
      return new State(home, { connection }, leaseMs)
    } catch (cause) {
      throw new StoreFailed({ operation: `open ${file}`, cause })
    }
  }

  read<A>(work: () => A): A {
    if (!this.#link.connection.handle.inTransaction) this.#link.refresh?.()
    return this.db.read(work)
  }

  pathOf(threadId: ThreadId): string | undefined {
    const sql = "SELECT path FROM activity CROSS JOIN paths USING (thread) WHERE id = ?"
    const row = this.db.get<{ path: string }>(sql, threadId)
    return row && join(this.#home, row.path)
  }

  setPath({ thread }: JournalRow, path: string): void {
    this.db.run("INSERT OR REPLACE INTO paths VALUES (?, ?)", thread, relative(this.#home, path))
  }

  async close(): Promise<void> {
    await this.#owner.retire()
    this.#link.connection.handle.close()
  }
}

/**
 * Even to read a database, SQLite makes two files beside it. So the database itself is opened only once a writer has
 * made those; until then a copy stands in for it, brought up to date, or an empty one if the home has none.
 */
async function observe(file: string): Promise<Link> {
  const { default: Driver } = await import("better-sqlite3")
  const connection = await openInMemory(STATE_SCHEMA)
  let seen: string | undefined
  const use = (path: string): boolean => {
    const handle = new Driver(path, { readonly: path === file, timeout: BUSY_TIMEOUT_MS })
    if (!hasTables(handle)) return false
    if (!handle.readonly) migrate(handle.exec("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY"), STATE_SCHEMA)
    connection.replace(handle)
    return true
  }
  const stamps = (): string => stampText(stampOf(file)) + stampText(stampOf(`${file}-wal`))
  function refresh(): void {
    if (connection.handle.name === file) return
    const hasWal = existsSync(`${file}-wal`)
    if (hasWal && existsSync(`${file}-shm`)) return void use(file)
    const stamp = stamps()
    if (stamp === seen || !existsSync(file)) return
    const folder = mkdtempSync(join(tmpdir(), "threadloom-"))
    const copy = join(folder, "state.sqlite")
    try {
      for (const suffix of hasWal ? ["", "-wal"] : [""]) {
        copyFileSync(file + suffix, copy + suffix, constants.COPYFILE_FICLONE)
        chmodSync(copy + suffix, 0o600)
      }
      if (stamps() !== stamp) return refresh()
      use(copy)
      seen = stamp
    } catch (error) {
      if (stamps() === stamp) throw error
      refresh()
    } finally {
      // The open copy needs no name, and without one it goes with the process. Windows does not allow that.
      const discard = (): void => rmSync(folder, { recursive: true, force: true })
      if (process.platform === "win32") process.once("exit", discard)
      else discard()
    }
  }
  refresh()
  return { connection, refresh }
}

/** Closes the handle unless it has. A writer that is only just starting has made none yet. */
function hasTables(handle: Sqlite.Database): boolean {
  let version = 0
  try {
    version = handle.transaction(() => versionOf(handle, STATE_SCHEMA))()
    return version > 0
  } finally {
    if (version === 0) handle.close()
  }
}
