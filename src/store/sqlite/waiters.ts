// The waiters of the journal. One is open, then resolved, then settled once its thread's writer has seen the outcome.
import type { ThreadId, WaiterId } from "../../protocol/ids.ts"
import type { Metadata, Page } from "../../protocol/thread.ts"
import type { Waiter, WaiterKind } from "../../protocol/waiter.ts"
import type { Activity, StoredWaiter, WaitersSelection, WaitersQuery } from "../contract.ts"
import { pageOf, rangeOf } from "../rules/page-cursor.ts"
import { decode, decodeOrNull, encode, encodeOrNull } from "../rules/stored-text.ts"
import type { WaiterInState } from "../rules/journal.ts"
import { IS_LISTED_KIND, isListedKind } from "../rules/waiter-kinds.ts"
import type { Database } from "./database.ts"

interface WaiterRow {
  body: string
  resolution: string | null
}

const toStored = (row: WaiterRow): StoredWaiter => ({
  waiter: decode(row.body),
  resolution: decodeOrNull(row.resolution),
})

/** As a range, because SQLite builds a temporary table for a list each time, which costs more than the look-up. */
const UNSETTLED = "thread = ? AND state BETWEEN 'open' AND 'resolved'"

const INDEX_OPEN = `INSERT INTO waiter_metadata SELECT waiter, key, value, created_at_ms, w.id
  FROM waiters w JOIN threads USING (thread), json_each(metadata) WHERE state = 'open'`

/** How far the waiters of each pair of metadata are counted to find the rarest. */
const PAIR_SAMPLE = 200

export class Waiters {
  readonly #db: Database

  constructor(db: Database) {
    this.#db = db
  }

