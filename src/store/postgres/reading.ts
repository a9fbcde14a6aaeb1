// What the reads have in common. Each is one statement, and so sees one moment.
import { InvalidCursor } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { PageQuery } from "../contract.ts"
import { rangeOf, type Range } from "../rules/page-cursor.ts"
import type { Database } from "./database.ts"
import { raw, sql, type Sql } from "./sql.ts"

/** Reads `facts` of `threads t` together with the rows of `query`, which may refer to it. Undefined if there is none. */
export async function readWithThread<Facts, Row>(
  db: Database,
  threadId: ThreadId,
  facts: Sql,
  query: Sql,
): Promise<{ facts: Facts; rows: Row[] } | undefined> {
  const rows = await db.all<Facts & Row & { found: true | null }>(sql`
    SELECT ${facts}, found.* FROM threads t
    LEFT JOIN LATERAL (SELECT true AS found, * FROM (${query}) AS query) AS found ON true WHERE t.id = ${threadId}`)
  return rows[0] && { facts: rows[0], rows: rows.filter(({ found }) => found) }
}

/** False only for a read-only store on a schema of version 2, which it does not migrate. */
export const hasLaterTables = async (db: Database): Promise<boolean> =>
  !db.isReadOnly || !!(await db.get(sql`SELECT FROM threadloom_versions WHERE version = 3`))

/** Like `rangeOf`, but refuses a cursor whose place the columns could not hold. */
export function checkedRange(listing: string, query: PageQuery, ties: "number" | "string"): Range {
  const range = rangeOf(listing, query)
  const { rank, tie } = range.from
  const fits =
    ties === "number"
      ? Number.isSafeInteger(rank) && Number.isSafeInteger(tie)
      : Number.isFinite(rank) && typeof tie === "string" && !tie.includes("\0")
  if (query.cursor === undefined || fits) return range
  throw new InvalidCursor({ cursor: query.cursor.slice(0, 200) })
}

/** Selects the rows of the range, by whichever of the two columns are named. Undefined if it starts at the edge. */
export function inRange({ from, operator }: Range, columns: { rank?: string; tie?: string }): Sql | undefined {
  if (!Number.isFinite(from.rank)) return undefined
  const { rank, tie } = columns
  if (rank && tie) return sql`(${raw(rank)}, ${raw(tie)}) ${raw(operator)} (${from.rank}, ${from.tie})`
  return sql`${raw(rank ?? tie!)} ${raw(operator)} ${rank ? from.rank : from.tie}`
}

export const orderedBy = ({ order, count }: Range, ...columns: string[]): Sql =>
  sql`ORDER BY ${raw(columns.map((column) => `${column} ${order}`).join(", "))} LIMIT ${count}`
