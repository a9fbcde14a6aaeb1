// Search over names and messages. The index holds each message's trigrams as numbers, which needs no extension and
// knows no locale. No commit waits for it: a search first brings it up to date, and scans what it still lacks.
import { searchText } from "../../history/projection/projection.ts"
import type { ThreadItem } from "../../protocol/thread-item.ts"
import type { TwoWayPage } from "../../protocol/thread.ts"
import type { ListQuery, SearchHit, StoredThread } from "../contract.ts"
import { pageOf } from "../rules/page-cursor.ts"
import { decode } from "../rules/stored-text.ts"
import { fold, snippetOf } from "../rules/text-match.ts"
import { listingName } from "../rules/thread-filter.ts"
import { IS_CURRENT_SCHEMA, type Database } from "./database.ts"
import { listed, listingRange, type ListedRow } from "./listing.ts"
import { array, given, raw, sql } from "./sql.ts"

/** A longer text is looked up by its beginning, and then compared whole. */
const LOOKUP_CHARACTERS = 64
const BATCH_MESSAGES = 100
const UNINDEXED = raw("folded IS NOT NULL AND trigrams IS NULL")

export async function search(db: Database, text: string, query: ListQuery): Promise<TwoWayPage<SearchHit>> {
  const range = listingRange(query)
  const folded = fold(text)
  const trigrams = trigramsOf(folded.slice(0, LOOKUP_CHARACTERS))
  const holdsText = sql`strpos(folded, ${folded}) > 0`
  const inMessages =
    trigrams.length === 0
      ? sql`(SELECT true FROM items WHERE thread = s.thread AND ${holdsText} LIMIT 1)`
      : sql`s.thread IN (SELECT thread FROM items
          WHERE (trigrams @> ${array("integer", trigrams)} OR ${UNINDEXED}) AND ${holdsText})`
  const rows = await db.allPlannedAfresh<ListedRow & { match: [item: string, turnId: string] | null }>(sql`
    SELECT hit.*, (
      SELECT json_build_array(body, (SELECT id FROM turns WHERE thread = i.thread AND key = i.turn_key))
      FROM items i WHERE thread = hit.thread AND ${holdsText} ORDER BY section, position LIMIT 1) AS match
    FROM (${listed(query, range, sql`(strpos(folded_name, ${folded}) > 0 OR ${inMessages})`)}) AS hit`)
  return pageOf(listingName(query), range, rows, ({ body, match }) => {
    const thread = decode<StoredThread>(body)
    if (!match) return { thread, snippet: snippetOf(thread.name ?? "", folded) ?? "" }
    const item = decode<ThreadItem>(match[0])
    return {
      thread,
      snippet: snippetOf(searchText(item) ?? "", folded) ?? "",
      turnId: decode(match[1]),
      itemId: item.id,
    }
  })
}

/** Never waits for a commit's lock, and passes over a message that has changed since it was read. */
export async function indexMessages(db: Database): Promise<void> {
  for (;;) {
    const messages = await db.all<{ place: string; writer: string; folded: string }>(
      sql`SELECT ctid::text AS place, xmin::text AS writer, folded FROM items WHERE ${UNINDEXED} LIMIT ${BATCH_MESSAGES}`,
    )
    if (messages.length === 0) return
    const rows = messages.map(({ place, writer, folded }) => ({
      place,
      writer,
      numbers: `{${trigramsOf(folded).join(",")}}`,
    }))
    const indexed = await db.all(sql`
      UPDATE items SET trigrams = numbers::integer[]
      FROM ${given({ place: "text", writer: "text", numbers: "text" }, rows)},
        LATERAL (SELECT ctid FROM items WHERE ctid = place::tid AND xmin::text = writer FOR UPDATE SKIP LOCKED) AS free
      WHERE items.ctid = free.ctid AND ${IS_CURRENT_SCHEMA} RETURNING thread`)
    if (indexed.length < BATCH_MESSAGES) return
  }
}

/** Stored, so it must not change without a migration. Two trigrams may share a number. */
function trigramsOf(folded: string): number[] {
  const numbers = new Set<number>()
  for (let at = 2; at < folded.length; at++) {
    numbers.add((folded.charCodeAt(at - 2) << 20) ^ (folded.charCodeAt(at - 1) << 10) ^ folded.charCodeAt(at))
  }
  return [...numbers]
}