  add(thread: number, { waiter, state, resolution }: WaiterInState): void {
    const number = this.#db.insert(
      `INSERT INTO waiters (id, thread, kind, in_turn, durable, created_at_ms, deadline_at_ms, state, resolution, body)
       VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
      encode(waiter.id),
      thread,
      waiter.kind,
      Number(waiter.turnId !== null),
      Number(waiter.durable),
      waiter.createdAtMs,
      waiter.deadlineAtMs,
      state,
      encodeOrNull(resolution),
      encode(waiter),
    )
    if (isListedKind(waiter.kind)) this.#db.run(`${INDEX_OPEN} AND waiter = ?`, number)
  }

  /** After the thread's metadata has changed. */
  reindex(thread: number): void {
    const open = "SELECT waiter FROM waiters WHERE thread = ? AND state = 'open'"
    this.#db.run(`DELETE FROM waiter_metadata WHERE waiter IN (${open})`, thread)
    this.#db.run(`${INDEX_OPEN} AND thread = ? AND ${IS_LISTED_KIND}`, thread)
  }

  close({ waiter, state, resolution }: Omit<WaiterInState, "sequence">): void {
    const id = encode(waiter.id)
    this.#db.run("UPDATE waiters SET state = ?, resolution = ? WHERE id = ?", state, encodeOrNull(resolution), id)
    this.#db.run("DELETE FROM waiter_metadata WHERE waiter = (SELECT waiter FROM waiters WHERE id = ?)", id)
  }

  get(id: WaiterId): (StoredWaiter & { threadId: ThreadId }) | undefined {
    const row = this.#db.get<WaiterRow & { threadId: ThreadId }>(
      "SELECT body, resolution, t.id AS threadId FROM waiters w JOIN threads t USING (thread) WHERE w.id = ?",
      encode(id),
    )
    return row && { ...toStored(row), threadId: row.threadId }
  }

  unsettled(thread: number): StoredWaiter[] {
    const sql = `SELECT body, resolution FROM waiters WHERE ${UNSETTLED} ORDER BY waiter`
    return this.#db.all<WaiterRow>(sql, thread).map(toStored)
  }

  outline(thread: number): Activity["waiters"] {
    const sql = `SELECT kind, durable, state FROM waiters WHERE ${UNSETTLED} ORDER BY waiter`
    return this.#db
      .all<{ kind: WaiterKind; durable: number; state: string }>(sql, thread)
      .map(({ kind, durable, state }) => ({ kind, durable: durable === 1, open: state === "open" }))
  }

  countParked(): number {
    const sql =
      "SELECT count(DISTINCT thread) AS n FROM waiters INDEXED BY open_waiters_by_kind WHERE state = 'open' AND durable"
    return this.#db.get<{ n: number }>(sql)!.n
  }

  page(query: WaitersQuery, liveOwners: readonly string[]): Page<Waiter> {
    const range = rangeOf("waiters", { ...query, direction: "asc" })
    const { sql, values, order } = this.#selected(query, liveOwners)
    const rows = this.#db.all<{ rank: number; tie: string; body: string }>(
      `SELECT w.created_at_ms AS rank, w.id AS tie, body ${sql} AND (${order}) ${range.operator} (:rank, :tie)
       ORDER BY ${order} LIMIT :count`,
      { ...values, ...range.from, count: range.count },
    )
    const { data, nextCursor } = pageOf("waiters", range, rows, (row) => decode<Waiter>(row.body))
    return { data, nextCursor }
  }

  count(filter: WaitersSelection, liveOwners: readonly string[]): number {
    const { sql, values } = this.#selected(filter, liveOwners)
    return this.#db.get<{ n: number }>(`SELECT count(*) AS n ${sql}`, values)!.n
  }

  #selected(filter: WaitersSelection, liveOwners: readonly string[]): { sql: string; values: object; order: string } {
    const { threadId, kind, metadata = {} } = filter
    const pair = threadId || !isListedKind(kind) ? undefined : this.#rarestPair(metadata)
    return {
      sql: `FROM ${sourceOf(filter, pair !== undefined)}
        WHERE state = 'open' AND ${kind ? "kind = :kind" : IS_LISTED_KIND}
          AND (durable OR a.owner IN (SELECT value FROM json_each(:liveOwners)))
          AND NOT EXISTS (
            SELECT key, value FROM json_each(:metadata)
            EXCEPT SELECT key, value FROM threads t, json_each(t.metadata) WHERE t.thread = w.thread)`,
      values: { ...pair, threadId, kind: kind ?? null, metadata: encode(metadata), liveOwners: encode(liveOwners) },
      order: pair ? "m.created_at_ms, m.id" : "w.created_at_ms, w.id",
    }
  }

  /** As JSON, so that SQLite decodes it as it did the stored pairs. */
  #rarestPair(metadata: Metadata): { name: string; value: string } | undefined {
    const pairs = Object.entries(metadata).map(([name, value]) => ({ name: encode(name), value: encode(value) }))
    if (pairs.length < 2) return pairs[0]
    const sql = `SELECT count(*) AS size FROM (SELECT 1 FROM waiter_metadata m WHERE ${HAS_PAIR} LIMIT ${PAIR_SAMPLE})`
    const sizes = pairs.map((pair) => this.#db.get<{ size: number }>(sql, pair)!.size)
    return pairs[sizes.indexOf(Math.min(...sizes))]
  }
}

const HAS_PAIR = "m.name = :name ->> '$' AND m.value = :value ->> '$'"

/** The narrowest index that holds all the query's waiters. */
function sourceOf({ threadId, kind }: WaitersSelection, byPair: boolean): string {
  if (threadId)
    return "activity a CROSS JOIN waiters w INDEXED BY waiters_by_thread ON a.id = :threadId AND w.thread = a.thread"
  const waiters = byPair
    ? `waiter_metadata m INDEXED BY waiter_metadata_in_order CROSS JOIN waiters w ON ${HAS_PAIR} AND w.waiter = m.waiter`
    : `waiters w INDEXED BY ${kind ? "open_waiters_by_kind" : "listed_waiters"}`
  return `${waiters} CROSS JOIN activity a ON a.thread = w.thread`
}
