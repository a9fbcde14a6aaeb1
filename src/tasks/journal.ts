// The entries that the runtime keeps in a thread's journal. Those under `turn/` go when the turn ends.
import type { TurnId, WaiterId } from "../protocol/ids.ts"
import type { Json, JsonObject } from "../protocol/json.ts"
import type { Message, TraceContext, TurnSubmission } from "../protocol/op.ts"
import type { TurnCounters, TurnPlan } from "../protocol/open-turn.ts"
import type { StepSettings, ThreadSettings } from "../protocol/settings.ts"
import type { TokenUsage } from "../protocol/thread.ts"
import type { TurnItem } from "../protocol/turn-item.ts"
import type { ToolCall } from "../tools/handler.ts"
import type { PatchRecord } from "../tools/patch/recover.ts"
import type { Write } from "./writes.ts"

export type Entries = ReadonlyMap<string, Json>

export const entriesOf = (stored: { entries: Record<string, Json> }): Entries => new Map(Object.entries(stored.entries))

export interface Entry<Value> {
  get(entries: Entries): Value | undefined
  /** Null removes it. */
  set(value: Value | null): Write
}

interface EntryFamily<Value> {
  (id: string | number): Entry<Value>
  all(entries: Entries): Value[]
}

const entry = <Value>(name: string): Entry<Value> => ({
  get: (entries) => entries.get(name) as Value | undefined,
  set: (value) => ({ entries: { [name]: value as Json } }),
})

function family<Value>(prefix: string): EntryFamily<Value> {
  const all = (entries: Entries): Value[] =>
    [...entries].flatMap(([name, value]) => (name.startsWith(prefix) ? [value as Value] : []))
  return Object.assign((id: string | number) => entry<Value>(`${prefix}${id}`), { all })
}

// Of the thread

/** Settings that the log does not hold yet: those of a draft, and what a fork changes. */
export const unloggedSettings = entry<Partial<ThreadSettings>>("settings")
export const parentTurn = entry<TurnId>("parentTurn")
export const queuedTurns = family<TurnSubmission>("queued/")
export const subAgents = family<{ id: string; path: string }>("agent/")
export const spawnCount = entry<number>("spawned")
/** By tool and scope: what was accepted for the session. */
export const standingApprovals = family<true>("approved/")
export const threadGrants = family<JsonObject>("grant/")

// Of the open turn

export interface OpenTurnEntry extends TurnPlan {
  startedAtMs: number
  continues: boolean
  attempts: number
  wasSuspended?: boolean
  /** The parent of the span that continues the turn. */
  trace?: TraceContext
}

interface Tally extends TurnCounters {
  usage: TokenUsage
  /** Whether the model's last response called no tool, and no input has come since. */
  answered: boolean
}

export interface PendingCall {
  call: ToolCall
  /** Counts the turn's calls from 0. */
  order: number
  /** It has a waiter while it is `approving` or `asking`. */
  stage: "requested" | "approving" | "asking" | "started"
  /** Which of the runtime's tools it needs. */
  tool: string | null
  exclusive: boolean
  waiterId?: WaiterId
  /** The digest of the call's effect when its approval was asked for. Calls that 0.1.0 stored have none. */
  effect?: string
  repeatable?: boolean
  /** Set before a patch touches the disk. */
  patch?: PatchRecord
}

/** An item that has started and must be completed. */
interface OpenItem {
  item: TurnItem
  startedAtMs: number
}

export const openTurn = entry<OpenTurnEntry>("turn/plan")
export const stepSettings = entry<Partial<StepSettings>>("turn/step")
export const tally = entry<Tally>("turn/tally")
export const lastMessage = entry<TurnItem>("turn/message")
export const pendingCalls = family<PendingCall>("turn/call/")
export const openItems = family<OpenItem>("turn/item/")
export const steeringInput = family<Message>("turn/input/")
export const turnGrants = family<JsonObject>("turn/grant/")
/** What tools and tasks note for themselves. */
export const memory = family<Json>("turn/memory/")

export const NO_USAGE: TokenUsage = {
  totalTokens: 0,
  inputTokens: 0,
  cachedInputTokens: 0,
  cacheWriteInputTokens: 0,
  outputTokens: 0,
  reasoningOutputTokens: 0,
}

export const tallyOf = (entries: Entries): Tally =>
  tally.get(entries) ?? { steps: 0, toolCalls: 0, usage: NO_USAGE, answered: false }

export const callsOf = (entries: Entries): PendingCall[] => pendingCalls.all(entries).sort((a, b) => a.order - b.order)

/** Submission ids sort by time. */
export const inOrder = <S extends { id: string }>(submissions: S[]): S[] =>
  submissions.sort((a, b) => (a.id < b.id ? -1 : 1))

export const withoutTurnEntries = (entries: Entries): Write => ({
  entries: Object.fromEntries(
    [...entries.keys()].filter((name) => name.startsWith("turn/")).map((name) => [name, null]),
  ),
})

export const hasUnfinishedWork = (entries: Entries): boolean =>
  openTurn.get(entries) !== undefined || queuedTurns.all(entries).length > 0 || subAgents.all(entries).length > 0
