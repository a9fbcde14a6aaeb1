// The public face of the runtime: plain promises and async iterables.
import type { StandardSchemaV1 } from "@standard-schema/spec"
import type { InspectionEvent, Observer } from "xstate"
import type { Model } from "../models/model.ts"
import type { SessionId, ThreadId, TurnId } from "../protocol/ids.ts"
import type { Json, JsonObject } from "../protocol/json.ts"
import type { IfBusy, Op, Receipt, TraceContext } from "../protocol/op.ts"
import type { ResponseItem } from "../protocol/response-item.ts"
import type { ThreadSettings } from "../protocol/settings.ts"
import type { ThreadEvent } from "../protocol/thread-event.ts"
import type { Input, UserInput } from "../protocol/thread-item.ts"
import type {
  AgentStatus,
  ChartState,
  HistoryMode,
  ItemsView,
  Metadata,
  Page,
  SortDirection,
  Thread,
  ThreadUsage,
  TokenUsage,
  Turn,
  TwoWayPage,
} from "../protocol/thread.ts"
import type { ReviewOutput, ReviewTarget } from "../protocol/turn-item.ts"
import type { FoundTurn, TurnState } from "../protocol/turn-record.ts"
import type { TurnResult } from "../protocol/turn-result.ts"
import type { Answer, Resolution, Waiter, WaiterKind } from "../protocol/waiter.ts"
import type { Store, TurnItemEntry } from "../store/contract.ts"
import type { Hooks } from "../tasks/hooks.ts"
import type { Task } from "../tasks/task.ts"
import type { InputArguments, InputOf, OutputOf, Workflow } from "../tasks/workflow/workflow.ts"
import type { Logger } from "../telemetry/log.ts"
import type { RunningCommand } from "../tools/exec/background-commands.ts"
import type { Tool } from "../tools/handler.ts"
import type { Sandbox } from "../tools/sandbox/sandbox.ts"
import type { Agent } from "./agents.ts"

export type Tasks = Record<string, Task | Workflow>

/** Says whether a turn of the model's that a crash or a close has cut off is to go on. */
export type RecoveryFunction = (turn: {
  threadId: ThreadId
  turnId: TurnId
  metadata: Metadata
}) => "continue" | "interrupt" | Promise<"continue" | "interrupt">

export interface Fairness {
  /** A metadata key. Its values take turns, and the threads without it count as one more value. */
  by: string
  /** Tasks of one value that run at once. Default: only the runtime's `maxRunning` limits them. */
  maxRunning?: number
}

export interface RuntimeOptions<Named extends Tasks = Tasks> {
  store: Store
  /** Leave it out to only read, answer and run workflows. */
  model?: Model
  /** Further models, which a thread picks by name. Any other name is passed to `model`. */
  models?: Record<string, Model>
  tools?: Record<string, Tool | Workflow>
  tasks?: Named
  /** Sets of settings that a thread picks by name, with its `agent` setting. */
  agents?: Record<string, Agent>
  /** Policies for every thread. They run in this order. */
  hooks?: readonly Hooks[]
  /** Shares the tasks that run at once among tenants, within this process. */
  fairness?: Fairness
  /** The settings of new threads, where `start` gives none. */
  defaults?: Partial<ThreadSettings>
  /**
   * Variables for every command, the model's and `thread.shell()`'s. Of the host's own environment, commands get only a
   * short allow-list. `execCommandTool({ env })` replaces both. Default: none.
   */
  commandEnv?: Record<string, string | undefined>
  /** Enforces each thread's `sandbox` setting, so that commands and patches need no approval. Default: none. */
  sandbox?: Sandbox
  /** Folders, besides a thread's own, from which a message may attach local files. Default: none. */
  attachmentRoots?: readonly string[]
  /** Lets an op that is given to `submit` run a shell command, inject items or change any setting. Default false. */
  trustedOps?: boolean
  /** The provider shown for a stored thread that names none. Default: that of `model`, else `"openai"`. */
  fallbackProvider?: string
  /** What becomes of a turn that begins in this runtime, if a crash or a close cuts it off. Default `"continue"`. A workflow always continues. */
  recovery?: "interrupt" | "continue" | RecoveryFunction
  /** How many crashes in a row, with no progress between them, one turn is continued after. Default 3. */
  maxRecoveries?: number
  /** Model requests in one turn. Default 200. */
  maxSteps?: number
  /** Past this many threads, the least recently used that is at rest is unloaded. Default 10,000. */
  maxLoaded?: number
  /** Tasks that run at once. Further turns are accepted, and run in order of arrival, or by `fairness`. Default 1,000. */
  maxRunning?: number
  /** How long a cancelled task may take to stop before it is abandoned. Default 1,000. */
  graceMs?: number
  /** An idle or parked thread is unloaded after this long. Default 60,000; may be `Infinity`. */
  idleMs?: number
  /** How often the store is checked for what other processes did. Default 200. */
  pollMs?: number
  /** The most JSON that `read` returns as turns. Default 256 MiB. */
  maxReadBytes?: number
  inspect?: Observer<InspectionEvent> | ((event: InspectionEvent) => void)
  /** Gets a line for each turn, waiter, retry and background failure. Default: nothing is logged. */
  logger?: Logger
  /** Told of failures in the background, which no caller is waiting for. */
  onError?: (error: unknown, threadId: ThreadId | null) => void
}

