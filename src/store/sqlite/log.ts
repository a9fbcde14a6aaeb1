// Logs in tables. Records lie in segments, and a thread's log is a row of spans of them, so a fork copies no record.
// A record is kept while some span reaches it.
import type { RolloutRecord } from "../../protocol/rollout.ts"
import type { SortDirection } from "../../protocol/thread.ts"
import { endsBackwardBatch, removedMeanwhile } from "../rules/log.ts"
import { decode, decodeOrNull, encode } from "../rules/stored-text.ts"
import type { Database } from "./database.ts"

export const LOG_TABLES = `
CREATE TABLE segments (segment INTEGER PRIMARY KEY AUTOINCREMENT);

CREATE TABLE records (
  segment INTEGER NOT NULL,
  number INTEGER NOT NULL,
  body TEXT NOT NULL,
  PRIMARY KEY (segment, number)
);

-- The thread's records from position start on are those of the segment from first to before stop.
CREATE TABLE spans (
  thread INTEGER NOT NULL,
  start INTEGER NOT NULL,
  segment INTEGER NOT NULL,
  first INTEGER NOT NULL,
  stop INTEGER NOT NULL,
  -- Whether the thread may add to the segment.
  growing INTEGER NOT NULL,
  PRIMARY KEY (thread, start)
) WITHOUT ROWID;
CREATE INDEX spans_by_segment ON spans (segment);

CREATE TABLE names (thread INTEGER PRIMARY KEY REFERENCES threads ON DELETE CASCADE, name TEXT);
`

export interface Span {
  start: number
  segment: number
  first: number
  stop: number
  growing: number
}

const BATCH_CHARACTERS = 256 * 1024
const BATCH_RECORDS = 200

const endOf = (span: Span | undefined): number => (span ? span.start + span.stop - span.first : 0)

const lastSpan = (db: Database, thread: number): Span | undefined =>
  db.get<Span>("SELECT * FROM spans WHERE thread = ? ORDER BY start DESC LIMIT 1", thread)

export const logLength = (db: Database, thread: number): number => endOf(lastSpan(db, thread))

/** The name that a user gave the thread, which takes precedence over one in its log. */
export const givenName = (db: Database, thread: number): string | null =>
  decodeOrNull(db.get<{ name: string | null }>("SELECT name FROM names WHERE thread = ?", thread)?.name ?? null)

/** The spans that hold the log from position `from` to before `to`. */
export function spansOf(db: Database, thread: number, from = 0, to = Infinity): Span[] {
  return db
    .all<Span>("SELECT * FROM spans WHERE thread = ? AND start < ? ORDER BY start", thread, to)
    .filter((span) => endOf(span) > from && from < to)
    .map((span) => {
      const skipped = Math.max(0, from - span.start)
      const stop = Math.min(span.stop, span.first + to - span.start)
      return { ...span, start: span.start + skipped, first: span.first + skipped, stop }
    })
}

export function appendRecords(db: Database, thread: number, records: readonly RolloutRecord[]): void {
  let span = lastSpan(db, thread)
  if (!span?.growing) {
    span = {
      start: endOf(span),
      segment: db.insert("INSERT INTO segments DEFAULT VALUES"),
      first: 0,
      stop: 0,
      growing: 1,
    }
    addSpan(db, thread, span)
  }
  let number = span.stop
  for (const record of records) db.run("INSERT INTO records VALUES (?, ?, ?)", span.segment, number++, encode(record))
  db.run("UPDATE spans SET stop = ? WHERE thread = ? AND start = ?", number, thread, span.start)
}

/** Continues a log with spans of another. */
export function shareSpans(db: Database, thread: number, spans: readonly Span[]): void {
  for (const span of spans) addSpan(db, thread, { ...span, start: logLength(db, thread), growing: 0 })
}

export function cutLog(db: Database, thread: number, length: number): void {
  const removed = spansOf(db, thread, length)
  db.run("DELETE FROM spans WHERE thread = ? AND start >= ?", thread, length)
  const sql = "UPDATE spans SET stop = min(stop, first + ? - start), growing = 0 WHERE thread = ?"
  db.run(sql, length, thread)
  for (const { segment } of removed) {
    const { stop } = db.get<{ stop: number | null }>("SELECT max(stop) AS stop FROM spans WHERE segment = ?", segment)!
    db.run("DELETE FROM records WHERE segment = ? AND number >= ?", segment, stop ?? 0)
    if (stop === null) db.run("DELETE FROM segments WHERE segment = ?", segment)
  }
}

/** Holds no statement open between batches. A stored record never changes, so they need no common snapshot. */
export function* readSpans(db: Database, spans: readonly Span[], direction: SortDirection): Generator<RolloutRecord[]> {
  const forwards = direction === "asc"
  const sql = `SELECT number, body FROM records WHERE segment = ? AND number >= ? AND number < ?
               ORDER BY number ${forwards ? "ASC" : "DESC"} LIMIT ${BATCH_RECORDS}`
  for (let { segment, first, stop } of forwards ? spans : spans.toReversed()) {
    while (first < stop) {
      const batch: RolloutRecord[] = []
      let characters = 0
      for (const { number, body } of db.each<{ number: number; body: string }>(sql, segment, first, stop)) {
        if (number !== (forwards ? first++ : --stop)) throw removedMeanwhile()
        batch.push(decode(body))
        if ((characters += body.length) >= BATCH_CHARACTERS) break
        if (!forwards && endsBackwardBatch(batch.at(-1)!)) break
      }
      if (batch.length === 0) throw removedMeanwhile()
      yield batch
    }
  }
}

export function* readRecords(db: Database, spans: readonly Span[], direction: SortDirection): Generator<RolloutRecord> {
  for (const batch of readSpans(db, spans, direction)) yield* batch
}

function addSpan(db: Database, thread: number, span: Span): void {
  db.run("INSERT INTO spans VALUES (:thread, :start, :segment, :first, :stop, :growing)", { ...span, thread })
}
