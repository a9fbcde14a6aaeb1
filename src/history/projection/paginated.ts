// The reducer of paginated logs. Every record names its turn, so order decides little: the first ending wins, a
// repeated item is replaced where it stands, and nothing is ever removed.
import type { EventOf } from "../../protocol/event-msg.ts"
import type { TurnId } from "../../protocol/ids.ts"
import type { RolloutItem } from "../../protocol/rollout.ts"
import type { ThreadItem } from "../../protocol/thread-item.ts"
import { toTurnError } from "../codec/core-error.ts"
import { toThreadItem } from "./items.ts"
import { newTurn, putItem, putTurn, unchanged } from "./row-changes.ts"
import type { Step, TurnRow } from "./rows.ts"

export interface PaginatedState {
  turnCount: number
  nextPosition: number
  /** The row that was put last, which most records name again. */
  latest: TurnRow | null
  /** Of all the turns. A state that release 0.1.0 began has none. */
  greatestId?: string
}

type Lifecycle = EventOf<"task_started" | "task_complete" | "turn_aborted">

export const PAGINATED_START: PaginatedState = { turnCount: 0, nextPosition: 0, latest: null, greatestId: "" }

export function stepPaginated(state: PaginatedState, record: RolloutItem): Step<PaginatedState> {
  if (record.type !== "event_msg") return unchanged(state)
  const event = record.payload
  switch (event.type) {
    case "task_started":
    case "task_complete":
    case "turn_aborted":
      if (event.turn_id == null) return unchanged(state)
      return withTurn(state, event.turn_id, (turn) => advance(state, turn, event))
    case "item_completed":
      return withTurn(state, event.turn_id, (turn) => addItem(state, turn, toThreadItem(event.item)))
    default:
      return unchanged(state)
  }
}

function withTurn(state: PaginatedState, turnId: TurnId, go: (turn: TurnRow) => Step<PaginatedState>) {
  if (state.latest?.id === turnId) return go(state.latest)
  const answer = (turn: TurnRow | undefined) => go(turn ?? newTurn(turnId, state.turnCount, null))
  // Ids usually grow with time, so a new turn needs no question, which on a server is a round trip.
  if (state.greatestId !== undefined && turnId > state.greatestId) return answer(undefined)
  return { ask: "turn" as const, turnId, answer }
}

const after = (state: PaginatedState, latest: TurnRow): PaginatedState => ({
  turnCount: Math.max(state.turnCount, latest.key + 1),
  nextPosition: state.nextPosition + 1,
  latest,
  greatestId: state.greatestId !== undefined && latest.id > state.greatestId ? latest.id : state.greatestId,
})

function advance(state: PaginatedState, before: TurnRow, event: Lifecycle): Step<PaginatedState> {
  if (before.status !== "inProgress") return unchanged(state)
  const listed = { ...before, position: before.position ?? state.nextPosition, startedAt: event.started_at ?? null }
  const turn = event.type === "task_started" ? listed : ended(listed, event)
  return { state: after(state, turn), changes: [putTurn(turn)] }
}

function ended(turn: TurnRow, event: EventOf<"task_complete" | "turn_aborted">): TurnRow {
  const error = event.type === "task_complete" && event.error ? toTurnError(event.error) : null
  return {
    ...turn,
    status: event.type === "turn_aborted" ? "interrupted" : error ? "failed" : "completed",
    error,
    completedAt: event.completed_at ?? null,
    durationMs: event.duration_ms ?? null,
    agentItemKey: turn.agentItemKey ?? turn.fallbackItemKey,
  }
}

function addItem(state: PaginatedState, before: TurnRow, item: ThreadItem): Step<PaginatedState> {
  const key = item.id
  const put = (turn: TurnRow): Step<PaginatedState> => ({
    state: after(state, turn),
    // The latest turn is stored already.
    changes: [
      ...(turn === state.latest ? [] : [putTurn(turn)]),
      putItem(turn, item, { key, section: 0, position: state.nextPosition }),
    ],
  })
  const slot = summarySlot(before, item)
  if (!slot) return put(before)
  if (slot === "userItemKey") {
    return put({ ...before, userItemKey: key, earlyItemKeys: [before.agentItemKey, before.fallbackItemKey] })
  }
  const summarized = { ...before, [slot]: key }
  if (before[slot] === null) return put(summarized)
  // A message that comes a second time keeps its place, and so does not become the last.
  return { ask: "itemExists", turnKey: before.key, key, answer: (exists) => put(exists ? before : summarized) }
}

/** A turn's summary is settled when it ends. */
function summarySlot(turn: TurnRow, item: ThreadItem): "userItemKey" | "agentItemKey" | "fallbackItemKey" | null {
  if (turn.status !== "inProgress") return null
  if (item.type === "userMessage") return turn.userItemKey === null ? "userItemKey" : null
  if (item.type !== "agentMessage" || item.phase === "commentary") return null
  return item.phase === "final_answer" ? "agentItemKey" : "fallbackItemKey"
}
