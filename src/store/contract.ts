// The contract of every store. A thread is its log (records in Codex's rollout shape) and its journal (what the log
// cannot give back). Summary, turns and items are a projection of the log.
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type {
  Fenced,
  InvalidCursor,
  InvalidInput,
  KeyConflict,
  QueueFull,
  RolloutCorrupt,
  StoreFailed,
  StoreReadOnly,
  StoreUnsupported,
  ThreadArchived,
  ThreadBusy,
  ThreadLeased,
  ThreadNotArchived,
  ThreadNotFound,
  TurnNotFound,
} from "../protocol/errors.ts"
import type { ThreadId, TurnId, WaiterId } from "../protocol/ids.ts"
import type { Json } from "../protocol/json.ts"
import type { RolloutRecord, SessionMeta } from "../protocol/rollout.ts"
import type { DurableEvent, DurableEventBody } from "../protocol/thread-event.ts"
import type { ThreadItem } from "../protocol/thread-item.ts"
import type {
  ItemsView,
  Metadata,
  Page,
  SkippedLines,
  SortDirection,
  ThreadSummary,
  Turn,
  TwoWayPage,
} from "../protocol/thread.ts"
import type { FoundTurn, TurnRecord, TurnState } from "../protocol/turn-record.ts"
import type { Resolution, Waiter, WaiterKind } from "../protocol/waiter.ts"

/** Where threads are kept. Each `open` is one writer identity, whose leases last until its scope closes. It
 * takes its time from `CurrentClock`. */
export interface Store {
  readonly open: Effect.Effect<ThreadStore, StoreFailed, Scope.Scope>
  /** The absolute paths of its files or folders on this machine, which a sandbox hides. */
  readonly files?: readonly string[]
}

type Failure = StoreFailed | RolloutCorrupt
type Read<A, E = never> = Effect.Effect<A, E | Failure>
type Write<A, E = never> = Effect.Effect<A, E | Failure | StoreReadOnly>

/** Every member of a `ThreadStore`, and whether it changes the store. Only `backup` may be left out. */
export const OPERATIONS = {
  create: "write",
  fork: "write",
  acquire: "write",
  release: "write",
  commit: "write",
  resolveWaiter: "write",
  signal: "write",
  rename: "write",
  archive: "write",
  unarchive: "write",
  delete: "write",
  import: "write",
  prune: "write",
  putSchedule: "write",
  deleteSchedule: "write",
  spend: "write",
  noteTurn: "write",
  updateMetadata: "write",
  records: "read",
  thread: "read",
  turn: "read",
  turns: "read",
  items: "read",
  list: "read",
  search: "read",
  findTurns: "read",
  journal: "read",
  activity: "read",
  key: "read",
  waiter: "read",
  waiters: "read",
  countWaiters: "read",
  events: "read",
  signalPayload: "read",
  due: "read",
  admitted: "read",
  schedules: "read",
  revision: "read",
  countParked: "read",
  backup: "read",
} as const satisfies Record<keyof ThreadStore, "read" | "write">

export interface ThreadStore {
  // Writing

