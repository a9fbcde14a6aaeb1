import { ThreadNotFound } from "../../protocol/errors.ts"
import type { ThreadId, WaiterId } from "../../protocol/ids.ts"
import type { Json } from "../../protocol/json.ts"
import type { SessionMeta } from "../../protocol/rollout.ts"
import type { DurableEvent } from "../../protocol/thread-event.ts"
import type { Page } from "../../protocol/thread.ts"
import type { Waiter } from "../../protocol/waiter.ts"
import type * as Contract from "../contract.ts"
import { activityOf, checkSequence, toEvent } from "../rules/journal.ts"
import { pageOf } from "../rules/page-cursor.ts"
import { decode, decodeOrNull } from "../rules/stored-text.ts"
import { IS_LISTED_KIND, isListedKind } from "../rules/waiter-kinds.ts"
import type { Database } from "./database.ts"
import { UNSETTLED_WAITERS, withLaterColumns, type Head } from "./head.ts"
import { lookupOf } from "./lookup.ts"
import { OWNER_LEASE, type Owner } from "./owner.ts"
import { digestsOf, hasPairs } from "./pairs.ts"
import { checkedRange, hasLaterTables, inRange, orderedBy, readWithThread } from "./reading.ts"
import { allOf, array, raw, sql, type Sql } from "./sql.ts"

/** How far the waiters of each pair of metadata are counted to find the rarest. */
const PAIR_SAMPLE = 200

