// What a commit, an acquire or a resolution changes in a journal. The plans are pure, and each store saves them its way.
import { eventCursor } from "../../protocol/cursor.ts"
import { Fenced, InvalidCursor, ThreadBusy } from "../../protocol/errors.ts"
import { newCommitId, type ThreadId, type TurnId, type WaiterId } from "../../protocol/ids.ts"
import type { DurableEvent, DurableEventBody } from "../../protocol/thread-event.ts"
import type { Resolution } from "../../protocol/waiter.ts"
import type { Activity, Batch, OpenTurn, StoredWaiter } from "../contract.ts"
import { decode, decodeOrNull, encode, encodeOrNull } from "./stored-text.ts"

/** The columns that a plan may change. Every store has them in the thread's row. */
export interface JournalColumns {
  open_turn: string | null
  queued_turns: string
  last_sequence: number
  last_commit_id: string | null
  follow_up: boolean | number
  changed_at_ms: number
}

export interface JournalHead extends JournalColumns {
  id: ThreadId
  parent: ThreadId | null
  /** Those that are not settled, oldest first. */
  waiters: readonly StoredWaiter[]
}

export interface WaiterInState extends StoredWaiter {
  state: "open" | "resolved" | "settled"
  /** Orders a thread's waiters. It is no greater than the sequence of the thread's last event. */
  sequence: number
}

/** An event as a store keeps it. Those of release 0.1.0 name no commit. */
export type StoredEvent = DurableEventBody & { commitId?: string }

export interface JournalPlan {
  /** As it will be. */
  head: JournalHead
  opened: WaiterInState[]
  /** The stored waiters that become resolved or settled. */
  closed: Omit<WaiterInState, "sequence">[]
  /** They follow the last stored event. */
  events: StoredEvent[]
}

export function planCommit(head: JournalHead, batch: Batch, nowMs: number): JournalPlan {
  const { id = newCommitId(), journal } = batch
  const { openTurn, queuedTurnIds, followUp, cancelWaiters, settleWaiters = [], events = [] } = journal
  const after = { ...head, last_commit_id: id, changed_at_ms: onlyEndsFollowUp(batch) ? head.changed_at_ms : nowMs }
  if (openTurn !== undefined) after.open_turn = encodeOrNull(openTurn)
  if (queuedTurnIds) after.queued_turns = encode(queuedTurnIds)
  if (followUp !== undefined) after.follow_up = followUp
  return plan(after, id, events, ({ waiter, resolution }) => {
    if (cancelWaiters && waiter.turnId !== null) return { state: "settled", resolution: resolution ?? cancelWaiters }
    return resolution && settleWaiters.includes(waiter.id) ? { state: "settled", resolution } : undefined
  })
}

function onlyEndsFollowUp({ revertFrom, records, journal }: Batch): boolean {
  const { followUp, entries = {}, events = [], settleWaiters = [], ...others } = journal
  const additions = records.length + Object.keys(entries).length + events.length + settleWaiters.length
  return (
    followUp === false && additions === 0 && [revertFrom, ...Object.values(others)].every((each) => each === undefined)
  )
}

/** A new epoch withdraws the waiters outside a turn. The code that raised them can no longer act on an answer. */
export function planAcquire(head: JournalHead, nowMs: number): JournalPlan {
  const withdrawn: Resolution = { status: "cancelled", cause: "withdrawn", atMs: nowMs }
  return plan(head, newCommitId(), [], ({ waiter, resolution }) =>
    waiter.turnId === null ? { state: "settled", resolution: resolution ?? withdrawn } : undefined,
  )
}

/** It has no event unless the waiter is open. */
export const planResolution = (head: JournalHead, id: WaiterId, resolution: Resolution, nowMs: number): JournalPlan =>
  plan({ ...head, changed_at_ms: nowMs }, newCommitId(), [], (stored) =>
    stored.waiter.id === id && !stored.resolution ? { state: "resolved", resolution } : undefined,
  )