  /**
   * Stores a draft: a thread with a journal and a path, but no log yet. It can be acquired, and is not listed or read.
   * With a key that is taken, nothing is created and the first use of the key comes back.
   */
  create(draft: Draft): Write<Created>
  /**
   * Like `create`, but the new thread's log is its own header and then the source's history, whole or through one turn.
   * It is no draft, and has the source's history mode whatever its header says. A legacy fork keeps the source's header
   * as its second record, as Codex does. The fork stays whole whatever happens to the source.
   */
  fork(sourceId: ThreadId, draft: Draft, lastTurnId?: TurnId): Write<Created, ThreadNotFound | TurnNotFound>
  /**
   * Makes this the thread's one writer, under a new epoch; the present holder gets its own epoch again. Refused only
   * while a live holder has a turn open: an idle holder is fenced, and finds out at its next commit. A new epoch
   * cancels, as `withdrawn`, and settles the waiters that belong to no turn. With `force`, which is for a caller who
   * knows the holder to have been deposed, an open turn is no obstacle. In a store that Codex writes too, a thread that
   * Codex has open is refused in any case.
   */
  acquire(threadId: ThreadId, force?: boolean): Write<Lease, ThreadNotFound | ThreadArchived | ThreadLeased>
  /** Lets go of the thread, unless the epoch is already over. */
  release(threadId: ThreadId, epoch: number): Write<void>
  /**
   * The whole batch lands or none of it does, and success means that it is on disk. A thread's commits land in the
   * order in which they were started. Gives the durable events that the batch made, in order. After any failure but
   * `Fenced`, the batch may have landed: `lastCommitId` then says whether it did.
   */
  commit(threadId: ThreadId, epoch: number, batch: Batch): Write<DurableEvent[], Fenced | TurnNotFound>
  /** A compare-and-set that needs no lease. Only the first resolution counts, and only it makes an event. */
  resolveWaiter(waiterId: WaiterId, resolution: Resolution): Write<Resolved | undefined>
  /**
   * Adds an unread signal, without a lease, to a draft too. Gives the waiter that it has answered, if any: see `Signal`.
   * With a key that the thread has, nothing is stored or given, even if the signal would be refused by now; with another
   * fingerprint that is a `KeyConflict`. One for a turn that is neither open nor queued is `TurnNotFound`. A thread holds
   * at most 1,024 unread signals, with 64 MiB of payloads. A fork has none of its source's.
   */
  signal(
    threadId: ThreadId,
    signal: Signal,
  ): Write<Resolved | undefined, ThreadNotFound | ThreadArchived | TurnNotFound | QueueFull | KeyConflict>

  /** Null removes the name. A draft can be named too. */
  rename(threadId: ThreadId, name: string | null): Write<void, ThreadNotFound>
  /**
   * Fences the holder. Like `acquire`, it is refused while another live holder has a turn open. Any other open or queued
   * turn makes it fail with `ThreadBusy`, unless the log cannot be read and the turn can therefore never be ended.
   */
  archive(threadId: ThreadId): Write<void, ThreadNotFound | ThreadLeased | ThreadBusy>
  unarchive(threadId: ThreadId): Write<void, ThreadNotArchived | ThreadLeased>
  /** Removes log, journal and projection, of a draft too, and the key that made the thread. Refused like `archive`. */
  delete(threadId: ThreadId): Write<void, ThreadNotFound | ThreadLeased>
  /**
   * Adds a whole log, header first, as a thread with no holder. Records that the thread already has, by count, are
   * passed over, so a repeated import adds only what is new. Gives the number added. A log that has meanwhile gone
   * another way here is refused as `RolloutCorrupt`. Ordinals are given anew and `history_base` is dropped, so the log
   * must be self-contained, as `records` gives it. A long log lands in steps: after a failure, import it again. Name,
   * archival and metadata count only for a thread that is new. Adding to a thread fences its holder, and is refused
   * while any live holder has a turn open.
   */
  import(log: Import): Write<number, ThreadLeased>

  /**
   * A compare-and-set: stores the schedule if the one with its id has the version `replaces`, or with null if there is
   * none. True if it is now stored, also by an earlier call. A schedule is deleted with its thread.
   */
  putSchedule(schedule: StoredSchedule, replaces: string | null): Write<boolean, ThreadNotFound>
  /** False if there was none. */
  deleteSchedule(id: string): Write<boolean>

  /**
   * Notes how much a turn has spent of the budget of a turn of this thread, and gives the sum of all other spenders.
   * A count never falls, so it is safe to repeat. Of two calls at once, at least one sees the other. It needs no lease.
   */
  spend(threadId: ThreadId, spending: Spending): Write<Spent, ThreadNotFound>

