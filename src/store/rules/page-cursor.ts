// A page cursor names a place in one listing. It holds no state of the store, so it outlasts restarts and rebuilds.
import { InvalidCursor } from "../../protocol/errors.ts"
import type { SortDirection, TwoWayPage } from "../../protocol/thread.ts"
import type { PageQuery } from "../contract.ts"

/** Entries are ordered by `rank`, then by `tie`. */
export interface Place {
  rank: number
  tie: string | number
}

/** A page holds the entries that compare to `from` by `operator`, in `order`. */
export interface Range {
  from: Place
  operator: "<" | "<=" | ">" | ">="
  order: "ASC" | "DESC"
  /** One more than the page holds, to learn whether another follows. */
  count: number
}

export function rangeOf(listing: string, { cursor, direction, limit }: PageQuery): Range {
  const start = cursor === undefined ? edge(direction) : parse(listing, cursor)
  const operator = direction === "asc" ? (start.inclusive ? ">=" : ">") : start.inclusive ? "<=" : "<"
  return { from: start.place, operator, order: direction === "asc" ? "ASC" : "DESC", count: limit + 1 }
}

/** Makes a page of the rows that were read for `range`. */
export function pageOf<Row extends Place, Entry>(
  listing: string,
  range: Range,
  rows: readonly Row[],
  toEntry: (row: Row) => Entry,
): TwoWayPage<Entry> {
  const shown = rows.slice(0, range.count - 1)
  const cursorAt = (row: Row | undefined, inclusive: boolean): string | null =>
    row ? Buffer.from(JSON.stringify([listing, row.rank, row.tie, inclusive])).toString("base64url") : null
  return {
    data: shown.map(toEntry),
    nextCursor: rows.length > shown.length ? cursorAt(shown.at(-1), false) : null,
    backwardsCursor: cursorAt(shown[0], true),
  }
}

interface Start {
  place: Place
  inclusive: boolean
}

function edge(direction: SortDirection): Start {
  const beyond = direction === "asc" ? -Infinity : Infinity
  return { place: { rank: beyond, tie: beyond }, inclusive: true }
}

const MAX_CURSOR_LENGTH = 1000

function parse(listing: string, cursor: string): Start {
  const [name, rank, tie, inclusive] = cursor.length > MAX_CURSOR_LENGTH ? [] : fieldsOf(cursor)
  const isTie = typeof tie === "string" || typeof tie === "number"
  if (name !== listing || typeof rank !== "number" || !isTie || typeof inclusive !== "boolean") {
    throw new InvalidCursor({ cursor: cursor.slice(0, 200) })
  }
  return { place: { rank, tie }, inclusive }
}

function fieldsOf(cursor: string): unknown[] {
  try {
    const fields: unknown = JSON.parse(Buffer.from(cursor, "base64url").toString())
    return Array.isArray(fields) ? fields : []
  } catch {
    return []
  }
}
