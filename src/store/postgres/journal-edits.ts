// What writes do to the journal. Nothing here reads the database: the head has all that is needed.
import type { WaiterId } from "../../protocol/ids.ts"
import type { Json } from "../../protocol/json.ts"
import type { DurableEvent, DurableEventBody } from "../../protocol/thread-event.ts"
import type { Metadata } from "../../protocol/thread.ts"
import type { Resolution } from "../../protocol/waiter.ts"
import type { Batch, Draft, KeyUse, MetadataChanges, Resolved, Signal } from "../contract.ts"
import {
  answeredIn,
  continuesUnheld,
  eventsOf,
  planAcquire,
  planArchive,
  planCommit,
  planResolution,
  planSignal,
  type JournalPlan,
  type WaiterInState,
} from "../rules/journal.ts"
import { mergedMetadata } from "../rules/metadata.ts"
import { parentOf } from "../rules/prune.ts"
import type { StoredPayload } from "../rules/signals.ts"
import { decode, encode, encodeOrNull } from "../rules/stored-text.ts"
import { IS_LISTED_KIND, isListedKind } from "../rules/waiter-kinds.ts"
import { blankHead, Edit, THREAD } from "./head.ts"
import { setLine } from "./lines.ts"
import { lookupOf } from "./lookup.ts"
import type { Owner } from "./owner.ts"
import { digestsOf } from "./pairs.ts"
import { array, given, raw, sql } from "./sql.ts"
import { putTurnRecords, reindexTurns } from "./turn-index.ts"

const WAITER_COLUMNS = {
  id: "text",
  sequence: "bigint",
  kind: "text",
  durable: "boolean",
  created_at_ms: "float8",
  deadline_at_ms: "float8",
  state: "text",
  resolution: "text",
  body: "text",
} as const

export function draftEdit(draft: Draft, nowMs: number, head = blankHead(draft.header.id, draft.metadata)): Edit {
  const { header, entries, key } = draft
  const edit = new Edit({ ...head, parent: parentOf(header), changed_at_ms: nowMs })
  Object.assign(edit.others, { header: encode(header) }, key && { key: lookupOf(key.key), key_use: encode(key) })
  setEntries(edit, entries)
  return edit
}

/** Takes the thread from its holder, unless that is another live writer in the middle of a turn. */
export function fence({ head }: Edit, owner: Owner): void {
  owner.leases.refuseIfLeased(head, head.lease)
  head.owner = null
}

/** Gives the epoch. */
export function acquire(edit: Edit, owner: Owner): number {
  const { head } = edit
  if (head.owner === owner.id) return head.epoch
  head.owner = owner.id
  save(edit, planAcquire(head, owner.clock.now()))
  return ++head.epoch
}

export function commit(edit: Edit, batch: Batch, nowMs: number): DurableEvent[] {
  const { entries, key, turns = [] } = batch.journal
  putTurnRecords(edit, turns)
  if (entries) setEntries(edit, entries)
  if (key) addKeys(edit, [key])
  return save(edit, planCommit(edit.head, batch, nowMs))
}

/** Undefined unless the waiter is open. */
export function resolve(edit: Edit, waiterId: WaiterId, resolution: Resolution, nowMs: number): Resolved | undefined {
  const plan = planResolution(edit.head, waiterId, resolution, nowMs)
  const [closed] = plan.closed
  return closed && { waiter: closed.waiter, resolution, event: save(edit, plan)[0] }
}

/** For a signal that is no repeat. */
export function addSignal(edit: Edit, signal: Signal, nowMs: number): Resolved | undefined {
  if (signal.key) addKeys(edit, [signal.key])
  return answeredIn(save(edit, planSignal(edit.head, edit.head.archived, signal, nowMs)))
}

/** The thread's listing is left to the caller. */
export function updateMetadata(edit: Edit, changes: MetadataChanges, owner: Owner): Metadata {
  const { head } = edit
  const before = decode<Metadata>(head.metadata)
  const metadata = mergedMetadata(before, changes)
  const [had, has] = [digestsOf(before), digestsOf(metadata)]
  const [added, removed] = [has.filter((pair) => !had.includes(pair)), had.filter((pair) => !has.includes(pair))]
  head.metadata = edit.others.metadata = encode(metadata)
  if (head.owner !== null && head.owner !== owner.id) head.follow_up = true
  reindexTurns(edit, { added, removed })
  edit.delete("waiter_metadata", sql`pair = ANY (${array("text", removed)})`)
  edit.parts.push(sql`INSERT INTO waiter_metadata SELECT thread, id, pair, created_at_ms
    FROM waiters, unnest(${array("text", added)}) AS pair WHERE thread = ${THREAD} AND state = 'open' AND ${raw(IS_LISTED_KIND)}`)
  return metadata
}

