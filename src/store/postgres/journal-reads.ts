import { ThreadNotFound } from "../../protocol/errors.ts"
import type { ThreadId, WaiterId } from "../../protocol/ids.ts"
import type { Json } from "../../protocol/json.ts"
import type { SessionMeta } from "../../protocol/rollout.ts"
import type { DurableEvent } from "../../protocol/thread-event.ts"
import type { Page } from "../../protocol/thread.ts"
import type { Waiter } from "../../protocol/waiter.ts"
import type * as Contract from "../contract.ts"
import { checkSequence, toEvent } from "../rules/journal.ts"
import { pageOf } from "../rules/page-cursor.ts"
import { decode, decodeOrNull, encode } from "../rules/stored-text.ts"
import type { Database } from "./database.ts"
import { UNSETTLED_WAITERS, type Head, type UnsettledWaiter } from "./head.ts"
import { lookupOf } from "./lookup.ts"
import { HOLDER, liveProcess, type Owner } from "./owner.ts"
import { checkedRange, inRange, orderedBy, readWithThread } from "./reading.ts"
import { allOf, raw, sql } from "./sql.ts"

type WaiterRow = Pick<UnsettledWaiter, "body" | "resolution">

const toStored = ({ body, resolution }: WaiterRow): Contract.StoredWaiter => ({
  waiter: decode(body),
  resolution: decodeOrNull(resolution),
})

export async function readJournal(db: Database, threadId: ThreadId): Promise<Contract.StoredJournal> {
  const row = await db.get<Head & { header: string; entries: [string, string][] | null }>(sql`
    SELECT header, length, name, metadata, ${UNSETTLED_WAITERS},
      (SELECT json_agg(ARRAY[e.name, value] ORDER BY lookup) FROM entries e WHERE thread = t.thread) AS entries
    FROM threads t WHERE id = ${threadId}`)
  if (!row) throw new ThreadNotFound({ threadId })
  const entries = (row.entries ?? []).map(([name, value]) => [decode<string>(name), decode<Json>(value)] as const)
  return {
    header: decode(row.header),
    materialized: row.length > 0,
    metadata: decode(row.metadata),
    entries: Object.fromEntries(entries),
    waiters: row.waiters.map(toStored),
    ...(row.length === 0 && row.name !== null && { name: decode<string>(row.name) }),
  }
}

export async function readHeader(db: Database, { id: threadId, thread }: Head): Promise<SessionMeta> {
  const row = await db.get<{ header: string }>(sql`SELECT header FROM threads WHERE thread = ${thread}`)
  if (!row) throw new ThreadNotFound({ threadId })
  return decode(row.header)
}

export async function readActivity(db: Database, owner: Owner, threadId: ThreadId): Promise<Contract.Activity> {
  const found = await readWithThread<Head, Contract.Activity["waiters"][number]>(
    db,
    threadId,
    sql`owner, open_turn, queued_turns, last_sequence, ${HOLDER}`,
    sql`SELECT kind, durable, state = 'open' AS open FROM waiters
        WHERE thread = t.thread AND state IN ('open', 'resolved') ORDER BY sequence`,
  )
  if (!found) throw new ThreadNotFound({ threadId })
  const { facts, rows } = found
  return {
    holder: facts.owner === owner.id ? "self" : liveProcess(facts.holder) ? "other" : "nobody",
    openTurn: decodeOrNull(facts.open_turn),
    queuedTurnIds: decode(facts.queued_turns),
    waiters: rows.map(({ kind, durable, open }) => ({ kind, durable, open })),
    lastSequence: facts.last_sequence,
  }
}

export async function readKey(db: Database, id: ThreadId | null, key: string): Promise<Contract.KeyUse | undefined> {
  const row = await db.get<{ key_use: string }>(
    id === null
      ? sql`SELECT key_use FROM threads WHERE key = ${lookupOf(key)}`
      : sql`SELECT key_use FROM keys WHERE thread = (SELECT thread FROM threads WHERE id = ${id}) AND key = ${lookupOf(key)}`,
  )
  return row && decode<Contract.KeyUse>(row.key_use)
}