export interface Runtime<Named extends Tasks = Tasks> extends AsyncDisposable {
  start(options?: StartOptions): Promise<ThreadHandle<Named>>
  /** Gives the same handle until the thread is closed. */
  resume(threadId: string): Promise<ThreadHandle<Named>>
  fork(threadId: string, options?: ForkOptions): Promise<ThreadHandle<Named>>
  /** A handle on any turn, whichever process runs it. It loads no thread. */
  turn<Output = unknown>(
    threadId: string,
    turnId: string,
    options?: Pick<SendOptions<Output>, "output">,
  ): TurnHandle<Output>

  read(threadId: string, options?: ReadOptions): Promise<Thread>
  /** The turns of a full read, oldest first, a page at a time and without a limit on size. */
  history(threadId: string, options?: HistoryOptions & { format?: "object" }): AsyncIterable<Turn[]>
  /** The same pages, each turn as JSON text. For passing a history on, it is several times faster. */
  history(threadId: string, options: HistoryOptions & { format: "json" }): AsyncIterable<string[]>
  turns(threadId: string, options?: TurnsOptions): Promise<TwoWayPage<Turn>>
  items(threadId: string, options?: ItemsOptions): Promise<TwoWayPage<TurnItemEntry>>
  list(options?: ListOptions): Promise<TwoWayPage<Thread>>
  search(text: string, options?: ListOptions): Promise<TwoWayPage<SearchResult>>
  /**
   * Turns of all threads, the latest change first. It finds those that a runtime has run on this store.
   *
   * @example
   * const { data } = await runtime.findTurns({ status: "failed", metadata: { tenant: "acme" }, sinceMs: outageBeganAtMs })
   */
  findTurns(options?: FindTurnsOptions): Promise<Page<FoundTurn>>
  /** What those turns have used, the largest group first. Each token counts once, in the turn that spent it. */
  usage(options?: UsageOptions): Promise<UsageRow[]>
  /** The steering messages that a thread's turn has yet to read, and then its queued turns, in order. */
  pending(threadId: string): Promise<PendingInput[]>
  /** The ids of the threads that are loaded in this runtime. */
  loaded(): Promise<ThreadId[]>

  /** Replays a thread's durable events, then follows it. It loads no thread and keeps none loaded. */
  events(threadId: string, options?: EventsOptions): AsyncIterableIterator<ThreadEvent>
  /** What happens from now on to any thread in this runtime. */
  events(options?: WaitOptions): AsyncIterableIterator<ThreadEvent>
  /** A thread's events as Server-Sent Events, from the request's `Last-Event-ID` on. */
  sse(threadId: string, request?: SseRequest): Promise<Response>

  waiters(options?: WaitersOptions): Promise<Page<Waiter>>
  countWaiters(filter?: WaitersFilter): Promise<number>
  answer(waiterId: string, answer: Answer, options?: AnswerOptions): Promise<AnswerResult>
  /** Stores a payload, `{}` by default, for a workflow's `receive` of this topic. It works from any process. */
  signal(
    threadId: string,
    topic: string,
    payload?: Exclude<Json, null> | object,
    options?: SignalOptions,
  ): Promise<void>

  /** The state and context of a turn's statechart, or those that it ended with. It works from any process, and loads no thread. */
  chart<Context = JsonObject>(threadId: string, turnId: string, options?: ChartOptions): Promise<Chart<Context>>

  /**
   * Stores a schedule, or replaces the one with this id. An unchanged one keeps its next time, so it is safe to set at
   * every start. Each due time fires once, however many processes are open.
   *
   * @example
   * await runtime.schedule("digest", { cron: "0 9 * * 1-5", timeZone: "Europe/Paris", threadId, send: "Write the digest." })
   */
  schedule(id: string, options: ScheduleOptions): Promise<Schedule>
  schedules(options?: SchedulesOptions): Promise<Page<Schedule>>
  /** False if there was none. A turn that it has opened goes on. */
  unschedule(id: string): Promise<boolean>