/** `close` says what becomes of a stored waiter. Each that it resolves makes an event, before `bodies`. */
function plan(
  head: JournalHead,
  commitId: string,
  bodies: readonly DurableEventBody[],
  close: (stored: StoredWaiter) => { state: "resolved" | "settled"; resolution: Resolution } | undefined,
): JournalPlan {
  const waiters: StoredWaiter[] = []
  const { opened, closed, events }: Omit<JournalPlan, "head"> = { opened: [], closed: [], events: [] }
  for (const stored of head.waiters) {
    const { waiter } = stored
    const outcome = close(stored)
    if (outcome?.state !== "settled") waiters.push({ waiter, resolution: outcome?.resolution ?? stored.resolution })
    if (!outcome) continue
    closed.push({ waiter, ...outcome })
    if (stored.resolution) continue
    events.push({ type: "waiter.resolved", turnId: waiter.turnId, waiter, resolution: outcome.resolution, commitId })
  }
  for (const body of bodies) {
    const sequence = head.last_sequence + events.push({ ...body, commitId })
    if (body.type !== "waiter.opened") continue
    opened.push({ waiter: body.waiter, sequence, state: "open", resolution: null })
    waiters.push({ waiter: body.waiter, resolution: null })
  }
  return { head: { ...head, waiters, last_sequence: head.last_sequence + events.length }, opened, closed, events }
}

export const toEvent = (threadId: ThreadId, sequence: number, { commitId, ...body }: StoredEvent): DurableEvent => ({
  ...body,
  threadId,
  cursor: eventCursor(threadId, sequence, commitId),
})

export const eventsOf = ({ head, events }: JournalPlan): DurableEvent[] =>
  events.map((event, at) => toEvent(head.id, head.last_sequence - events.length + at + 1, event))

/**
 * What `due` goes by. True if the thread's turns are due whenever it has no live holder, and false if only when its
 * holder has lapsed. Null if it has no turn to run or to end, or is parked.
 */
export function continuesUnheld({ open_turn, queued_turns, parent, waiters }: JournalHead): boolean | null {
  if (waiters.some(({ waiter, resolution }) => waiter.durable && !resolution)) return null
  if (queued_turns !== "[]") return true
  return open_turn === null ? null : parent !== null || decode<OpenTurn>(open_turn).continues
}

export const activityOf = (
  row: Omit<JournalColumns, "changed_at_ms">,
  holder: Activity["holder"],
  waiters: Activity["waiters"],
): Activity => ({
  holder,
  lastCommitId: row.last_commit_id,
  followUp: Boolean(row.follow_up),
  openTurn: decodeOrNull(row.open_turn),
  queuedTurnIds: decode(row.queued_turns),
  waiters,
  lastSequence: row.last_sequence,
})

export const BLANK_JOURNAL = {
  open_turn: null,
  queued_turns: "[]",
  last_sequence: 0,
  last_commit_id: null,
  follow_up: false,
  changed_at_ms: 0,
} as const satisfies JournalColumns

export const blankActivity = (): Activity => activityOf(BLANK_JOURNAL, "nobody", [])

/** Refuses a batch that was made to follow another commit than the last. */
export function checkFollows(row: Omit<JournalHead, "waiters">, { follows }: Batch): void {
  if (follows !== undefined && follows !== row.last_commit_id) throw new Fenced({ threadId: row.id })
}

export function refuseIfBusy({ id, open_turn, queued_turns }: Omit<JournalHead, "waiters">): void {
  const turnId = decodeOrNull<OpenTurn>(open_turn)?.id ?? decode<TurnId[]>(queued_turns)[0]
  if (turnId !== undefined) throw new ThreadBusy({ threadId: id, turnId })
}

export function checkSequence(threadId: ThreadId, after: number, lastSequence: number): void {
  if (Number.isInteger(after) && after >= 0 && after <= lastSequence) return
  throw new InvalidCursor({ cursor: eventCursor(threadId, after) })
}
