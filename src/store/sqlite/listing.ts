// The summaries of all threads, kept in order by each sort key within each facet.
import type { ThreadId } from "../../protocol/ids.ts"
import type { TwoWayPage } from "../../protocol/thread.ts"
import type { ListQuery, StoredThread } from "../contract.ts"
import { pageOf, rangeOf, type Range } from "../rules/page-cursor.ts"
import { decode, decodeOrNull, encode, encodeOrNull } from "../rules/stored-text.ts"
import { fold } from "../rules/text-match.ts"
import { facetsFor, facetsOf, listingName, sortKeyOf, sourceKindsOf } from "../rules/thread-filter.ts"
import type { Database } from "./database.ts"

/** How far facets are counted to find the smallest. */
const FACET_SAMPLE = 1000

interface ListedRow {
  rank: number
  tie: ThreadId
  body: string
}

/** Narrows a listing to these threads, and those whose folded name holds this text. */
export interface Candidates {
  ids: readonly ThreadId[]
  inName: string
}

export function listThread(db: Database, id: ThreadId, thread: StoredThread): void {
  const { createdAt, updatedAt } = thread
  const recencyAt = thread.recencyAt ?? updatedAt
  const facets = facetsOf(thread)
  const before = db.get<{ facets: string }>("SELECT facets FROM summaries WHERE id = ?", id)
  db.run(
    `INSERT INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
       (cwd, provider, source_kinds, facets, folded_name, folded_preview, body) = (excluded.cwd, excluded.provider,
         excluded.source_kinds, excluded.facets, excluded.folded_name, excluded.folded_preview, excluded.body)`,
    id,
    encode(thread.cwd),
    encode(thread.modelProvider),
    encode(sourceKindsOf(thread.source)),
    encode(facets),
    fold(thread.name ?? ""),
    fold(thread.preview),
    encode(thread),
  )
  if (before?.facets === encode(facets)) {
    const sql = "UPDATE listing SET createdAt = ?, updatedAt = ?, recencyAt = ? WHERE id = ?"
    db.run(sql, createdAt, updatedAt, recencyAt, id)
    return
  }
  db.run("DELETE FROM listing WHERE id = ?", id)
  for (const facet of facets)
    db.run("INSERT INTO listing VALUES (?, ?, ?, ?, ?)", id, facet, createdAt, updatedAt, recencyAt)
}

export function unlistThread(db: Database, id: ThreadId): void {
  db.run("DELETE FROM summaries WHERE id = ?", id)
  db.run("DELETE FROM listing WHERE id = ?", id)
}

export const listedThread = (db: Database, id: ThreadId): StoredThread | null =>
  decodeOrNull(db.get<{ body: string }>("SELECT body FROM summaries WHERE id = ?", id)?.body ?? null)

export function listPage(db: Database, query: ListQuery): TwoWayPage<StoredThread> {
  const range = rangeOf(listingName(query), query)
  return pageOf(listingName(query), range, listedRows(db, query, range), (row) => decode(row.body))
}

export function listedRows(db: Database, query: ListQuery, range: Range, candidates?: Candidates): ListedRow[] {
  const sortKey = sortKeyOf(query)
  const [facet, ...otherFacets] = smallestFirst(db, facetsFor(query))
  const among = (column: string, list: string): string =>
    `(:${list} IS NULL OR ${column} IN (SELECT value FROM json_each(:${list})))`
  return db.all<ListedRow>(
    `SELECT ${sortKey} AS rank, l.id AS tie, body
     FROM listing l ${query.idPrefix ? "" : `INDEXED BY listing_by_${sortKey}`} CROSS JOIN summaries s USING (id)
     WHERE ${query.idPrefix ? "l.id BETWEEN :idPrefix AND :idPrefix || '~' AND +" : ""}facet = :facet AND (${sortKey}, l.id) ${range.operator} (:rank, :tie)
       AND NOT EXISTS (SELECT value FROM json_each(:otherFacets) EXCEPT SELECT value FROM json_each(s.facets))
       AND ${among("cwd", "cwds")} AND ${among("provider", "providers")}
       AND (:kinds IS NULL OR EXISTS (SELECT 1 FROM json_each(s.source_kinds) own WHERE ${among("own.value", "kinds")}))
       AND (:subAgents OR NOT instr(s.source_kinds, '"subAgent"'))
       AND (:title IS NULL OR instr(folded_name, :title) OR instr(folded_preview, :title))
       AND (${among("+l.id", "ids")} OR instr(folded_name, :inName))
     ORDER BY ${sortKey} ${range.order}, l.id ${range.order} LIMIT :count`,
    {
      ...range.from,
      count: range.count,
      facet,
      idPrefix: query.idPrefix,
      otherFacets: encode(otherFacets),
      cwds: encodeOrNull(query.cwds?.map(encode)),
      providers: encodeOrNull(query.modelProviders?.map(encode)),
      kinds: encodeOrNull(query.sourceKinds),
      subAgents: Number(query.subAgents ?? true),
      title: query.title ? fold(query.title) : null,
      ids: encodeOrNull(candidates?.ids),
      inName: candidates?.inName ?? null,
    },
  )
}

function smallestFirst(db: Database, facets: string[]): string[] {
  if (facets.length === 1) return facets
  const sql = `SELECT count(*) AS size FROM (SELECT 1 FROM listing WHERE facet = ? LIMIT ${FACET_SAMPLE})`
  const sizes = new Map(facets.map((facet) => [facet, db.get<{ size: number }>(sql, facet)!.size]))
  return facets.toSorted((a, b) => sizes.get(a)! - sizes.get(b)!)
}