  rename(threadId: string, name: string | null): Promise<void>
  /** Changes the thread and all its sub-agents. It works from any process. */
  update(threadId: string, changes: UpdateOptions): Promise<void>
  archive(threadId: string): Promise<void>
  unarchive(threadId: string): Promise<void>
  /** Deletes the thread and all its sub-agents. */
  delete(threadId: string): Promise<void>

  /**
   * Copies the store as it is at one moment, while turns go on. `destination` must not exist. It becomes a file for
   * `sqliteStore`, or from a rollout store a home. A PostgreSQL store fails with `StoreUnsupported`: use `pg_dump`.
   */
  backup(destination: string): Promise<void>
  /**
   * Deletes the threads, drafts too, that nothing has changed for a while. One with an open or queued turn, an open
   * waiter or a schedule stays. A thread and its sub-agents go only if all of them may.
   */
  prune(options: PruneOptions): Promise<PruneResult>

  /** A further call can shorten the time that running turns have. */
  close(options?: CloseOptions): Promise<void>
}

export interface SearchResult {
  thread: Thread
  snippet: string
  /** Of the first message, command or file change that matches. Absent if only the thread's name does. */
  turnId?: TurnId
  itemId?: string
}

export interface TurnFilter {
  /** `"regular"` for messages. */
  task?: string
  metadata?: Metadata
  /** Only turns that got their status at this time or later. */
  sinceMs?: number
}

export interface FindTurnsOptions extends TurnFilter, PageOptions {
  status?: TurnState | readonly TurnState[]
  threadId?: string
}

export interface UsageOptions extends TurnFilter {
  /** A metadata key, or `"model"`. Default: one row for all. */
  groupBy?: string
}

export interface UsageRow {
  /** Null for the turns that have no such key, or whose model is not known. */
  group: string | null
  usage: TokenUsage
  turns: number
}

/** `turnId` is the turn that a steering message has joined, or that the others will be. `key` is the caller's. */
export type PendingInput = { id: string; turnId: TurnId; key?: string } & (
  { type: "steering" | "queued"; input: UserInput[] } | { type: "task"; task: string; input: Json }
)

export interface UpdateOptions {
  /** Merged into the thread's own. Null removes a key. */
  metadata: Readonly<Record<string, string | null>>
}

export interface PruneOptions {
  /** How long a thread must have been unchanged. */
  olderThanMs: number
  /** Only threads that have all of this. Sub-agents follow their parent, here and with `archived`. */
  metadata?: Metadata
  /** Only the archived threads, or with false only the others. Default: both. */
  archived?: boolean
  /** Deletes nothing, and tells what would go. */
  dryRun?: boolean
  /** In a home, also deletes the threads that only Codex has written. Default: false. */
  includeCodex?: boolean
  /** Stops the pruning, which then rejects. What has been deleted stays so, and `onDeleted` has been told of it. */
  signal?: AbortSignal
  /** Called for each thread once it is deleted, also if the pruning later stops or fails. Not called in a dry run. */
  onDeleted?: (threadId: ThreadId) => void
}

export interface PruneResult {
  threadIds: ThreadId[]
}

export interface CloseOptions {
  /** How long running turns get to end or park before they are stopped. Parked turns stay parked. Default 3,000. */
  drainMs?: number
}

export interface KeyOptions {
  /** Makes the call safe to repeat: the same key gives the first result, and with other input a `KeyConflict`. */
  key?: string
}

/** Of a `Request`, or of a request to a `node:http` server. */
export type RequestHeaders = Pick<Headers, "get"> | Record<string, string | string[] | undefined>

export interface SubmitOptions extends KeyOptions {
  /** The parent of the turn's span. Default, and in place of a malformed one: the caller's active span. */
  trace?: TraceContext | RequestHeaders | null
}

export interface MessageOptions extends SubmitOptions {
  /** Changes the thread's settings as `configure` does, but only if the message is accepted. */
  settings?: Partial<ThreadSettings>
  /** Further folders from which this message may attach local files. */
  attachmentRoots?: readonly string[]
}

export interface WaitOptions {
  /** Ends the wait, not the work. */
  signal?: AbortSignal
}

export interface StartOptions extends Partial<ThreadSettings>, KeyOptions {
  metadata?: Metadata
  /** Default `"paginated"`. */
  historyMode?: HistoryMode
  /** Nothing of the thread is stored, and it ends with the runtime. */
  ephemeral?: boolean
  /** Who started it, as a rollout's header spells it. Default `"mcp"`, which reads as `"appServer"`. */
  source?: "mcp" | "cli" | "vscode" | "exec" | { custom: string }
  threadSource?: string
}

