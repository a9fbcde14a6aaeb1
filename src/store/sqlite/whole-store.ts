// Reads whole threads out of a SQLite store, which no other process can open meanwhile. Nothing is committed to it.
import type { ThreadId } from "../../protocol/ids.ts"
import type { DurableEventBody } from "../../protocol/thread-event.ts"
import type { KeyUse } from "../contract.ts"
import { DEFAULT_LEASE_MS } from "../rules/options.ts"
import { decode, decodeOrNull } from "../rules/stored-text.ts"
import type { WaiterInState, WholeThread } from "../rules/whole-thread.ts"
import { STORE_SCHEMA } from "./backend.ts"
import { connect, hasCode, versionOf } from "./connection.ts"
import { Database } from "./database.ts"
import { Journal } from "./journal.ts"
import { logLength, readSpans, spansOf } from "./log.ts"
import { Owner } from "./owner.ts"

const BATCH_ROWS = 500
const BATCH_CHARACTERS = 1024 * 1024

export interface WholeStore {
  threadIds: ThreadId[]
  thread(threadId: ThreadId): WholeThread
  close(): void
}

export async function openWholeStore(file: string): Promise<WholeStore> {
  const connection = await connect(file, { fileMustExist: true, timeout: 0 })
  const { handle } = connection
  try {
    // In WAL mode every open connection keeps a shared lock, so this fails even beside one that is idle.
    handle.exec("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
    for (const migration of STORE_SCHEMA.migrations.slice(versionOf(handle, STORE_SCHEMA))) handle.exec(migration)
  } catch (error) {
    handle.close()
    throw hasCode(error, "SQLITE_BUSY") ? new Error("another process has it open; stop that one first") : error
  }
  const db = new Database(connection)
  const journal = new Journal(db, new Owner(db, DEFAULT_LEASE_MS))
  return {
    threadIds: db.all<{ id: ThreadId }>("SELECT id FROM threads ORDER BY thread").map(({ id }) => id),
    thread: (threadId) => wholeThread(db, journal, threadId),
    close: () => void handle.close(),
  }
}

function wholeThread(db: Database, journal: Journal, threadId: ThreadId): WholeThread {
  const row = journal.require(threadId)
  const { thread } = row
  const { header, metadata, entries } = journal.stored(row)
  const { openTurn, queuedTurnIds, lastSequence } = journal.activity(row)
  const named = db.get<{ name: string | null }>("SELECT name FROM names WHERE thread = ?", thread)
  const made = db.get<{ use: string }>(
    "SELECT use FROM keys INDEXED BY store_keys_by_thread WHERE scope = 0 AND thread = ?",
    thread,
  )

  /** Only reads are under way, so the statement may stay open between batches. */
  function* batches<Row extends { body: string }, A>(sql: string, convert: (row: Row) => A): Generator<A[]> {
    let batch: A[] = []
    let characters = 0
    for (const found of db.each<Row>(sql, thread)) {
      characters += found.body.length
      if (batch.push(convert(found)) < BATCH_ROWS && characters < BATCH_CHARACTERS) continue
      yield batch
      batch = []
      characters = 0
    }
    if (batch.length > 0) yield batch
  }

  return {
    header,
    metadata,
    entries,
    key: made && decode<KeyUse>(made.use),
    name: decodeOrNull(named?.name ?? null),
    archived: row.archived === 1,
    epoch: row.epoch,
    openTurn,
    queuedTurnIds,
    lastSequence,
    length: logLength(db, thread),
    records: readSpans(db, spansOf(db, thread), "asc"),
    events: batches("SELECT body FROM events WHERE thread = ? ORDER BY sequence", ({ body }) =>
      decode<DurableEventBody>(body),
    ),
    keys: batches("SELECT use AS body FROM keys WHERE scope = ?", ({ body }) => decode<KeyUse>(body)),
    waiters: batches<
      Pick<WaiterInState, "state" | "sequence"> & { body: string; resolution: string | null },
      WaiterInState
    >(
      "SELECT row_number() OVER (ORDER BY waiter) AS sequence, state, resolution, body FROM waiters WHERE thread = ?",
      ({ sequence, state, resolution, body }) => ({
        sequence,
        state,
        waiter: decode(body),
        resolution: decodeOrNull(resolution),
      }),
    ),
  }
}
