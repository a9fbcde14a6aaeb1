// Reads a thread's turns and items. Each page is one range of one index, wherever it lies in the history.
import { PROJECTION_VERSION, type TurnRow } from "../../history/projection/projection.ts"
import { TurnNotFound } from "../../protocol/errors.ts"
import type { ThreadId, TurnId } from "../../protocol/ids.ts"
import type { ThreadSummary, Turn, TwoWayPage } from "../../protocol/thread.ts"
import type { ItemsQuery, StoredItemsView, TurnItemEntry, TurnsPage, TurnsQuery } from "../contract.ts"
import { itemsListing, itemsPage, turnsListing, turnsPage } from "../rules/history-pages.ts"
import type { ItemPageRow, TurnPageRow } from "../rules/history-pages.ts"
import { rangeOf } from "../rules/page-cursor.ts"
import { decode, encode, encodeOrNull } from "../rules/stored-text.ts"
import { ITEMS_JSON_BYTES, turnOf } from "../rules/turns.ts"
import type { Database } from "./database.ts"

export interface Projection {
  projection: number
  id: ThreadId
  reached: number
  state: string
}

/** Rows of another version count as none. */
export const findProjection = (db: Database, threadId: ThreadId): Projection | undefined =>
  db.get<Projection>("SELECT * FROM projections WHERE id = ? AND version = ?", threadId, PROJECTION_VERSION)

export function dropProjection(db: Database, threadId: ThreadId): void {
  db.run("DELETE FROM projections WHERE id = ?", threadId)
}

export const projectedSummary = (db: Database, projection: number): ThreadSummary =>
  decode(db.get<{ body: string }>("SELECT body FROM projected_summaries WHERE projection = ?", projection)!.body)

export function turnById(
  db: Database,
  projection: number,
  id: TurnId,
): { turn: TurnRow; start: number | null } | undefined {
  const sql =
    "SELECT body, start FROM turns INDEXED BY turns_by_id WHERE projection = ? AND id = ? ORDER BY key LIMIT 1"
  const row = db.get<{ body: string; start: number | null }>(sql, projection, encode(id))
  return row && { turn: decode(row.body), start: row.start }
}

/** Where in the log a turn starts, and where the next one does. */
export function turnBounds(
  db: Database,
  { projection, id }: Projection,
  turnId: TurnId,
): { start: number; next?: number } {
  const found = turnById(db, projection, turnId)
  if (found?.start == null) throw new TurnNotFound({ threadId: id, turnId })
  const sql = "SELECT start FROM turns WHERE projection = ? AND position > ? ORDER BY position LIMIT 1"
  return { start: found.start, next: db.get<{ start: number }>(sql, projection, found.turn.position)?.start }
}

export function readTurn(
  db: Database,
  { projection }: Projection,
  turnId: TurnId,
  view: StoredItemsView,
): Turn | undefined {
  const found = turnById(db, projection, turnId)
  return found?.start == null ? undefined : toTurn(db, projection, found.turn, view)
}

const ITEMS_OF_TURN = "FROM items WHERE projection = t.projection AND turn_key = t.key"
// `octet_length` does not read the text that it measures.
const ITEMS_JSON = `iif((SELECT total(octet_length(body)) ${ITEMS_OF_TURN}) <= ${ITEMS_JSON_BYTES},
  (SELECT concat('[', group_concat(body), ']') FROM (SELECT body ${ITEMS_OF_TURN} ORDER BY position)), NULL)`

export function readTurns(db: Database, { projection, id }: Projection, query: TurnsQuery): TurnsPage {
  const listing = turnsListing(id)
  const range = rangeOf(listing, query)
  const found = db.each<TurnPageRow>(
    `SELECT position AS rank, 0 AS tie, key, body, ${query.withItemsJson ? ITEMS_JSON : "NULL"} AS items
     FROM turns t INDEXED BY turns_in_order
     WHERE projection = ? AND position ${range.operator} ? ORDER BY position ${range.order} LIMIT ?`,
    projection,
    range.from.rank,
    range.count,
  )
  return turnsPage(listing, range, query, found, (row) => toTurn(db, projection, decode(row.body), query.itemsView))
}

export function readItems(db: Database, { projection, id }: Projection, query: ItemsQuery): TwoWayPage<TurnItemEntry> {
  const listing = itemsListing(id)
  const range = rangeOf(listing, query)
  const { operator, order } = range
  const selection =
    query.turnId === undefined
      ? `(section, i.position) ${operator} (:rank, :tie) ORDER BY section ${order}, i.position ${order}`
      : `turn_key = :turnKey AND t.id = :turnId AND i.position ${operator} :tie ORDER BY i.position ${order}`
  const turnKey =
    query.turnId === undefined ? null : (query.turnKey ?? turnById(db, projection, query.turnId)?.turn.key ?? null)
  const rows = db.all<ItemPageRow>(
    `SELECT section AS rank, i.position AS tie, t.id AS turn_id, i.body
     FROM items i CROSS JOIN turns t ON t.projection = i.projection AND t.key = turn_key
     WHERE i.projection = :projection AND ${selection} LIMIT :count`,
    { projection, turnKey, turnId: encodeOrNull(query.turnId), ...range.from, count: range.count },
  )
  return itemsPage(listing, range, rows)
}

function toTurn(db: Database, projection: number, row: TurnRow, itemsView: StoredItemsView): Turn {
  const sql = "SELECT body FROM items WHERE projection = ? AND turn_key = ? AND key = ?"
  return turnOf(row, itemsView, (key) => db.get<{ body: string }>(sql, projection, row.key, encode(key))?.body)
}
