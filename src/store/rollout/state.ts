// The state database: the journal, the outbox, and where each thread's file is or will be.
import { join, relative } from "node:path"
import { StoreFailed } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import { systemClock, type Clock } from "../../time/clock.ts"
import { openFile, type Connection, type Schema } from "../sqlite/connection.ts"
import { Database } from "../sqlite/database.ts"
import { JOURNAL_AFTER_0_1, JOURNAL_AGES, JOURNAL_TABLES } from "../sqlite/journal-schema.ts"
import { Journal, type JournalRow } from "../sqlite/journal.ts"
import { Owner } from "../sqlite/owner.ts"
import { observe } from "../sqlite/read-only.ts"
import { isDiskFull } from "../sqlite/error-code.ts"
import type { Reserve } from "../sqlite/reserve.ts"
import { STATE_FILE } from "./home.ts"
import { Outbox, OUTBOX_NUMBERED_ONCE, OUTBOX_TABLES } from "./outbox.ts"

const PATH_TABLE = "CREATE TABLE paths (thread INTEGER PRIMARY KEY REFERENCES threads ON DELETE CASCADE, path TEXT);"

export const STATE_SCHEMA: Schema = {
  applicationId: 0x544c4d32,
  migrations: [JOURNAL_TABLES + OUTBOX_TABLES + PATH_TABLE, OUTBOX_NUMBERED_ONCE, JOURNAL_AGES, JOURNAL_AFTER_0_1],
}

export class State {
  readonly clock: Clock
  readonly db: Database
  readonly journal: Journal
  readonly outbox: Outbox
  readonly #home: string
  readonly #owner: Owner
  readonly #connection: Connection

  private constructor(home: string, connection: Connection, leaseMs: number, clock: Clock) {
    this.clock = clock
    this.db = new Database(connection)
    this.#owner = new Owner(this.db, leaseMs, clock)
    this.journal = new Journal(this.db, this.#owner)
    this.outbox = new Outbox(this.db, home)
    this.#home = home
    this.#connection = connection
  }

  static async open(
    home: string,
    readOnly: boolean,
    leaseMs: number,
    clock: Clock = systemClock,
    open = openFile,
  ): Promise<State> {
    const file = join(home, STATE_FILE)
    try {
      const connection = await (readOnly ? observe(file, STATE_SCHEMA) : open(file, STATE_SCHEMA, "full"))
      return new State(home, connection, leaseMs, clock)
    } catch (cause) {
      throw new StoreFailed({ operation: `open ${file}`, cause })
    }
  }

  get reserve(): Reserve | undefined {
    return this.#connection.reserve
  }

  read<A>(work: () => A): A {
    return this.db.read(work)
  }

  /** For work that found the disk full. The write-ahead log may hold more space than the reserve, so it goes first. */
  async retryWithRoom<A>(error: unknown, work: () => Promise<A>): Promise<A> {
    if (!this.reserve || !isDiskFull(error)) throw error
    await this.reserve.borrow(async () => this.db.withoutWaiting("PRAGMA wal_checkpoint(TRUNCATE)"))
    return this.reserve.borrow(work)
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
    this.#connection.handle.close()
  }
}