export async function readJournal(db: Database, threadId: ThreadId): Promise<Contract.StoredJournal> {
  const row = await db.get<
    Omit<Head, "waiters"> & { header: string; waiters: string; entries: [string, string][] | null }
  >(sql`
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
    waiters: decode(row.waiters),
    ...(row.length === 0 && row.name !== null && { name: decode<string>(row.name) }),
  }
}

export async function readHeader(db: Database, { id: threadId, thread }: Head): Promise<SessionMeta> {
  const row = await db.get<{ header: string }>(sql`SELECT header FROM threads WHERE thread = ${thread}`)
  if (!row) throw new ThreadNotFound({ threadId })
  return decode(row.header)
}

export async function readActivities(
  db: Database,
  owner: Owner,
  threadIds: readonly ThreadId[],
): Promise<Map<ThreadId, Contract.Activity>> {
  if (threadIds.length === 0) return new Map()
  const rows = await db.all<Omit<Head, "waiters"> & Pick<Contract.Activity, "waiters">>(
    withLaterColumns(sql`
      SELECT id, owner, open_turn, queued_turns, last_sequence, last_commit_id, follow_up, line, ${OWNER_LEASE},
        (SELECT coalesce(json_agg(json_build_object('kind', kind, 'durable', durable, 'open', state = 'open')
           ORDER BY sequence), '[]')
         FROM waiters WHERE thread = t.thread AND state IN ('open', 'resolved')) AS waiters
      FROM threads t WHERE id = ANY (${array("text", threadIds)})`),
  )
  return new Map(rows.map((row) => [row.id, activityOf(row, owner.leases.holder(row.owner, row.lease), row.waiters)]))
}

export async function readActivity(db: Database, owner: Owner, threadId: ThreadId): Promise<Contract.Activity> {
  const activity = (await readActivities(db, owner, [threadId])).get(threadId)
  if (!activity) throw new ThreadNotFound({ threadId })
  return activity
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
  const row = await db.get<{ id: ThreadId; body: string; resolution: string | null }>(
    sql`SELECT t.id, body, resolution FROM waiters w JOIN threads t USING (thread) WHERE w.id = ${lookupOf(waiterId)}`,
  )
  return row && { threadId: row.id, stored: { waiter: decode(row.body), resolution: decodeOrNull(row.resolution) } }
}

export async function readWaiters(db: Database, owner: Owner, query: Contract.WaitersQuery): Promise<Page<Waiter>> {
  const range = checkedRange("waiters", { ...query, direction: "asc" }, "string")
  const selected = await selectedWaiters(db, owner, query, inRange(range, { rank: "o.created_at_ms", tie: "o.id" }))
  const rows = await db.all<{ rank: number; tie: string; body: string }>(
    sql`SELECT o.created_at_ms AS rank, o.id AS tie, body ${selected} ${orderedBy(range, "o.created_at_ms", "o.id")}`,
  )
  const { data, nextCursor } = pageOf("waiters", range, rows, ({ body }) => decode<Waiter>(body))
  return { data, nextCursor }
}

export const countWaiters = async (db: Database, owner: Owner, filter: Contract.WaitersSelection): Promise<number> =>
  (await db.get<{ n: number }>(sql`SELECT count(*)::int AS n ${await selectedWaiters(db, owner, filter)}`))!.n

/** The FROM and the WHERE of a query. */
async function selectedWaiters(
  db: Database,
  owner: Owner,
  filter: Contract.WaitersSelection,
  range?: Sql,
): Promise<Sql> {
  const { threadId, kind, metadata = {} } = filter
  const isByPair = !threadId && isListedKind(kind)
  const [{ live }, pair] = await Promise.all([
    owner.owners(db),
    isByPair ? rarestPair(db, digestsOf(metadata)) : undefined,
  ])
  const selected = allOf(
    sql`state = 'open' AND (durable OR owner = ANY (${array("text", live)}))`,
    range,
    threadId && sql`o.thread = (SELECT thread FROM threads WHERE id = ${threadId})`,
    pair === undefined ? undefined : sql`pair = ${pair}`,
    kind ? sql`kind = ${kind}` : raw(IS_LISTED_KIND),
    ...hasPairs(metadata),
  )
  // Each LIMIT 1 keeps the planner from starting anywhere but at `o`.
  const source = pair
    ? "waiter_metadata o, LATERAL (SELECT state, durable, kind, body FROM waiters WHERE id = o.id LIMIT 1) AS w"
    : "waiters o"
  return sql`FROM ${raw(source)}, LATERAL (SELECT owner, metadata FROM threads WHERE thread = o.thread LIMIT 1) AS t
    WHERE ${selected}`
}

/** Undefined if there is none, or no index of them, as a read-only store may find. */
async function rarestPair(db: Database, digests: readonly string[]): Promise<string | undefined> {
  if (digests.length === 0 || !(await hasLaterTables(db))) return undefined
  if (digests.length === 1) return digests[0]
  const rarest = await db.get<{ digest: string }>(sql`
    SELECT digest FROM unnest(${array("text", digests)}) AS digest
    ORDER BY (SELECT count(*) FROM (SELECT FROM waiter_metadata WHERE pair = digest LIMIT ${PAIR_SAMPLE}) AS sample) LIMIT 1`)
  return rarest!.digest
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

export async function readSignalPayload(db: Database, threadId: ThreadId, signalId: string): Promise<Json | undefined> {
  if (!(await hasLaterTables(db))) return undefined
  const row = await db.get<{ payload: string }>(sql`
    SELECT payload FROM signal_payloads
    WHERE thread = (SELECT thread FROM threads WHERE id = ${threadId}) AND id = ${lookupOf(signalId)}`)
  return row && decode<Json>(row.payload)
}

export async function readDue(db: Database, owner: Owner, query: Contract.DueQuery): Promise<ThreadId[]> {
  const { nowMs, afterId = "", limit } = query
  const { live, lapsed } = await owner.owners(db)
  const unheld = sql`(owner IS NULL OR owner <> ALL (${array("text", live)}))`
  const ofWaiter = raw("LATERAL (SELECT id, owner FROM threads WHERE thread = w.thread AND NOT archived LIMIT 1) AS t")
  const rows = await db.all<{ id: ThreadId }>(sql`
    SELECT id FROM (
      SELECT t.id FROM waiters w, ${ofWaiter} WHERE state = 'resolved' AND (owner = ${owner.id} OR durable AND ${unheld})
      UNION
      SELECT t.id FROM waiters w, ${ofWaiter} WHERE state = 'open' AND deadline_at_ms <= ${nowMs} AND durable AND ${unheld}
      UNION
      (${withLaterColumns(sql`
        SELECT id FROM threads WHERE follow_up AND NOT archived AND (owner = ${owner.id} OR ${unheld})`)} OFFSET 0)
      UNION
      (SELECT id FROM threads WHERE continues AND NOT archived AND ${unheld} OFFSET 0)
      UNION
      (SELECT id FROM threads
       WHERE ${lapsed.length > 0} AND owner = ANY (${array("text", lapsed)}) AND NOT continues AND NOT archived OFFSET 0)
    ) AS due WHERE id > ${afterId} ORDER BY id LIMIT ${limit}`)
  return rows.map(({ id }) => id)
}

export async function countParked(db: Database): Promise<number> {
  const [row] = await db.all<{ n: number }>(
    sql`SELECT count(DISTINCT thread)::int AS n FROM waiters WHERE state = 'open' AND durable`,
  )
  return row!.n
}