  /** Replaces a turn's record without a lease, unless the thread's `lastCommitId` is no longer `follows`. */
  noteTurn(threadId: ThreadId, record: TurnRecord, follows: string | null): Write<void, ThreadNotFound>
  /**
   * Merges the changes, in which null removes a name, for every listing at once. Gives the result, which may have 64
   * entries. It needs no lease, and sets `followUp` if another writer holds the thread, so that it reads them.
   */
  updateMetadata(threadId: ThreadId, changes: MetadataChanges): Write<Metadata, ThreadNotFound | InvalidInput>

  // Reading the log and its projection. Archived threads read like any other; a draft is not found.

  /**
   * The thread's history as one self-contained log, fit to be written to a file that Codex opens: its own header,
   * without `history_base`, then every record across its segments, those that we do not understand included. A
   * paginated log has no further header and is numbered from 0 without a gap. `desc` gives the same records from the
   * last, where ordinals are not to be relied on. What is committed after the stream has started is left out.
   */
  records(threadId: ThreadId, direction: SortDirection): Stream.Stream<RolloutRecord, ThreadNotFound | Failure>
  thread(threadId: ThreadId): Read<ListedThread, ThreadNotFound>
  turn(threadId: ThreadId, turnId: TurnId, itemsView: StoredItemsView): Read<Turn | undefined, ThreadNotFound>
  turns(threadId: ThreadId, query: TurnsQuery): Read<TurnsPage, ThreadNotFound | InvalidCursor>
  items(threadId: ThreadId, query: ItemsQuery): Read<TwoWayPage<TurnItemEntry>, ThreadNotFound | InvalidCursor>
  list(query: ListQuery): Read<TwoWayPage<ListedThread>, InvalidCursor>
  /** Threads whose name, messages, commands or changed paths hold `text`, ignoring case. The text is never read as query syntax. */
  search(text: string, query: ListQuery): Read<TwoWayPage<SearchHit & { thread: ListedThread }>, InvalidCursor>

  // Reading the journal, which drafts have too

  /** The records that commits have stored, by `updatedAtMs` and then id. Its cost follows the page, not the store. */
  findTurns(query: FindTurnsQuery): Read<Page<FoundTurn>, InvalidCursor | StoreUnsupported>
  journal(threadId: ThreadId): Read<StoredJournal, ThreadNotFound>
  /** Cheap: what one needs to know whether a thread's open turn is alive. */
  activity(threadId: ThreadId): Read<Activity, ThreadNotFound>
  /** A key of one thread, or of the whole store when `threadId` is null. */
  key(threadId: ThreadId | null, key: string): Read<KeyUse | undefined>
  /** Settled waiters too, for as long as their thread lives. */
  waiter(waiterId: WaiterId): Read<StoredWaiter | undefined>
  /**
   * Open waiters, oldest first. One that is not durable is left out once its thread has no live holder. Timers and
   * signals are left out, and cost nothing, unless `kind` names them.
   */
  waiters(query: WaitersQuery): Read<Page<Waiter>, InvalidCursor>
  /** How many `waiters` would give in all. */
  countWaiters(query: WaitersSelection): Read<number>
  /** Durable events in order. A sequence past the thread's last, or before the oldest kept, is an invalid cursor. */
  events(threadId: ThreadId, query: EventsQuery): Read<DurableEvent[], ThreadNotFound | InvalidCursor>
  /** Undefined unless the signal is unread. */
  signalPayload(threadId: ThreadId, signalId: string): Read<Json | undefined>
  /** Threads that need this writer's attention. Its cost follows their number, not that of stored or parked threads. */
  due(query: DueQuery): Read<ThreadId[]>
  /**
   * For each line that `limits` names, those of its first so many threads that have no open turn, in their order. A
   * thread never appears ahead of one that could be seen in the line before it. The cost follows the limits, not the
   * length of the lines.
   */
  admitted(limits: Readonly<Record<string, number>>): Read<ThreadId[]>
  /** In a fixed order, which with `dueByMs` is that of their times. The cost then follows the number that are due. */
  schedules(query: SchedulesQuery): Read<StoredSchedule[]>
  /** Cheap to poll: a number that differs from the last one whenever another writer has committed since. */
  readonly revision: Read<number>

