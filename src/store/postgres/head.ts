// A thread's head is its row with its unsettled waiters: all that a write must know. An edit is a write in the making.
import { PROJECTION_VERSION } from "../../history/projection.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { Metadata } from "../../protocol/thread.ts"
import { encode } from "../rules/stored-text.ts"
import type { Database } from "./database.ts"
import { HOLDER } from "./owner.ts"
import { given, namesOf, raw, sql, type Columns, type RowOf, type Scalar, type Sql } from "./sql.ts"

/** The columns of `threads` that an edit may change. */
interface ThreadColumns {
  name: string | null
  paginated: boolean
  archived: boolean
  owner: string | null
  epoch: number
  open_turn: string | null
  queued_turns: string
  continues: boolean | null
  last_sequence: number
  changed_at_ms: number
  length: number
  reverts: number
  projection_version: number | null
  projected_length: number
  projection_state: string | null
  projected_summary: string | null
}

const BLANK_COLUMNS: ThreadColumns = {
  name: null,
  paginated: false,
  archived: false,
  owner: null,
  epoch: 0,
  open_turn: null,
  queued_turns: "[]",
  continues: null,
  last_sequence: 0,
  changed_at_ms: 0,
  length: 0,
  reverts: 0,
  projection_version: null,
  projected_length: 0,
  projection_state: null,
  projected_summary: null,
}

export interface UnsettledWaiter {
  id: string
  durable: boolean
  resolution: string | null
  body: string
}

export interface Head extends ThreadColumns {
  /** 0 until the thread is stored. */
  thread: number
  id: ThreadId
  version: number
  metadata: string
  waiters: readonly UnsettledWaiter[]
  holder: string | null
  claimed: boolean
}

/** For a query of `threads t`. */
export const UNSETTLED_WAITERS = raw(`(
  SELECT coalesce(json_agg(json_build_object('id', id, 'durable', durable, 'resolution', resolution, 'body', body)
    ORDER BY sequence), '[]')
  FROM waiters WHERE thread = t.thread AND state IN ('open', 'resolved')) AS waiters`)

export const readHead = (db: Database, threadId: ThreadId): Promise<Head | undefined> =>
  db.get<Head>(sql`
    SELECT thread, id, version, metadata, ${namesOf(BLANK_COLUMNS)}, ${UNSETTLED_WAITERS}, ${HOLDER},
      coalesce(claimed_until > now(), false) AS claimed
    FROM threads t WHERE id = ${threadId}`)

export function blankHead(id: ThreadId, metadata: Metadata): Head {
  const unstored = { thread: 0, version: 0, waiters: [], holder: null, claimed: false }
  return { ...BLANK_COLUMNS, ...unstored, id, metadata: encode(metadata), changed_at_ms: Date.now() }
}

export const isProjected = (head: Head): boolean =>
  head.projection_version === PROJECTION_VERSION && head.projected_length === head.length

/** The same, for a query of `threads t`. */
export const IS_PROJECTED = raw(
  `(t.projection_version IS NOT DISTINCT FROM ${PROJECTION_VERSION} AND t.projected_length = t.length)`,
)

/** In a part of a write: the thread's number, or null if the write is not to land. */
export const THREAD = raw("(SELECT thread FROM t)")

export class Edit {
  readonly before: Readonly<Head>
  /** As it will be. */
  readonly head: Head
  /** Columns that a head does not carry. */
  readonly others: { header?: string; parent?: string | null; key?: string; key_use?: string } = {}
  readonly parts: Sql[] = []
  /** Removes the thread, if this holds when the write lands. */
  removesThreadIf: Sql | undefined

  constructor(before: Head) {
    this.before = before
    this.head = { ...before }
  }

  insert<Of extends Columns>(table: string, columns: Of, rows: readonly RowOf<Of>[], onConflict?: Sql): void {
    if (rows.length === 0) return
    this.parts.push(sql`INSERT INTO ${raw(table)} (thread, ${namesOf(columns)})
      SELECT thread, given.* FROM t, ${given(columns, rows)} ${onConflict ? sql`ON CONFLICT ${onConflict}` : raw("")}`)
  }

  delete(table: string, condition: Sql = raw("true")): void {
    this.parts.push(sql`DELETE FROM ${raw(table)} WHERE thread = ${THREAD} AND ${condition}`)
  }

  /** For a change that keeps the thread from being pruned. */
  touch(): void {
    this.head.changed_at_ms = Date.now()
  }

  columns(): Record<string, Scalar> {
    const names = Object.keys(BLANK_COLUMNS) as (keyof ThreadColumns)[]
    return { ...Object.fromEntries(names.map((name) => [name, this.head[name]])), ...this.others }
  }
}
