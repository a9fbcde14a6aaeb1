// What the console's page and its server say to each other.
import type { ThreadEvent } from "../../protocol/thread-event.ts"
import type { Page, Thread, Turn } from "../../protocol/thread.ts"
import type { Answer, Waiter } from "../../protocol/waiter.ts"
import type { AnswerResult } from "../../runtime/api.ts"
import type { Chart } from "../diagrams/chart.ts"

export type ConsoleAction = "answer" | "interrupt" | "send"

export interface ListedThread {
  thread: Thread
  /** Where a search found its text. */
  snippet?: string
}

export interface ReadTarget {
  threadId: string
  /** Also shows the commands and tool calls that legacy history drops. */
  recoverToolCalls: boolean
}

export interface Calls {
  allowedActions(params: object): Promise<readonly ConsoleAction[]>
  threads(params: { search: string; archived: boolean; cursor: string | null }): Promise<Page<ListedThread>>
  thread(params: { threadId: string }): Promise<Thread>
  /** The turns before the cursor, newest first. */
  turns(params: ReadTarget & { cursor: string }): Promise<Page<Turn>>
  waiters(params: { threadId?: string; cursor: string | null }): Promise<Page<Waiter>>
  /** From now on the page is sent updates of this thread, and of no other. */
  follow(params: ReadTarget | { threadId: null }): Promise<void>
  answer(params: { waiterId: string; answer: Answer }): Promise<AnswerResult>
  /** Without a thread, starts one. Gives the thread's id. */
  send(params: { threadId: string | null; text: string; key: string }): Promise<string>
  interrupt(params: { threadId: string }): Promise<boolean>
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

export type ThreadUpdate =
  /** The latest turns, newest first. The items of one in progress follow as events. */
  | { type: "turns"; page: Page<Turn> }
  | { type: "event"; event: ThreadEvent }
  /** Null when the thread is not loaded in this runtime. */
  | { type: "actors"; tree: ActorView | null }
  | { type: "chart"; chart: ChartView }
  | { type: "failed"; message: string }

export type ServerMessage =
  | { type: "reply"; id: number; result?: unknown; error?: string }
  | { type: "update"; threadId: string; update: ThreadUpdate }
  /** Some thread's status, name or waiters may have changed. */
  | { type: "changed" }
