// The waiters of the journal. One is open, then resolved, then settled once its thread's writer has seen the outcome.
import type { ThreadId, WaiterId } from "../../protocol/ids.ts"
import type { Page } from "../../protocol/thread.ts"
import type { Resolution, Waiter, WaiterKind } from "../../protocol/waiter.ts"
import type { Activity, StoredWaiter, WaitersQuery } from "../contract.ts"
import { pageOf, rangeOf } from "../rules/page-cursor.ts"
import { decode, decodeOrNull, encode } from "../rules/stored-text.ts"
import type { WaiterInState } from "../rules/whole-thread.ts"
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

export class Waiters {
  readonly #db: Database

  constructor(db: Database) {
    this.#db = db
  }

  open(thread: number, waiter: Waiter): void {
    this.#db.run(
      `INSERT INTO waiters (id, thread, kind, in_turn, durable, created_at_ms, deadline_at_ms, body)
       VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
      encode(waiter.id),
      thread,
      waiter.kind,
      Number(waiter.turnId !== null),
      Number(waiter.durable),
      waiter.createdAtMs,
      waiter.deadlineAtMs,
      encode(waiter),
    )
  }

  restore(thread: number, { waiter, state, resolution }: WaiterInState): void {
    this.open(thread, waiter)
    if (resolution) this.resolve(waiter.id, resolution)
    if (state === "settled") this.settle(thread, waiter.id)
  }

  resolve(id: WaiterId, resolution: Resolution): void {
    this.#db.run("UPDATE waiters SET state = 'resolved', resolution = ? WHERE id = ?", encode(resolution), encode(id))
  }

  settle(thread: number, id: WaiterId): void {
    this.#db.run(
      "UPDATE waiters SET state = 'settled' WHERE id = ? AND thread = ? AND state = 'resolved'",
      encode(id),
      thread,
    )
  }

  /** Settles the thread's waiters inside, or outside, a turn. Gives those that were still open. */
  cancel(thread: number, inTurn: boolean, resolution: Resolution): Waiter[] {
    const unsettled = this.unsettled(thread).filter(({ waiter }) => (waiter.turnId !== null) === inTurn)
    if (unsettled.length === 0) return []
    this.#db.run(
      `UPDATE waiters SET state = 'settled', resolution = coalesce(resolution, ?) WHERE ${UNSETTLED} AND in_turn = ?`,
      encode(resolution),
      thread,
      Number(inTurn),
    )
    return unsettled.filter((stored) => stored.resolution === null).map(({ waiter }) => waiter)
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

  isParked(thread: number): boolean {
    return !!this.#db.get("SELECT 1 FROM waiters WHERE thread = ? AND state = 'open' AND durable", thread)
  }

  countParked(): number {
    const sql =
      "SELECT count(DISTINCT thread) AS n FROM waiters INDEXED BY open_waiters WHERE state = 'open' AND durable"
    return this.#db.get<{ n: number }>(sql)!.n
  }

  /** `liveOwners` is a JSON array. */
  page(query: WaitersQuery, liveOwners: string): Page<Waiter> {
    const range = rangeOf("waiters", { ...query, direction: "asc" })
    const source = query.threadId
      ? "activity a CROSS JOIN waiters w INDEXED BY waiters_by_thread ON a.id = :threadId AND w.thread = a.thread"
      : "waiters w INDEXED BY open_waiters CROSS JOIN activity a ON a.thread = w.thread"
    const rows = this.#db.all<{ rank: number; tie: string; body: string }>(
      `SELECT created_at_ms AS rank, w.id AS tie, body FROM ${source}
       WHERE state = 'open' AND (created_at_ms, w.id) ${range.operator} (:rank, :tie)
         AND (:kind IS NULL OR kind = :kind)
         AND (durable OR a.owner IN (SELECT value FROM json_each(:liveOwners)))
         AND NOT EXISTS (
           SELECT key, value FROM json_each(:metadata)
           EXCEPT SELECT key, value FROM threads t, json_each(t.metadata) WHERE t.thread = w.thread)
       ORDER BY created_at_ms, w.id LIMIT :count`,
      {
        ...range.from,
        count: range.count,
        threadId: query.threadId,
        kind: query.kind ?? null,
        metadata: encode(query.metadata ?? {}),
        liveOwners,
      },
    )
    const { data, nextCursor } = pageOf("waiters", range, rows, (row) => decode<Waiter>(row.body))
    return { data, nextCursor }
  }
}
