// The index of turns. Texts go to SQLite as JSON, so that it decodes them as it did the stored pairs.
import type { Page } from "../../protocol/thread.ts"
import type { FoundTurn, TurnRecord } from "../../protocol/turn-record.ts"
import type { FindTurnsQuery } from "../contract.ts"
import { pageOf, rangeOf } from "../rules/page-cursor.ts"
import { encode, encodeOrNull } from "../rules/stored-text.ts"
import { FACET_SAMPLE, foundTurnOf, pairsOfTurn, TURNS_LISTING, type FoundRow } from "../rules/turn-index.ts"
import type { Database } from "./database.ts"

const IN_FACET = "o.name = :name ->> '$' AND o.value = :value ->> '$'"

/** Gives the turns that `where` selects of one thread their rows in its facets. */
const facetsAdded = (where: string): string => `INSERT INTO turn_facets
  SELECT thread, r.id, key, value, status, at_ms FROM turn_records r JOIN threads USING (thread), json_each(metadata)
  WHERE thread = :thread AND ${where}
  UNION ALL SELECT thread, id, '', task, status, at_ms FROM turn_records r
  WHERE thread = :thread AND ${where} AND task <> 'regular'
  ON CONFLICT DO UPDATE SET status = excluded.status, at_ms = excluded.at_ms
  WHERE (status, at_ms) <> (excluded.status, excluded.at_ms)`

const FACETS_OF_TURN = facetsAdded("r.id = :id")

export function putTurnRecord(db: Database, thread: number, record: TurnRecord, hasMetadata = true): void {
  const { turnId: id, status, updatedAtMs, task } = record
  const put = `INSERT INTO turn_records VALUES (?, ?, ?, ?, ? ->> '$', ?)
    ON CONFLICT DO UPDATE SET (status, at_ms, body) = (excluded.status, excluded.at_ms, excluded.body)`
  db.run(put, thread, id, status, updatedAtMs, encodeOrNull(task), encode(record))
  if (hasMetadata || task !== "regular") db.run(FACETS_OF_TURN, { thread, id })
}

/** After the thread's metadata has changed. */
export function reindexTurns(db: Database, thread: number): void {
  db.run("DELETE FROM turn_facets WHERE thread = ?", thread)
  db.run(facetsAdded("true"), { thread })
}

export function findTurns(db: Database, query: FindTurnsQuery): Page<FoundTurn> {
  const { threadId, turnId, task, metadata = {}, sinceMs = -Infinity } = query
  const range = rangeOf(TURNS_LISTING, query)
  const facet = threadId ? undefined : smallestFacet(db, query)
  const source = threadId
    ? `threads t CROSS JOIN turn_records o ON t.id = :threadId AND o.thread = t.thread ${turnId ? "AND o.id = :turnId" : ""}`
    : facet
      ? `turn_facets o INDEXED BY turn_facets_in_order CROSS JOIN turn_records r ON ${IN_FACET}
         AND (r.thread, r.id) = (o.thread, o.id) CROSS JOIN threads t ON t.thread = o.thread`
      : "turn_records o INDEXED BY turn_records_in_order CROSS JOIN threads t ON t.thread = o.thread"
  const sql = `SELECT o.at_ms AS rank, o.id AS tie, t.id AS thread_id, metadata, body FROM ${source}
    WHERE ${threadId ? "+" : ""}o.status = :status AND (o.at_ms, o.id) ${range.operator} (:rank, :tie)
      AND ${range.order === "ASC" ? "+" : ""}o.at_ms >= :sinceMs AND (:task IS NULL OR task = :task ->> '$')
      AND NOT EXISTS (SELECT key, value FROM json_each(:metadata) EXCEPT SELECT key, value FROM json_each(t.metadata))
    ORDER BY o.at_ms ${range.order}, o.id ${range.order} LIMIT :count`
  // The oldest come first from `sinceMs`, and not from the beginning.
  const from = range.from.rank === -Infinity ? { rank: sinceMs, tie: "" } : range.from
  const values = { ...facet, ...from, threadId, turnId, sinceMs, count: range.count }
  const texts = { task: encodeOrNull(task ?? null), metadata: encode(metadata) }
  const rows = query.statuses.flatMap((status) => db.all<FoundRow>(sql, { ...values, ...texts, status }))
  rows.sort((a, b) => (a.rank - b.rank || (a.tie < b.tie ? -1 : 1)) * (range.order === "ASC" ? 1 : -1))
  const { data, nextCursor } = pageOf(TURNS_LISTING, range, rows, foundTurnOf)
  return { data, nextCursor }
}

function smallestFacet(db: Database, { task, metadata, statuses }: FindTurnsQuery): object | undefined {
  const pairs = Object.entries(pairsOfTurn(task, metadata))
  const facets = pairs.map(([name, value]) => ({ name: encode(name), value: encode(value) }))
  if (facets.length < 2) return facets[0]
  const sql = `SELECT count(*) AS size FROM (SELECT 1 FROM turn_facets o
    WHERE ${IN_FACET} AND status IN (SELECT value FROM json_each(:statuses)) LIMIT ${FACET_SAMPLE})`
  const sizes = facets.map((facet) => db.get<{ size: number }>(sql, { ...facet, statuses: encode(statuses) })!.size)
  return facets[sizes.indexOf(Math.min(...sizes))]
}