export interface ForkOptions extends Partial<ThreadSettings>, KeyOptions {
  /** The last turn that the fork keeps. Default: all. */
  lastTurnId?: string
  /** Merged into that of the source. */
  metadata?: Metadata
  threadSource?: string
}

export interface HistoryOptions {
  /** Also shows the commands and tool calls that legacy history drops. */
  recoverToolCalls?: boolean
}

export interface ReadOptions extends HistoryOptions {
  includeTurns?: boolean
}

export interface PageOptions {
  cursor?: string | null
  /** Default 25. It is kept between 1 and 100. */
  limit?: number | null
  sortDirection?: SortDirection | null
}

export interface TurnsOptions extends PageOptions {
  /** Default `"summary"`. */
  itemsView?: ItemsView | null
}

export interface ItemsOptions extends PageOptions {
  turnId?: string | null
}

export interface ListOptions extends PageOptions {
  /** Default `"createdAt"`. */
  sortKey?: "createdAt" | "updatedAt" | "recencyAt"
  /** Lists the archived threads in place of the others. */
  archived?: boolean
  metadata?: Metadata
  cwds?: readonly string[]
  modelProviders?: readonly string[]
  sourceKinds?: readonly string[]
  parentThreadId?: string
  /** False leaves sub-agents out. */
  subAgents?: boolean
  /** Part of the name or the preview. */
  title?: string
  /** The beginning of the thread's id. */
  idPrefix?: string
}

export interface EventsOptions extends WaitOptions {
  /** The cursor of the last event seen, or `"now"` to replay nothing. Default: the thread's start. */
  after?: string | null
}

/** A `Request`, or the request of a `node:http` server. */
export interface SseRequest extends WaitOptions {
  headers?: RequestHeaders
}

export interface WaitersOptions extends WaitersFilter, Omit<PageOptions, "sortDirection"> {}

export interface WaitersFilter {
  threadId?: string
  kind?: WaiterKind
  metadata?: Metadata
}

export interface AnswerOptions {
  by?: string
  reason?: string
  /** The waiter's thread must have all of these, or else the waiter is not found. */
  metadata?: Metadata
}

export interface SignalOptions extends KeyOptions {
  /** The only run that may receive it. Once that has ended, the signal is refused with `TurnNotFound`. */
  turnId?: string
}

/** One of `atMs`, `everyMs` and `cron`; one of `threadId` and `start`; and one of `send` and `run`. */
export interface ScheduleOptions {
  /** Once. A time that has passed fires now. */
  atMs?: number
  /** The first time is this long after it is set. */
  everyMs?: number
  /** Five fields, or six with the seconds first. */
  cron?: string
  /** Of `cron`. Default `"UTC"`. */
  timeZone?: string
  threadId?: string
  /** Each firing gets a new thread, with these options. */
  start?: Omit<StartOptions, "key" | "ephemeral">
  send?: Input
  run?: { task: string; input?: Json }
}

/** `atMs` is the time that was due. It is `skipped` if the last firing's turn was still open. */
export type Firing = { atMs: number } & (
  { status: "fired"; threadId: ThreadId; turnId: TurnId } | { status: "skipped" } | { status: "failed"; error: string }
)

export interface Schedule extends ScheduleOptions {
  id: string
  /** Null once it is spent. */
  nextAtMs: number | null
  last: Firing | null
}

export interface SchedulesOptions extends Omit<PageOptions, "sortDirection"> {
  /** Of its thread, or of its `start`. */
  metadata?: Metadata
}

export interface ChartOptions {
  includeDefinition?: boolean
}

export interface Chart<Context = JsonObject> extends ChartState<Context> {
  /** On request, while the turn is open: the machine's config, with names in place of code and without its data. */
  definition?: JsonObject
}

export interface AnswerResult {
  status: "applied" | "alreadyAnswered" | "cancelled"
  /** The resolution that counts, whoever gave it. */
  resolution: Resolution
}

export interface SendOptions<Output = unknown> extends MessageOptions {
  /** Default `"steer"`, or `"queue"` when `output` is given. */
  ifBusy?: IfBusy
  /** A Standard Schema or a JSON Schema for the final message, which then comes back as `output`. */
  output?: StandardSchemaV1<unknown, Output> | JsonObject
}

export interface TaskOptions extends SubmitOptions {
  ifBusy?: Exclude<IfBusy, "steer">
}

