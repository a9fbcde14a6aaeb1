// What the journal knows of which threads are no longer in use.
import type { ThreadId } from "../../protocol/ids.ts"
import { THREADS_PER_STEP } from "../rules/prune.ts"
import type { Database } from "./database.ts"
import type { JournalRow } from "./journal.ts"
import { hasLiveSchedule } from "./schedules.ts"

export const rowsAfter = (db: Database, cursor: string): JournalRow[] =>
  db.all(`SELECT * FROM activity WHERE id > ? ORDER BY id LIMIT ${THREADS_PER_STEP}`, cursor)

export const childrenOf = (db: Database, threadId: ThreadId): ThreadId[] =>
  db.all<{ id: ThreadId }>("SELECT id FROM activity WHERE parent = ? ORDER BY id", threadId).map(({ id }) => id)

/** Whether Threadloom has run a turn of the thread. Only such a turn has events. */
export const hasRunTurn = (db: Database, row: JournalRow): boolean =>
  !!db.get("SELECT 1 FROM events INDEXED BY events_by_turn WHERE thread = ? AND turn IS NOT NULL", row.thread)

export const isDormant = (db: Database, row: JournalRow, untilMs: number): boolean =>
  row.changed_at_ms <= untilMs &&
  row.open_turn === null &&
  row.queued_turns === "[]" &&
  !db.get("SELECT 1 FROM waiters WHERE thread = ? AND state = 'open'", row.thread) &&
  !hasLiveSchedule(db, row.thread)