  /** How many threads have a durable waiter open. */
  countParked(): Read<number>
  /**
   * Writes the store as it is at one moment, while writes go on, to an absolute path. Nobody holds a lease in the copy.
   * It appears whole or not at all, and a path that is taken is refused.
   */
  backup?(destination: string): Read<void, InvalidInput | StoreUnsupported>
  /** Looks at a bounded number of threads, and gives those that it has deleted. A page may be empty and not the last. */
  prune(query: PruneQuery): Write<Page<ThreadId>>
}

export interface Draft {
  header: SessionMeta
  metadata: Metadata
  entries: Readonly<Record<string, Json>>
  /** Of the whole store. */
  key?: KeyUse
}

export type Created = { lease: Lease } | { earlier: KeyUse }

export interface Lease {
  epoch: number
  /** Where the log is or will be, for a store of files. */
  path: string | null
}

/** An idempotency key with a digest of the input that it came with, and the id that it gave. */
export interface KeyUse {
  key: string
  fingerprint: string
  result: string
}

export interface Batch {
  /** Becomes the thread's `lastCommitId`, and is in the cursor of each event of the batch. Default: a new one. */
  id?: string
  /** If given, the batch is `Fenced` unless this is the thread's `lastCommitId`. So one that arrives late cannot land. */
  follows?: string | null
  /** First removes this turn and all later ones from the history, as `thread/revert` does. Paginated logs only. Journal and event sequence stay. */
  revertFrom?: TurnId
  /** A draft's first record is its header. The store numbers the records of a paginated log. */
  records: readonly RolloutRecord[]
  journal: JournalChanges
}

export interface JournalChanges {
  /** State that only the runtime understands, by name. Null removes an entry. */
  entries?: Readonly<Record<string, Json>>
  /** Of this thread, and kept as long as it. A key that is taken keeps its first use. */
  key?: KeyUse
  /** The turn that is now open, or null when it has ended. */
  openTurn?: OpenTurn | null
  /** The turns that are accepted and wait for the slot, in order. */
  queuedTurnIds?: readonly TurnId[]
  /** Cancels and settles the waiters that have a turn id. Each that was open makes a `waiter.resolved`, before `events`. */
  cancelWaiters?: Resolution
  /** While true, the thread is due: its writer has something to pass on to another thread. A batch that only
   * clears it does not make the thread younger for `prune`. */
  followUp?: boolean
  /**
   * Waiters that the writer is done with. One that is still open is cancelled as `withdrawn`, which makes a
   * `waiter.resolved` before `events`, or after them if they open it.
   */
  settleWaiters?: readonly WaiterId[]
  /** Unread signals that the writer has now read. */
  consumeSignals?: readonly string[]
  /**
   * The line that the thread stands in, for a workflow with a `concurrency`. It joins at the end, keeps its position if
   * it is in that line already, and leaves with null. It stands in one line at most. Archiving or deleting it takes it
   * out of its line.
   */
  line?: string | null
  /** Each replaces the record of its turn. No two are of one turn. */
  turns?: readonly TurnRecord[]
  /** A `waiter.opened` event also stores its waiter. */
  events?: readonly DurableEventBody[]
}

export interface OpenTurn {
  id: TurnId
  /** Whether it is to go on after a crash. */
  continues: boolean
  /** Whether it has work to do beside its open waiters. */
  isWorking?: boolean
  /** Whether a hook must get its end, even if it is lost. */
  owesResult?: boolean
}

