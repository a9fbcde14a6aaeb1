// A store is written as plain methods that return, resolve or throw. This gives them the contract's shape.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { RolloutCorrupt, StoreFailed, StoreReadOnly, ThreadBusy } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { RolloutRecord } from "../../protocol/rollout.ts"
import type { SortDirection, TwoWayPage } from "../../protocol/thread.ts"
import { CurrentClock, type Clock } from "../../time/clock.ts"
import { OPERATIONS } from "../contract.ts"
import type { Activity, ListedThread, ListQuery, SearchHit, Store, StoredThread, ThreadStore } from "../contract.ts"
import { blankActivity } from "./journal.ts"
import { operation, streamOf } from "./operation.ts"

type Awaitable<A> = A | Promise<A>

type Plain<Method> = Method extends (...input: infer Input) => Effect.Effect<infer A, unknown>
  ? (...input: Input) => Awaitable<A>
  : never

type Methods = { [Name in Exclude<keyof ThreadStore, "records" | "revision">]: Plain<Required<ThreadStore>[Name]> }

export interface Backend extends Omit<Methods, "archive" | "thread" | "list" | "search"> {
  archive(threadId: ThreadId, evenIfBusy: boolean): Awaitable<void>
  records(threadId: ThreadId, direction: SortDirection): AsyncIterable<readonly RolloutRecord[]>
  thread(threadId: ThreadId): Awaitable<StoredThread>
  list(query: ListQuery): Awaitable<TwoWayPage<StoredThread>>
  search(text: string, query: ListQuery): Awaitable<TwoWayPage<SearchHit>>
  /** Leaves out a thread that has no journal. */
  activities(threadIds: readonly ThreadId[]): Awaitable<Map<ThreadId, Activity>>
  revision(): Awaitable<number>
  /** `lastCalls` resolves once the calls that are under way have ended. One of them may use several methods. */
  close(lastCalls?: Promise<unknown>): Promise<void>
}

interface BackendSource extends Pick<Store, "files"> {
  /** Named in the error when the store does not open. */
  location: string
  readOnly?: boolean
  open: (clock: Clock, readOnly: boolean) => Promise<Backend>
}

/** Each completes "the store could not ...". */
const ACTIONS: Record<keyof ThreadStore, string> = {
  create: "create a thread",
  fork: "fork a thread",
  acquire: "take a thread",
  release: "release a thread",
  commit: "commit",
  resolveWaiter: "resolve a waiter",
  signal: "store a signal",
  rename: "rename a thread",
  archive: "archive a thread",
  unarchive: "unarchive a thread",
  delete: "delete a thread",
  import: "import a log",
  prune: "prune threads",
  putSchedule: "store a schedule",
  deleteSchedule: "delete a schedule",
  spend: "count against a budget",
  noteTurn: "note a turn",
  updateMetadata: "update metadata",
  findTurns: "find turns",
  countWaiters: "count waiters",
  records: "read a log",
  thread: "read a thread",
  turn: "read a turn",
  turns: "read turns",
  items: "read items",
  list: "list threads",
  search: "search",
  journal: "read a journal",
  activity: "read a thread's activity",
  key: "read a key",
  waiter: "read a waiter",
  waiters: "list waiters",
  events: "read events",
  signalPayload: "read a signal",
  due: "find the threads that are due",
  admitted: "find the threads that are admitted",
  schedules: "read schedules",
  revision: "read its revision",
  countParked: "count the parked threads",
  backup: "make a backup",
}

/** Has a store's `open` act as under `readOnly`, whatever its options say. */
export const OpensReadOnly = Context.Reference<boolean>("threadloom/OpensReadOnly", { defaultValue: () => false })

export const storeOf = ({ location, files, open, ...source }: BackendSource): Store => ({
  files,
  open: Effect.gen(function* () {
    const clock = yield* CurrentClock
    const readOnly = source.readOnly === true || (yield* OpensReadOnly)
    const opened = Effect.tryPromise({
      try: () => open(clock, readOnly),
      catch: (cause) => new StoreFailed({ operation: `open ${location}`, cause }),
    })
    const underWay = new Set<Promise<unknown>>()
    const close = (held: Backend): Effect.Effect<void> => Effect.promise(() => held.close(Promise.allSettled(underWay)))
    return threadStoreOf(yield* Effect.acquireRelease(opened, close), readOnly, underWay)
  }),
})

function threadStoreOf(backend: Backend, readOnly: boolean, underWay: Set<Promise<unknown>>): ThreadStore {
  function tracked<A>(answer: Awaitable<A>): Awaitable<A> {
    if (!(answer instanceof Promise)) return answer
    const forget = (): boolean => underWay.delete(answer)
    underWay.add(answer)
    answer.then(forget, forget)
    return answer
  }

  const methods = methodsOf(backend) as unknown as Record<string, (...input: unknown[]) => unknown>
  const wrapped = Object.entries(ACTIONS).map(([name, action]) => [
    name,
    readOnly && OPERATIONS[name as keyof ThreadStore] === "write"
      ? () => Effect.fail(new StoreReadOnly({ operation: action }))
      : (...input: unknown[]) => operation(action, () => tracked(methods[name]!(...input))),
  ])
  const store = Object.fromEntries(wrapped) as ThreadStore
  return {
    ...store,
    records: (...input) => streamOf(ACTIONS.records, () => backend.records(...input)),
    revision: operation(ACTIONS.revision, () => tracked(backend.revision())),
    backup: (destination) => operation(`${ACTIONS.backup} in ${destination}`, () => backend.backup(destination)),
    prune: (query) => (query.dryRun ? operation(ACTIONS.prune, () => backend.prune(query)) : store.prune(query)),
  }
}

/** Adds what every store does in the same way. */
function methodsOf(backend: Backend): Methods {
  async function withActivity(threads: readonly StoredThread[]): Promise<ListedThread[]> {
    const activities = await backend.activities(threads.map(({ id }) => id))
    return threads.map((thread) => ({ ...thread, activity: activities.get(thread.id) ?? blankActivity() }))
  }

  async function isCorrupt(threadId: ThreadId): Promise<boolean> {
    try {
      for await (const _ of backend.records(threadId, "asc"));
      return false
    } catch (error) {
      return error instanceof RolloutCorrupt
    }
  }

  return {
    ...backend,
    async archive(threadId) {
      try {
        await backend.archive(threadId, false)
      } catch (error) {
        if (!(error instanceof ThreadBusy && (await isCorrupt(threadId)))) throw error
        await backend.archive(threadId, true)
      }
    },
    thread: async (threadId) => (await withActivity([await backend.thread(threadId)]))[0]!,
    async list(query) {
      const page = await backend.list(query)
      return { ...page, data: await withActivity(page.data) }
    },
    async search(text, query) {
      const page = await backend.search(text, query)
      const threads = await withActivity(page.data.map(({ thread }) => thread))
      return { ...page, data: page.data.map((hit, at) => ({ ...hit, thread: threads[at]! })) }
    },
  }
}
