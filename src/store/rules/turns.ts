// How a projection's rows are shown as turns, wherever they are kept.
import { summaryKeys, type TurnRow } from "../../history/projection/projection.ts"
import type { ThreadItem } from "../../protocol/thread-item.ts"
import type { Turn } from "../../protocol/thread.ts"
import type { StoredItemsView } from "../contract.ts"
import { decode } from "./stored-text.ts"

/** No turn's `itemsJson` is larger than this, and a page ends once its turns have as much together. */
export const ITEMS_JSON_BYTES = 2 * 1024 * 1024

/** `bodyOf` gives the stored item that has this key in the turn. */
export function turnOf(row: TurnRow, itemsView: StoredItemsView, bodyOf: (key: string) => string | undefined): Turn {
  const { id, status, error, startedAt, completedAt, durationMs } = row
  const bodies = itemsView === "summary" ? summaryKeys(row).flatMap((key) => bodyOf(key) ?? []) : []
  return { id, items: bodies.map(decode<ThreadItem>), itemsView, status, error, startedAt, completedAt, durationMs }
}