/**
 * Whenever a thread changes, each of its open waiters of the kind `signal`, oldest first, is answered with the first stored
 * of the unread signals that have its topic, are for its turn or for any, and are not the answer of another waiter that is
 * not settled. A waiter with `topics` comes after those without, takes any topic that one of them describes (`a.*` describes
 * `a` and `a.b`, and `*` all), and has the topic in its answer. The waiter stays open instead if that signal's `atMs` is after its creation and not before its deadline.
 * The resolution has the signal's `atMs`, and its `waiter.resolved` comes after the batch's `events`. The signal stays
 * unread until a commit consumes it, or leaves its turn neither open nor queued.
 */
export interface Signal {
  /** New for each call. Only `key` makes a retry harmless. */
  id: string
  topic: string
  turnId: TurnId | null
  atMs: number
  payload: Json
  /** Of this thread. */
  key?: KeyUse
}

export interface StoredSchedule {
  id: string
  /** New for each write. */
  version: string
  threadId: ThreadId | null
  metadata: Metadata
  /** Null once it is spent. */
  dueAtMs: number | null
  /** What only the runtime understands. */
  state: Json
}

export interface Spent {
  tokens: number
  toolCalls: number
}

export interface Spending extends Spent {
  /** The turn whose budget it is. */
  turnId: TurnId
  spender: TurnId
}

export interface SchedulesQuery {
  limit: number
  /** The last of the page before. */
  after?: Pick<StoredSchedule, "id" | "dueAtMs">
  /** Each of these that is given must match. */
  id?: string
  threadId?: ThreadId
  metadata?: Metadata
  dueByMs?: number
}

export interface StoredJournal {
  header: SessionMeta
  /** False for a draft. */
  materialized: boolean
  /** Only of a draft that was named, since it has no summary to hold the name. */
  name?: string
  metadata: Metadata
  entries: Record<string, Json>
  /** Those that are open, or resolved and not yet settled. */
  waiters: StoredWaiter[]
}

export interface Activity {
  /**
   * Who holds the lease. It is `nobody` only if no writer can commit under the present epoch: the holder has released
   * the thread, or is known to have died. One whose lease has run out, and who may yet wake, has `lapsed`.
   */
  holder: "self" | "other" | "lapsed" | "nobody"
  /** Of the last batch that `commit` stored. Nothing else changes it. */
  lastCommitId: string | null
  followUp: boolean
  openTurn: OpenTurn | null
  queuedTurnIds: TurnId[]
  line: string | null
  /** The waiters that are not settled. */
  waiters: { kind: WaiterKind; durable: boolean; open: boolean }[]
  /** The sequence of the thread's last durable event, or 0. */
  lastSequence: number
}

export interface StoredWaiter {
  waiter: Waiter
  resolution: Resolution | null
}

/** `event` is there when this call resolved the waiter. `resolution` is the one that counts. */
export interface Resolved {
  waiter: Waiter
  resolution: Resolution
  event?: DurableEvent
}

export interface StoredThread extends ThreadSummary {
  path: string | null
  archived: boolean
  metadata: Metadata
  skipped?: SkippedLines
}

/** With what its status depends on, so that a page of threads takes one call. */
export interface ListedThread extends StoredThread {
  activity: Activity
}

export interface Import {
  records: Stream.Stream<RolloutRecord, Failure>
  name: string | null
  archived: boolean
  metadata: Metadata
}

export interface PageQuery {
  /** Opaque, and bound to its thread and kind of listing (for threads, to the sort key). It suits either direction. */
  cursor?: string
  limit: number
  direction: SortDirection
}

/** A store gives a turn's shell or its summary; all its items are paged through `items`. */
export type StoredItemsView = Exclude<ItemsView, "full">

export interface TurnsQuery extends PageQuery {
  itemsView: StoredItemsView
  /** Asks for `itemsJson`. The store may then end the page before `limit`, to bound its size. */
  withItemsJson?: boolean
}

