// A thread's head is its row with its unsettled waiters: all that a write must know. An edit is a write in the making.
import { PROJECTION_VERSION } from "../../history/projection/projection.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { Metadata } from "../../protocol/thread.ts"
import type { StoredWaiter } from "../contract.ts"
import { BLANK_JOURNAL, type JournalColumns } from "../rules/journal.ts"
import type { StoredLease } from "../rules/leases.ts"
import { decode, encode } from "../rules/stored-text.ts"
import type { Database } from "./database.ts"
import { OWNER_LEASE } from "./owner.ts"
import { given, namesOf, raw, sql, type Columns, type RowOf, type Scalar, type Sql } from "./sql.ts"

/** The columns of `threads` that an edit may change. */
interface ThreadColumns extends JournalColumns {
  parent: ThreadId | null
  name: string | null
  paginated: boolean
  archived: boolean
  owner: string | null
  epoch: number
  continues: boolean | null
  length: number
  reverts: number
  projection_version: number | null
  projected_length: number
  projection_state: string | null
  projected_summary: string | null
}

const BLANK_COLUMNS: ThreadColumns = {
  ...BLANK_JOURNAL,
  parent: null,
  name: null,
  paginated: false,
  archived: false,
  owner: null,
  epoch: 0,
  continues: null,
  length: 0,
  reverts: 0,
  projection_version: null,
  projected_length: 0,
  projection_state: null,
  projected_summary: null,
}

export interface Head extends ThreadColumns {
  /** 0 until the thread is stored. */
  thread: number
  id: ThreadId
  version: number
  metadata: string
  waiters: readonly StoredWaiter[]
  lease: StoredLease | null
  claimed: boolean
}

/** For a query of `threads t`: its `StoredWaiter`s, encoded. */
export const UNSETTLED_WAITERS = raw(`(
  SELECT concat('[', string_agg(concat('{"waiter":', body, ',"resolution":', coalesce(resolution, 'null'), '}'), ','
    ORDER BY sequence), ']')
  FROM waiters WHERE thread = t.thread AND state IN ('open', 'resolved')) AS waiters`)

/**
 * Lets a read name the columns that a schema of version 2 lacks. PostgreSQL looks for a name in the outer query only
 * if the inner tables do not have it, and looks again after a migration.
 */
export const withLaterColumns = (query: Sql): Sql =>
  sql`SELECT found.*
    FROM (SELECT NULL::text AS last_commit_id, false AS follow_up, NULL::text AS line, '[]' AS unread_signals) AS later,
      LATERAL (${query}) AS found`

export async function readHead(db: Database, threadId: ThreadId): Promise<Head | undefined> {
  const row = await db.get<Omit<Head, "waiters"> & { waiters: string }>(
    withLaterColumns(sql`
      SELECT thread, id, version, metadata, ${namesOf(BLANK_COLUMNS)}, ${UNSETTLED_WAITERS}, ${OWNER_LEASE},
        coalesce(claimed_until > now(), false) AS claimed
      FROM threads t WHERE id = ${threadId}`),
  )
  return row && { ...row, waiters: decode(row.waiters) }
}

export function blankHead(id: ThreadId, metadata: Metadata): Head {
  const unstored = { thread: 0, version: 0, waiters: [], lease: null, claimed: false }
  return { ...BLANK_COLUMNS, ...unstored, id, metadata: encode(metadata) }
}

export const isProjected = (head: Head): boolean =>
  head.projection_version === PROJECTION_VERSION && head.projected_length === head.length

/** The same, for a query of `threads t`. */
export const IS_PROJECTED = raw(
  `(t.projection_version IS NOT DISTINCT FROM ${PROJECTION_VERSION} AND t.projected_length = t.length)`,
)

/** In a part of a write: the thread's number, or null if the write is not to land. */
export const THREAD = raw("(SELECT thread FROM t)")

/** A part of a write that is made of rows, so that it can serve many threads. `given` is a table of them and their `thread`. */
interface RowPart {
  columns: Columns
  rows: readonly Record<string, Scalar>[]
  statement: (given: Sql) => Sql
}

export class Edit {
  readonly before: Readonly<Head>
  /** As it will be. */
  readonly head: Head
  /** Columns that few edits set. */
  readonly others: { header?: string; key?: string; key_use?: string; metadata?: string } = {}
  readonly parts: Sql[] = []
  readonly rowParts: RowPart[] = []
  /** Removes the thread, if this holds when the write lands. */
  removesThreadIf: Sql | undefined

  constructor(before: Head) {
    this.before = before
    this.head = { ...before }
  }

  insert<Of extends Columns>(table: string, columns: Of, rows: readonly RowOf<Of>[], onConflict?: Sql): void {
    const otherwise = onConflict ? sql`ON CONFLICT ${onConflict}` : raw("")
    this.withRows(
      columns,
      rows,
      (source) => sql`INSERT INTO ${raw(table)} (thread, ${namesOf(columns)}) SELECT * FROM ${source} ${otherwise}`,
    )
  }

  /** Deletes the thread's rows for which `condition` holds with one of `rows`. The subquery keeps the plan to index lookups. */
  deleteFor<Of extends Columns>(table: string, columns: Of, rows: readonly RowOf<Of>[], condition: Sql): void {
    this.withRows(
      columns,
      rows,
      (source) => sql`DELETE FROM ${raw(table)} WHERE ctid = ANY (ARRAY(
      SELECT found.ctid FROM ${source}, LATERAL (SELECT ctid FROM ${raw(table)} WHERE thread = given.thread AND ${condition} OFFSET 0) AS found))`,
    )
  }

  withRows<Of extends Columns>(columns: Of, rows: readonly RowOf<Of>[], statement: RowPart["statement"]): void {
    if (rows.length > 0) this.rowParts.push({ columns, rows, statement })
  }

  /** All parts, for a write of this thread alone. */
  statements(): Sql[] {
    const ofRows = ({ columns, rows, statement }: RowPart): Sql =>
      statement(sql`(SELECT thread, given.* FROM t, ${given(columns, rows)}) AS given`)
    return [...this.rowParts.map(ofRows), ...this.parts]
  }

  delete(table: string, condition: Sql = raw("true")): void {
    this.parts.push(sql`DELETE FROM ${raw(table)} WHERE thread = ${THREAD} AND ${condition}`)
  }

  columns(): Record<string, Scalar> {
    const names = Object.keys(BLANK_COLUMNS) as (keyof ThreadColumns)[]
    return { ...Object.fromEntries(names.map((name) => [name, this.head[name]])), ...this.others }
  }
}
