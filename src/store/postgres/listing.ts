// The summaries of all threads, kept in order by each sort key within each facet.
import type { ThreadId } from "../../protocol/ids.ts"
import type { ThreadSummary, TwoWayPage } from "../../protocol/thread.ts"
import type { ListQuery, StoredThread } from "../contract.ts"
import { pageOf, type Range } from "../rules/page-cursor.ts"
import { decode, decodeOrNull, encode } from "../rules/stored-text.ts"
import { fold } from "../rules/text-match.ts"
import { facetsFor, facetsOf, listingName, sortKeyOf, sourceKindsOf } from "../rules/thread-filter.ts"
import type { Database } from "./database.ts"
import type { Edit } from "./head.ts"
import { lookupOf } from "./lookup.ts"
import { checkedRange, inRange, orderedBy } from "./reading.ts"
import { allOf, array, raw, sql, type Sql } from "./sql.ts"

const SORT_COLUMNS = { createdAt: "created_at", updatedAt: "updated_at", recencyAt: "recency_at" }

export interface ListedRow {
  thread: number
  rank: number
  tie: ThreadId
  body: string
}

const SUMMARY_COLUMNS = {
  cwd: "text",
  provider: "text",
  source_kinds: "text",
  folded_name: "text",
  folded_preview: "text",
  body: "text",
} as const
const LISTING_COLUMNS = {
  facet: "text",
  id: "text",
  created_at: "float8",
  updated_at: "float8",
  recency_at: "float8",
} as const

/** Lists the thread as the edit's head has it. */
export function listThread(edit: Edit): void {
  const { id, name, archived, metadata, projected_summary } = edit.head
  const summary = decode<ThreadSummary>(projected_summary!)
  const own = { name: decodeOrNull<string>(name) ?? summary.name, path: null, archived }
  const thread: StoredThread = { ...summary, ...own, metadata: decode(metadata) }
  const { createdAt, updatedAt } = thread
  const shown = {
    cwd: encode(thread.cwd),
    provider: encode(thread.modelProvider),
    source_kinds: encode(sourceKindsOf(thread.source).map(encode)),
    folded_name: fold(thread.name ?? ""),
    folded_preview: fold(thread.preview),
    body: encode(thread),
  }
  edit.withRows(
    SUMMARY_COLUMNS,
    [shown],
    (source) => sql`INSERT INTO summaries
    SELECT thread, cwd, provider, ARRAY(SELECT json_array_elements_text(source_kinds::json)), folded_name, folded_preview, body
    FROM ${source}
    ON CONFLICT (thread) DO UPDATE SET
      cwd = excluded.cwd, provider = excluded.provider, source_kinds = excluded.source_kinds,
      folded_name = excluded.folded_name, folded_preview = excluded.folded_preview, body = excluded.body`,
  )
  const facets = facetsOf(thread).map(lookupOf)
  const times = { created_at: createdAt, updated_at: updatedAt, recency_at: thread.recencyAt ?? updatedAt }
  const replace = sql`(thread, facet) DO UPDATE SET
    created_at = excluded.created_at, updated_at = excluded.updated_at, recency_at = excluded.recency_at`
  edit.insert(
    "listing",
    LISTING_COLUMNS,
    facets.map((facet) => ({ facet, id, ...times })),
    replace,
  )
  edit.deleteFor("listing", { facets: "text" }, [{ facets: encode(facets) }], sql`NOT given.facets::jsonb ? facet`)
}

export const listingRange = (query: ListQuery): Range => checkedRange(listingName(query), query, "string")

export async function listPage(db: Database, query: ListQuery): Promise<TwoWayPage<StoredThread>> {
  const range = listingRange(query)
  const rows = await db.allPlannedAfresh<ListedRow>(listed(query, range))
  return pageOf(listingName(query), range, rows, ({ body }) => decode(body))
}

/** A query for `ListedRow`s. `condition` may refer to `summaries s`. */
export function listed(query: ListQuery, range: Range, condition?: Sql): Sql {
  const { cwds, modelProviders, sourceKinds, title, idPrefix } = query
  const rank = `l.${SORT_COLUMNS[sortKeyOf(query)]}`
  const [facet, ...otherFacets] = facetsFor(query).map(lookupOf)
  const texts = (values: readonly string[]): Sql => array("text", values.map(encode))
  const selected = allOf(
    sql`l.facet = ${facet!}`,
    inRange(range, { rank, tie: "l.id" }),
    ...otherFacets.map((other) => sql`EXISTS (SELECT FROM listing WHERE thread = l.thread AND facet = ${other})`),
    cwds && sql`cwd = ANY (${texts(cwds)})`,
    modelProviders && sql`provider = ANY (${texts(modelProviders)})`,
    sourceKinds && sql`source_kinds && ${texts(sourceKinds)}`,
    query.subAgents === false ? sql`NOT source_kinds && ${texts(["subAgent"])}` : undefined,
    title ? sql`(strpos(folded_name, ${fold(title)}) > 0 OR strpos(folded_preview, ${fold(title)}) > 0)` : undefined,
    idPrefix
      ? sql`thread IN (SELECT thread FROM threads WHERE id BETWEEN ${idPrefix} AND ${`${idPrefix}~`})`
      : undefined,
    condition,
  )
  return sql`SELECT thread, ${raw(rank)} AS rank, l.id AS tie, s.body FROM listing l JOIN summaries s USING (thread)
    WHERE ${selected} ${orderedBy(range, rank, "l.id")}`
}