export interface TurnsPage extends TwoWayPage<Turn> {
  /** One for each turn of `data`. A legacy log may start one id twice, and then only the key tells the turns apart. */
  turnKeys: number[]
  /**
   * Given with `withItemsJson`: for each turn of `data`, all its items as a JSON array.
   * Null for a turn that is too large, and must be paged through `items`.
   */
  itemsJson?: (string | null)[]
}

export interface ItemsQuery extends PageQuery {
  turnId?: TurnId
  /** Which of the turns that have `turnId`: by default the first. */
  turnKey?: number
}

export interface TurnItemEntry {
  turnId: TurnId
  item: ThreadItem
}

export interface ListQuery extends PageQuery {
  sortKey: "createdAt" | "updatedAt" | "recencyAt"
  archived: boolean
  /** Each of these that is given must match. */
  metadata?: Metadata
  cwds?: readonly string[]
  modelProviders?: readonly string[]
  /** The protocol's `ThreadSourceKind` names. */
  sourceKinds?: readonly string[]
  parentThreadId?: ThreadId
  /** False leaves out what the source kind `subAgent` selects. */
  subAgents?: boolean
  /** Part of the name or the preview, ignoring case. */
  title?: string
  /** The beginning of its id, in lower case. */
  idPrefix?: string
}

export interface SearchHit {
  thread: StoredThread
  snippet: string
  /** Of the first item that matches, unless only the name does. */
  turnId?: TurnId
  itemId?: string
}

export type MetadataChanges = Readonly<Record<string, string | null>>

export interface FindTurnsQuery extends PageQuery {
  statuses: readonly TurnState[]
  /** Each of these that is given must match. */
  task?: string
  metadata?: Metadata
  sinceMs?: number
  threadId?: ThreadId
  /** Only with `threadId`. */
  turnId?: TurnId
}

export interface WaitersQuery extends WaitersSelection {
  cursor?: string
  limit: number
}

export interface WaitersSelection {
  threadId?: ThreadId
  kind?: WaiterKind
  metadata?: Metadata
}

export interface EventsQuery {
  /** A sequence; 0 is the start. */
  after: number
  limit: number
  turnId?: TurnId
}

/**
 * A thread is due to this writer if it is not archived, and either this writer holds it and it has `followUp` set or a
 * resolved waiter that is not settled, or its holder is `nobody` or has `lapsed`, and it has
 * - `followUp` set,
 * - a durable waiter that is resolved and not settled, or open and past its deadline,
 * - an open turn that `isWorking`,
 * - queued turns and no open durable waiter, unless it stands in a line and has no open turn, or
 * - an open turn and no open durable waiter, where the turn `continues` or `owesResult`, or the thread is a sub-agent, whose parent must
 *   hear of its end, or the holder has `lapsed`, since only a new epoch makes that end certain.
 * They come in order of id.
 */
export interface DueQuery {
  nowMs: number
  afterId?: ThreadId
  limit: number
}

/**
 * A thread or draft is dormant if it has no open or queued turn, no open waiter and no schedule that is yet to fire, and has not been created, committed
 * to, answered, signalled, imported, renamed, archived or unarchived after `untilMs`. One whose parent is not in the store is
 * deleted with all the sub-agents below it, parents first, if all are dormant. Each deletion checks that again.
 */
export interface PruneQuery {
  untilMs: number
  /** These two choose among the threads without a parent. */
  metadata?: Metadata
  archived?: boolean
  /** Changes nothing, so a read-only store allows it. */
  dryRun: boolean
  /** In a store that Codex writes too: also the threads that only Codex has written. */
  includeCodex?: boolean
  /** Ends the step early, between one tree of threads and the next. */
  signal?: AbortSignal
  /** Told of each deletion at once, so that a step which fails later leaves none untold. */
  onDeleted?: (threadId: ThreadId) => void
  cursor?: string
}