export interface ConfigureOptions {
  /** Agent, model, effort, summary and approval policy also change in the running turn, from its next step on. */
  currentTurn?: boolean
  /** Changes those five in this turn alone, and leaves the thread's settings as they are. It fails unless the turn is running. */
  turnId?: string
  /** Ends what was accepted or granted for the session, as closing the thread does. */
  revokeApprovals?: boolean
}

export interface CancelOptions {
  /** A turn that has begun goes on, and the result is then false. */
  onlyIfQueued?: boolean
}

export interface ThreadState {
  sessionId: SessionId
  /** With those of its agent applied, but for instructions that a function makes. */
  settings: ThreadSettings
  agentStatus: AgentStatus
  usage: ThreadUsage | null
  /** The turn in which `usage` was last counted. */
  usageTurnId: TurnId | null
  /** The commands that have outlasted their calls, and still run. */
  commands: RunningCommand[]
  /** Of the last durable event: `events` can go on from here. */
  cursor: string
}

/** A handle outlives unloading: its thread is loaded again when needed. `close` ends it. */
export interface ThreadHandle<Named extends Tasks = Tasks> {
  readonly id: ThreadId
  /** Resolves once the input is on disk. */
  send<Output = unknown>(input: Input, options?: SendOptions<Output>): Promise<TurnHandle<Output>>
  /** Adds input to the running turn, and fails if there is none. */
  steer(input: Input, options?: MessageOptions & { expectedTurnId?: string }): Promise<TurnHandle>
  /**
   * Adds messages, calls, outputs and reasoning to the model's context, and nothing to the history. It opens no turn.
   * A running turn reads them as it does steering input.
   */
  inject(items: readonly ResponseItem[], options?: KeyOptions): Promise<void>
  /** Replaces the input of a queued message. Once its turn has begun, this rejects with `TurnNotFound`. */
  editQueued(turnId: string, input: Input, options?: Pick<MessageOptions, "attachmentRoots">): Promise<void>
  /** `turnIds` must name each queued message once. Queued tasks keep their places. */
  reorderQueue(turnIds: readonly string[]): Promise<void>
  /** These two replace a running turn, unless `ifBusy` says otherwise. */
  compact(options?: TaskOptions): Promise<TurnHandle>
  review(target: ReviewTarget, options?: TaskOptions): Promise<TurnHandle<ReviewOutput>>
  /** Runs without approval. Like `run`, it waits for a running turn, unless `ifBusy` says otherwise. */
  shell(command: string, options?: TaskOptions): Promise<TurnHandle>
  /** One of the runtime's `tasks`, and never a built-in one. */
  run<Name extends (keyof Named & string) | (string & {})>(
    task: Name,
    ...rest: InputArguments<InputOf<Named[Name]>, [options?: TaskOptions]>
  ): Promise<TurnHandle<OutputOf<Named[Name]>>>
  /**
   * Resolves once the turn's end is stored, which is after a workflow has compensated; false if there was no turn.
   * The id of a workflow's first run also names those that `continueAsNew` has made of it.
   */
  interrupt(options?: { expectedTurnId?: string }): Promise<boolean>
  /**
   * Opens a turn that goes on where the thread's last one failed or was interrupted. No message is sent twice, and
   * finished calls and steps are kept. It rejects with `RetryRefused` where that is not safe.
   */
  retry<Output = unknown>(turnId: string, options?: SubmitOptions): Promise<TurnHandle<Output>>
  /** Drops the last turns of a legacy thread. */
  rollback(numTurns: number): Promise<void>
  /** Drops this turn of a paginated thread, and all after it. */
  revert(turnId: string): Promise<void>
  /** For later turns. */
  configure(settings: Partial<ThreadSettings>, options?: ConfigureOptions): Promise<void>
  state(): Promise<ThreadState>
  /** Interrupts the running and queued turns, closes the sub-agents and lets the thread go. Its history stays. */
  close(): Promise<void>
  /** For an op that arrives as JSON. Without `trustedOps`, it runs no shell command, injects nothing and changes few settings. */
  submit(op: Op, options?: SubmitOptions): Promise<Receipt>
}

export interface TurnHandle<Output = unknown> {
  readonly id: TurnId
  readonly threadId: ThreadId
  /** From the turn's start, however late one asks, to its `turn.completed`. */
  events(options?: WaitOptions): AsyncIterableIterator<ThreadEvent>
  /** Interrupts this turn and no other, or takes it out of the queue. False if it had ended. */
  cancel(options?: CancelOptions): Promise<boolean>
  /** Resolves however the turn ends: look at `status`. */
  result(options?: WaitOptions): Promise<TurnResult<Output>>
}
