// What writes do to the journal. Nothing here reads the database: the head has all that is needed.
import type { WaiterId } from "../../protocol/ids.ts"
import type { Json } from "../../protocol/json.ts"
import type { DurableEvent, DurableEventBody } from "../../protocol/thread-event.ts"
import type { Resolution, Waiter } from "../../protocol/waiter.ts"
import type { Draft, JournalChanges, KeyUse, Resolved } from "../contract.ts"
import { continuesUnheld, leasedBy, ofCommit, resolvedEvent, toEvent, withdrawal } from "../rules/journal.ts"
import { parentOf } from "../rules/prune.ts"
import { decode, decodeOrNull, encode, encodeOrNull } from "../rules/stored-text.ts"
import type { WaiterInState } from "../rules/whole-thread.ts"
import { blankHead, Edit, THREAD, type Head, type UnsettledWaiter } from "./head.ts"
import { lookupOf } from "./lookup.ts"
import { liveProcess } from "./owner.ts"
import { array, given, sql } from "./sql.ts"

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

export function draftEdit({ header, metadata, entries, key }: Draft, head = blankHead(header.id, metadata)): Edit {
  const edit = new Edit(head)
  Object.assign(
    edit.others,
    { header: encode(header), parent: parentOf(header) },
    key && { key: lookupOf(key.key), key_use: encode(key) },
  )
  setEntries(edit, entries)
  return edit
}

export function refuseIfLeased({ id, owner, open_turn, holder }: Head, ownerId: string): void {
  const process = open_turn !== null && owner !== ownerId && liveProcess(holder)
  if (process) throw leasedBy(id, process)
}

/** Takes the thread from its holder, unless that is another live writer in the middle of a turn. */
export function fence({ head }: Edit, ownerId: string): void {
  refuseIfLeased(head, ownerId)
  head.owner = null
}

/** Gives the epoch. */
export function take(edit: Edit, ownerId: string): number {
  const { head } = edit
  if (head.owner === ownerId) return head.epoch
  head.owner = ownerId
  const cancelled = settle(edit, [], { inTurn: false, resolution: withdrawal() })
  addEvents(edit, ofCommit(cancelled))
  markUnfinished(head)
  return ++head.epoch
}

export function applyChanges(edit: Edit, changes: JournalChanges): DurableEvent[] {
  const { head } = edit
  const { entries, key, openTurn, queuedTurnIds, cancelWaiters, settleWaiters = [] } = changes
  edit.touch()
  if (entries) setEntries(edit, entries)
  if (key) addKeys(edit, [key])
  if (openTurn !== undefined) head.open_turn = encodeOrNull(openTurn)
  if (queuedTurnIds) head.queued_turns = encode(queuedTurnIds)
  const cancelled = settle(edit, settleWaiters, cancelWaiters && { inTurn: true, resolution: cancelWaiters })
  const bodies = [...cancelled, ...(changes.events ?? [])]
  const opened = bodies.flatMap((body, at): WaiterInState[] =>
    body.type === "waiter.opened"
      ? [{ waiter: body.waiter, sequence: head.last_sequence + at + 1, state: "open", resolution: null }]
      : [],
  )
  addWaiters(edit, opened)
  markUnfinished(head)
  return addEvents(edit, ofCommit(bodies))
}

/** Undefined unless the waiter is open. */
export function resolve(edit: Edit, waiterId: WaiterId, resolution: Resolution): Resolved | undefined {
  const { head } = edit
  const id = lookupOf(waiterId)
  const open = head.waiters.find((each) => each.id === id && each.resolution === null)
  if (!open) return undefined
  const resolved = { ...open, resolution: encode(resolution) }
  head.waiters = head.waiters.map((each) => (each === open ? resolved : each))
  edit.touch()
  updateWaiters(edit, "resolved", [resolved])
  markUnfinished(head)
  const waiter = decode<Waiter>(open.body)
  const [event] = addEvents(edit, ofCommit([resolvedEvent(waiter, resolution)]))
  return { waiter, resolution, event }
}

export function addEvents(edit: Edit, bodies: readonly DurableEventBody[]): DurableEvent[] {
  const { head } = edit
  const first = head.last_sequence + 1
  head.last_sequence += bodies.length
  const rows = bodies.map((body, at) => ({
    sequence: first + at,
    turn: body.turnId == null ? null : lookupOf(body.turnId),
    body: encode(body),
  }))
  edit.insert("events", { sequence: "bigint", turn: "text", body: "text" }, rows)
  return bodies.map((body, at) => toEvent(head.id, first + at, body))
}

export function addWaiters(edit: Edit, waiters: readonly WaiterInState[]): void {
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
  edit.head.waiters = [...edit.head.waiters, ...rows.filter(({ state }) => state !== "settled")]
}

/** The first use of a key is the one that counts. */
export function addKeys(edit: Edit, uses: readonly KeyUse[]): void {
  const rows = uses.map((use) => ({ key: lookupOf(use.key), key_use: encode(use) }))
  edit.insert("keys", { key: "text", key_use: "text" }, rows, sql`DO NOTHING`)
}

export function markUnfinished(head: Head): void {
  const isParked = head.waiters.some(({ durable, resolution }) => durable && resolution === null)
  head.continues = isParked ? null : continuesUnheld(decodeOrNull(head.open_turn), decode(head.queued_turns))
}

function setEntries(edit: Edit, entries: Readonly<Record<string, Json>>): void {
  const all = Object.entries(entries).map(([name, value]) => ({
    lookup: lookupOf(name),
    name: encode(name),
    value: encodeOrNull(value),
  }))
  const removed = all.filter(({ value }) => value === null).map(({ lookup }) => lookup)
  const kept = all.filter(({ value }) => value !== null)
  if (removed.length > 0) edit.delete("entries", sql`lookup = ANY (${array("text", removed)})`)
  const replace = sql`(thread, lookup) DO UPDATE SET value = excluded.value`
  edit.insert("entries", { lookup: "text", name: "text", value: "text" }, kept, replace)
}

/** Settles those of `ids` that are resolved, and cancels all inside, or outside, a turn. Gives the events to be made. */
function settle(
  edit: Edit,
  ids: readonly WaiterId[],
  cancel?: { inTurn: boolean; resolution: Resolution },
): DurableEventBody[] {
  const named = new Set(ids.map(lookupOf))
  const events: DurableEventBody[] = []
  const settled: UnsettledWaiter[] = []
  edit.head.waiters = edit.head.waiters.filter((row) => {
    const waiter = cancel && decode<Waiter>(row.body)
    if (cancel && waiter && (waiter.turnId !== null) === cancel.inTurn) {
      if (row.resolution === null) events.push(resolvedEvent(waiter, cancel.resolution))
      settled.push({ ...row, resolution: row.resolution ?? encode(cancel.resolution) })
    } else if (row.resolution !== null && named.has(row.id)) settled.push(row)
    else return true
    return false
  })
  if (settled.length > 0) updateWaiters(edit, "settled", settled)
  return events
}

function updateWaiters(edit: Edit, state: WaiterInState["state"], rows: readonly UnsettledWaiter[]): void {
  edit.parts.push(sql`
    UPDATE waiters SET state = ${state}, resolution = given.resolution
    FROM ${given({ id: "text", resolution: "text" }, rows)} WHERE waiters.id = given.id AND thread = ${THREAD}`)
}
