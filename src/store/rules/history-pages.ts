// How the rows that a store has read become a page of turns or of items.
import type { ThreadId } from "../../protocol/ids.ts"
import type { Turn, TwoWayPage } from "../../protocol/thread.ts"
import type { TurnItemEntry, TurnsPage, TurnsQuery } from "../contract.ts"
import { pageOf, type Place, type Range } from "./page-cursor.ts"
import { decode } from "./stored-text.ts"
import { ITEMS_JSON_BYTES } from "./turns.ts"

export interface TurnPageRow extends Place {
  key: number
  body: string
  /** The turn's items as a JSON array, if they were asked for and are small enough. */
  items?: string | null
  /** The size of its items, where the store has measured them. */
  bytes?: number
}

export interface ItemPageRow extends Place {
  turn_id: string
  body: string
}

/** The names that tie a cursor to its listing. */
export const turnsListing = (threadId: ThreadId): string => `turns ${threadId}`
export const itemsListing = (threadId: ThreadId): string => `items ${threadId}`

/** Once the items fill the page, it reads one more row, to learn whether another page follows. */
export function turnsPage<Row extends TurnPageRow>(
  listing: string,
  range: Range,
  { withItemsJson }: TurnsQuery,
  found: Iterable<Row>,
  toTurn: (row: Row) => Turn,
): TurnsPage {
  const rows: Row[] = []
  let { count } = range
  let bytes = 0
  for (const row of found) {
    rows.push(row)
    if (bytes >= ITEMS_JSON_BYTES) {
      count = rows.length
      break
    }
    bytes += row.bytes ?? row.items?.length ?? 0
  }
  const shown = rows.slice(0, count - 1)
  return {
    ...pageOf(listing, { ...range, count }, rows, toTurn),
    turnKeys: shown.map(({ key }) => key),
    ...(withItemsJson && { itemsJson: shown.map(({ items }) => items ?? null) }),
  }
}

export const itemsPage = (listing: string, range: Range, rows: readonly ItemPageRow[]): TwoWayPage<TurnItemEntry> =>
  pageOf(listing, range, rows, (row) => ({ turnId: decode(row.turn_id), item: decode(row.body) }))
