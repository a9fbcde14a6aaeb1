// What the console's page and its server say to each other.
import type { Json } from "../../protocol/json.ts"
import type { ThreadEvent } from "../../protocol/thread-event.ts"
import type { Metadata, Page, Thread, Turn } from "../../protocol/thread.ts"
import type { FoundTurn, TurnRecord, TurnState } from "../../protocol/turn-record.ts"
import type { Answer, Resolution, Waiter, WaiterKind } from "../../protocol/waiter.ts"
import type { AnswerResult, PendingInput, Schedule, SearchResult, UsageRow } from "../../runtime/api.ts"
import type { Chart } from "../diagrams/chart.ts"

export const CONSOLE_ACTIONS = ["answer", "interrupt", "retry", "send", "signal"] as const

export type ConsoleAction = (typeof CONSOLE_ACTIONS)[number]

/** The most transitions, and the most stored events, that a thread's timeline holds. */
export const TIMELINE_LENGTH = 200

export interface ShownThread extends Thread {
  /** It tells what the thread's status does not: that an unloaded thread has failed, or that a turn is stranded. */
  lastTurn: TurnRecord | null
}

export type ListedThread = { thread: ShownThread } & Partial<Omit<SearchResult, "thread">>

/** Enough of a thread to tell whose a card is. */
export type ThreadLabel = Pick<Thread, "name" | "preview" | "metadata"> & { id: string }

export interface ListedTurn {
  turn: FoundTurn
  thread: ThreadLabel
  /** Another turn has begun on its thread since, so it cannot be retried. */
  isSuperseded: boolean
}

export interface Answered {
  waiter: Waiter
  resolution: Resolution
}

export interface ShownTurn extends Turn {
  answers: Answered[]
  /** Its log has no end, and no runtime has it. Another program is writing it, or was stopped while it did. */
  isUnended?: boolean
}

export interface ReadTarget {
  threadId: string
  /** Also shows the commands and tool calls that legacy history drops. */
  recoverToolCalls: boolean
}

export interface InboxFilter {
  threadId?: string
  kind?: WaiterKind
  metadata?: Metadata
}

type Paged = { cursor: string | null }
type TurnTarget = { threadId: string; turnId: string }

export interface Calls {
  allowedActions(params: object): Promise<readonly ConsoleAction[]>
  threads(params: Paged & { search: string; archived: boolean }): Promise<Page<ListedThread>>
  thread(params: { threadId: string }): Promise<ShownThread>
  failedSubAgents(params: { threadId: string }): Promise<ShownThread[]>
  /** The turns before the cursor, newest first. */
  turns(params: ReadTarget & { cursor: string }): Promise<Page<ShownTurn>>
  turn(params: TurnTarget): Promise<ShownTurn>
  pending(params: { threadId: string }): Promise<PendingInput[]>
  /** From now on the page is sent updates of this thread, and of no other. */
  follow(params: ReadTarget | { threadId: null }): Promise<void>

  /** Those that a person can answer. */
  waiters(params: Paged & InboxFilter): Promise<Page<{ waiter: Waiter; thread: ThreadLabel }>>
  countWaiters(params: InboxFilter): Promise<number>
  /** Null while it has none, and once its thread is deleted. */
  resolution(params: { waiterId: string }): Promise<Resolution | null>
  /** Without those that were retried. */
  findTurns(params: Paged & { status: TurnState; metadata?: Metadata }): Promise<Page<ListedTurn>>
  /** Null unless it is among the thread's latest. */
  turnRecord(params: TurnTarget): Promise<TurnRecord | null>
  schedules(params: Paged & { metadata?: Metadata }): Promise<Page<Schedule>>
  usage(params: { groupBy: string; sinceMs?: number }): Promise<UsageRow[]>

  answer(params: { waiterId: string; answer: Answer; reason?: string; name?: string }): Promise<AnswerResult>
  /** Without a thread, starts one. Gives the thread's id. */
  send(params: { threadId: string | null; text: string; key: string }): Promise<string>
  /** False if the turn had ended. */
  cancel(params: TurnTarget): Promise<boolean>
  retry(params: TurnTarget): Promise<void>
  signal(params: { threadId: string; topic: string; payload: Exclude<Json, null>; key: string }): Promise<void>
}

export interface ActorView {
  sessionId: string
  machine: string
  /** The ids of the states that it is in, with those around them. */
  states: string[]
  sinceMs: number | null
  children: ActorView[]
}

/** A user's statechart. */
export interface ChartView {
  outline: Chart
  states: string[]
  /** Its state in words. */
  text: string
}

/** One of a thread's actors has changed its state. */
export interface Transition {
  /** It counts on through all threads. */
  number: number
  atMs: number
  machine: string
  event: string
  /** As in `ActorView`. Before an actor's first state there are none. */
  from: string[]
  to: string[]
}

/** A durable event in words. */
export interface StoredEvent {
  sequence: number
  atMs: number | null
  text: string
}

export type ThreadUpdate =
  /** The latest turns, newest first. The items of one in progress follow as events. */
  | { type: "turns"; page: Page<ShownTurn> }
  | { type: "event"; event: ThreadEvent }
  /** Another program has written to the thread's file, so it must be read again. */
  | { type: "outdated" }
  /** Null when the thread is not loaded in this runtime. */
  | { type: "actors"; tree: ActorView | null }
  | { type: "chart"; chart: ChartView }
  /** Each adds to the timeline, or replaces what it has from the first of these on. */
  | { type: "transitions"; transitions: Transition[] }
  | { type: "stored"; events: StoredEvent[] }
  | { type: "failed"; message: string }

export type SendUpdate = (update: ThreadUpdate) => void

export type ServerMessage =
  | { type: "reply"; id: number; result?: unknown; error?: string }
  | { type: "update"; threadId: string; update: ThreadUpdate }
  /** Some thread's status, name or waiters may have changed. */
  | { type: "changed" }