export function archive(edit: Edit): void {
  save(edit, planArchive(edit.head))
  edit.head.archived = true
}

function save(edit: Edit, plan: JournalPlan): DurableEvent[] {
  addEvents(edit, plan.events)
  addWaiters(edit, plan.opened)
  closeWaiters(edit, plan.closed)
  if (plan.addedPayload) addPayloads(edit, [plan.addedPayload])
  const removedIds = plan.removedSignalIds?.map(lookupOf)
  if (removedIds?.length) edit.delete("signal_payloads", sql`id = ANY (${array("text", removedIds)})`)
  if (plan.head.line !== edit.head.line) setLine(edit, plan.head.line)
  // The head may be kept, so it must share no object with the caller.
  const waiters: unknown = decode(encode(plan.head.waiters))
  Object.assign(edit.head, plan.head, { waiters, continues: continuesUnheld(plan.head) })
  return eventsOf(plan)
}

export function addEvents(edit: Edit, bodies: readonly DurableEventBody[]): void {
  const rows = bodies.map((body) => ({
    sequence: ++edit.head.last_sequence,
    turn: body.turnId == null ? null : lookupOf(body.turnId),
    body: encode(body),
  }))
  edit.insert("events", { sequence: "bigint", turn: "text", body: "text" }, rows)
}

export function addWaiters(edit: Edit, waiters: readonly WaiterInState[]): void {
  if (waiters.length === 0) return
  const rows = waiters.map(({ waiter, sequence, state, resolution }) => ({
    id: lookupOf(waiter.id),
    sequence,
    kind: waiter.kind,
    durable: waiter.durable,
    created_at_ms: waiter.createdAtMs,
    deadline_at_ms: waiter.deadlineAtMs ?? null,
    state,
    resolution: encodeOrNull(resolution),
    body: encode(waiter),
  }))
  edit.insert("waiters", WAITER_COLUMNS, rows)
  edit.head.waiters = [...edit.head.waiters, ...waiters.filter(({ state }) => state !== "settled")]
  const pairs = digestsOf(decode(edit.head.metadata))
  const indexed = rows
    .filter(({ state, kind }) => state === "open" && isListedKind(kind))
    .flatMap((row) => pairs.map((pair) => ({ ...row, pair })))
  edit.insert("waiter_metadata", { id: "text", pair: "text", created_at_ms: "float8" }, indexed)
}

export function addPayloads(edit: Edit, payloads: readonly StoredPayload[]): void {
  const rows = payloads.map(({ id, payload }) => ({ id: lookupOf(id), payload }))
  edit.insert("signal_payloads", { id: "text", payload: "text" }, rows)
}

/** The first use of a key is the one that counts. */
export function addKeys(edit: Edit, uses: readonly KeyUse[]): void {
  const rows = uses.map((use) => ({ key: lookupOf(use.key), key_use: encode(use) }))
  edit.insert("keys", { key: "text", key_use: "text" }, rows, sql`DO NOTHING`)
}

function setEntries(edit: Edit, entries: Readonly<Record<string, Json>>): void {
  const all = Object.entries(entries).map(([name, value]) => ({
    lookup: lookupOf(name),
    name: encode(name),
    value: encodeOrNull(value),
  }))
  const removed = all.filter(({ value }) => value === null)
  const kept = all.filter(({ value }) => value !== null)
  edit.deleteFor("entries", { lookup: "text" }, removed, sql`lookup = given.lookup`)
  const replace = sql`(thread, lookup) DO UPDATE SET value = excluded.value`
  edit.insert("entries", { lookup: "text", name: "text", value: "text" }, kept, replace)
}

function closeWaiters(edit: Edit, closed: JournalPlan["closed"]): void {
  if (closed.length === 0) return
  const rows = closed.map(({ waiter, state, resolution }) => ({
    id: lookupOf(waiter.id),
    state,
    resolution: encode(resolution),
  }))
  edit.parts.push(sql`
    UPDATE waiters SET state = given.state, resolution = given.resolution
    FROM ${given({ id: "text", state: "text", resolution: "text" }, rows)}
    WHERE waiters.id = given.id AND thread = ${THREAD}`)
  const ids = rows.map(({ id }) => id)
  edit.delete("waiter_metadata", sql`id = ANY (${array("text", ids)})`)
}