export async function readWaiter(
  db: Database,
  waiterId: WaiterId,
): Promise<{ threadId: ThreadId; stored: Contract.StoredWaiter } | undefined> {
  const row = await db.get<WaiterRow & { id: ThreadId }>(
    sql`SELECT t.id, body, resolution FROM waiters w JOIN threads t USING (thread) WHERE w.id = ${lookupOf(waiterId)}`,
  )
  return row && { threadId: row.id, stored: toStored(row) }
}

export async function readWaiters(db: Database, owner: Owner, query: Contract.WaitersQuery): Promise<Page<Waiter>> {
  const { threadId, kind, metadata = {} } = query
  const range = checkedRange("waiters", { ...query, direction: "asc" }, "string")
  // PostgreSQL cannot parse JSON that holds NUL. But a quote inside a string is escaped, so a pair is found as text.
  const pairs = Object.entries(metadata).map(([name, value]) => `,${encode(name)}:${encode(value)},`)
  const selected = allOf(
    sql`state = 'open' AND (durable OR ${await owner.isHeld(db)})`,
    inRange(range, { rank: "created_at_ms", tie: "w.id" }),
    threadId && sql`t.id = ${threadId}`,
    kind && sql`kind = ${kind}`,
    ...pairs.map((pair) => sql`strpos(',' || substr(metadata, 2, length(metadata) - 2) || ',', ${pair}) > 0`),
  )
  const rows = await db.all<{ rank: number; tie: string; body: string }>(sql`
    SELECT created_at_ms AS rank, w.id AS tie, body FROM waiters w JOIN threads t USING (thread)
    WHERE ${selected} ${orderedBy(range, "created_at_ms", "w.id")}`)
  const { data, nextCursor } = pageOf("waiters", range, rows, ({ body }) => decode<Waiter>(body))
  return { data, nextCursor }
}

export async function readEvents(
  db: Database,
  threadId: ThreadId,
  query: Contract.EventsQuery,
): Promise<DurableEvent[]> {
  const { after, limit, turnId } = query
  const selected = allOf(
    sql`thread = t.thread AND sequence > ${Number.isSafeInteger(after) ? after : 0}`,
    turnId === undefined ? undefined : sql`turn = ${lookupOf(turnId)}`,
  )
  const found = await readWithThread<Pick<Head, "last_sequence">, { sequence: number; body: string }>(
    db,
    threadId,
    sql`last_sequence`,
    sql`SELECT sequence, body FROM events WHERE ${selected} ORDER BY sequence LIMIT ${limit}`,
  )
  if (!found) throw new ThreadNotFound({ threadId })
  checkSequence(threadId, after, found.facts.last_sequence)
  return found.rows.map(({ sequence, body }) => toEvent(threadId, sequence, decode(body)))
}

export async function readDue(db: Database, owner: Owner, query: Contract.DueQuery): Promise<ThreadId[]> {
  const { nowMs, cutOffTurns, afterId = "", limit } = query
  const unheld = sql`NOT ${await owner.isHeld(db)}`
  const ofWaiter = raw("LATERAL (SELECT id, owner FROM threads WHERE thread = w.thread AND NOT archived LIMIT 1) AS t")
  const rows = await db.all<{ id: ThreadId }>(sql`
    SELECT id FROM (
      SELECT t.id FROM waiters w, ${ofWaiter} WHERE state = 'resolved' AND (owner = ${owner.id} OR durable AND ${unheld})
      UNION
      SELECT t.id FROM waiters w, ${ofWaiter} WHERE state = 'open' AND deadline_at_ms <= ${nowMs} AND durable AND ${unheld}
      UNION
      (SELECT id FROM threads WHERE continues >= ${!cutOffTurns} AND NOT archived AND ${unheld} OFFSET 0)
    ) AS due WHERE id > ${afterId} ORDER BY id LIMIT ${limit}`)
  return rows.map(({ id }) => id)
}

export async function countParked(db: Database): Promise<number> {
  const [row] = await db.all<{ n: number }>(
    sql`SELECT count(DISTINCT thread)::int AS n FROM waiters WHERE state = 'open' AND durable`,
  )
  return row!.n
}
