// A store is written as plain methods that return, resolve or throw. This gives them the contract's shape.
import * as Effect from "effect/Effect"
import { StoreFailed, StoreReadOnly } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { RolloutRecord } from "../../protocol/rollout.ts"
import type { SortDirection } from "../../protocol/thread.ts"
import type { Store, ThreadStore } from "../contract.ts"
import { operation, streamOf } from "./operation.ts"

type Plain<Method> = Method extends (...input: infer Input) => Effect.Effect<infer A, unknown>
  ? (...input: Input) => A | Promise<A>
  : never

type Methods = Required<Omit<ThreadStore, "records" | "revision">>

export type Backend = { [Name in keyof Methods]: Plain<Methods[Name]> } & {
  records(threadId: ThreadId, direction: SortDirection): AsyncIterable<readonly RolloutRecord[]>
  revision(): number | Promise<number>
  close(): Promise<void>
}

interface BackendSource {
  /** Named in the error when the store does not open. */
  location: string
  readOnly?: boolean
  open: () => Promise<Backend>
}

export function storeOf({ location, readOnly = false, open }: BackendSource): Store {
  const opened = Effect.tryPromise({
    try: open,
    catch: (cause) => new StoreFailed({ operation: `open ${location}`, cause }),
  })
  const held = Effect.acquireRelease(opened, (backend) => Effect.promise(() => backend.close()))
  return { open: Effect.map(held, (backend) => threadStoreOf(backend, readOnly)) }
}

function threadStoreOf(backend: Backend, readOnly: boolean): ThreadStore {
  const write = <A, E>(name: string, work: () => A | Promise<A>): Effect.Effect<A, E | StoreReadOnly> =>
    readOnly ? Effect.fail(new StoreReadOnly({ operation: name })) : operation<A, E>(name, work)
  return {
    create: (...input) => write("create a thread", () => backend.create(...input)),
    fork: (...input) => write("fork a thread", () => backend.fork(...input)),
    acquire: (...input) => write("take a thread", () => backend.acquire(...input)),
    release: (...input) => write("let go of a thread", () => backend.release(...input)),
    commit: (...input) => write("commit", () => backend.commit(...input)),
    resolveWaiter: (...input) => write("resolve a waiter", () => backend.resolveWaiter(...input)),
    rename: (...input) => write("rename a thread", () => backend.rename(...input)),
    archive: (...input) => write("archive a thread", () => backend.archive(...input)),
    unarchive: (...input) => write("unarchive a thread", () => backend.unarchive(...input)),
    delete: (...input) => write("delete a thread", () => backend.delete(...input)),
    import: (...input) => write("import a log", () => backend.import(...input)),
    records: (...input) => streamOf("read a log", () => backend.records(...input)),
    thread: (...input) => operation("read a thread", () => backend.thread(...input)),
    turn: (...input) => operation("read a turn", () => backend.turn(...input)),
    turns: (...input) => operation("read turns", () => backend.turns(...input)),
    items: (...input) => operation("read items", () => backend.items(...input)),
    list: (...input) => operation("list threads", () => backend.list(...input)),
    search: (...input) => operation("search", () => backend.search(...input)),
    journal: (...input) => operation("read a journal", () => backend.journal(...input)),
    activity: (...input) => operation("read a thread's activity", () => backend.activity(...input)),
    key: (...input) => operation("read a key", () => backend.key(...input)),
    waiter: (...input) => operation("read a waiter", () => backend.waiter(...input)),
    waiters: (...input) => operation("list waiters", () => backend.waiters(...input)),
    events: (...input) => operation("read events", () => backend.events(...input)),
    due: (...input) => operation("find the threads that are due", () => backend.due(...input)),
    revision: operation("read its revision", () => backend.revision()),
    countParked: () => operation("count the parked threads", () => backend.countParked()),
    backup: (destination) => operation(`make a backup in ${destination}`, () => backend.backup(destination)),
    prune: (query) => (query.dryRun ? operation : write)("prune threads", () => backend.prune(query)),
  }
}
