// Reads whole threads out of a SQLite store, which no other process can open meanwhile. Nothing is committed to it.
import type { ThreadId } from "../../protocol/ids.ts"
import type { TurnRecord } from "../../protocol/turn-record.ts"
import { systemClock } from "../../time/clock.ts"
import type { KeyUse } from "../contract.ts"
import type { WaiterInState } from "../rules/journal.ts"
import { DEFAULT_LEASE_MS } from "../rules/options.ts"
import type { StoredPayload } from "../rules/signals.ts"
import { decode, decodeOrNull } from "../rules/stored-text.ts"
import { inBatches, type WholeStore, type WholeThread } from "../rules/whole-thread.ts"
import { STORE_SCHEMA } from "./backend.ts"
import { Connection, hasCode, versionOf, type Schema } from "./connection.ts"
import { readEvents } from "./events.ts"
import { Database } from "./database.ts"
import { Journal, type JournalRow } from "./journal.ts"
import { givenName, logLength, readSpans, spansOf } from "./log.ts"
import { openDatabase } from "./open-databases.ts"
import { Owner } from "./owner.ts"
import { isWritable, openUnchanged } from "./read-only.ts"
import { countLiveSchedules } from "./schedules.ts"

export interface OpenJournal {
  db: Database
  journal: Journal
  close: () => void
}

export type WholeJournal = Omit<WholeThread, "name" | "archived" | "length" | "records">

export async function openWholeStore(file: string): Promise<WholeStore> {
  const source = await lockJournal(file, STORE_SCHEMA)
  const { db, journal, close } = source
  function thread(threadId: ThreadId): WholeThread {
    const row = journal.require(threadId)
    return {
      ...wholeJournal(source, row),
      name: givenName(db, row.thread),
      archived: row.archived === 1,
      length: logLength(db, row.thread),
      records: { [Symbol.iterator]: () => readSpans(db, spansOf(db, row.thread), "asc") },
    }
  }
  const threadIds = db.all<{ id: ThreadId }>("SELECT id FROM threads ORDER BY thread").map(({ id }) => id)
  return { threadIds, schedules: countLiveSchedules(db), thread, close }
}

export function journalOn(connection: Connection): OpenJournal {
  const db = new Database(connection)
  return {
    db,
    journal: new Journal(db, new Owner(db, DEFAULT_LEASE_MS, systemClock)),
    close: () => void connection.handle.close(),
  }
}

/** An older schema is migrated in a transaction that is never committed. */
export async function lockJournal(file: string, schema: Schema): Promise<OpenJournal> {
  const { default: Driver } = await import("better-sqlite3")
  const handle = isWritable(file)
    ? openDatabase(Driver, file, { fileMustExist: true, timeout: 0 })
    : openUnchanged(Driver, file)
  try {
    // In WAL mode every open connection keeps a shared lock, so this fails even beside one that is idle.
    handle.exec("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
    for (const migration of schema.migrations.slice(versionOf(handle, schema))) handle.exec(migration)
  } catch (error) {
    handle.close()
    throw hasCode(error, "SQLITE_BUSY") ? new Error("another process has it open; stop that one first") : error
  }
  return journalOn(new Connection(handle))
}

export function wholeJournal({ db, journal }: OpenJournal, row: JournalRow): WholeJournal {
  const { header, metadata, entries } = journal.stored(row)
  const { openTurn, queuedTurnIds, lastSequence, lastCommitId, followUp, line } = journal.activity(row)
  const made = db.get<{ use: string }>(
    "SELECT use FROM keys INDEXED BY store_keys_by_thread WHERE scope = 0 AND thread = ?",
    row.thread,
  )

  /** Only reads are under way, so the statement may stay open between batches. */
  const batches = <Row extends { body: string }, A>(sql: string, convert: (row: Row) => A): Iterable<A[]> =>
    inBatches(function* () {
      for (const found of db.each<Row>(sql, row.thread)) yield convert(found)
    })

  return {
    header,
    metadata,
    entries,
    key: made && decode<KeyUse>(made.use),
    epoch: row.epoch,
    openTurn,
    queuedTurnIds,
    lastSequence,
    lastCommitId,
    followUp,
    line,
    linePosition: line === null ? 0 : row.line_position!,
    signals: decode(row.unread_signals),
    payloads: batches<{ id: string; body: string }, StoredPayload>(
      "SELECT id, payload AS body FROM signal_payloads WHERE thread = ?",
      ({ id, body }) => ({ id: decode(id), payload: body }),
    ),
    turns: batches("SELECT body FROM turn_records WHERE thread = ?", ({ body }) => decode<TurnRecord>(body)),
    events: inBatches(function* () {
      for (const [, event] of readEvents(db, row.thread, { after: 0 })) yield event
    }),
    keys: batches("SELECT use AS body FROM keys WHERE scope = ?", ({ body }) => decode<KeyUse>(body)),
    waiters: batches<
      Pick<WaiterInState, "state" | "sequence"> & { body: string; resolution: string | null },
      WaiterInState
    >(
      `SELECT row_number() OVER (ORDER BY waiter) AS sequence, state, resolution, body FROM waiters WHERE thread = ?
       ORDER BY waiter`,
      ({ sequence, state, resolution, body }) => ({
        sequence,
        state,
        waiter: decode(body),
        resolution: decodeOrNull(resolution),
      }),
    ),
  }
}
