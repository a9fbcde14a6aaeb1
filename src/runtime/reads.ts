// Reading threads. A read loads no thread and appends nothing.
import * as z from "zod"
import { isAbsolutePath, resolvePath } from "../history/paths.ts"
import { startProjection } from "../history/projection.ts"
import { threadStatus } from "../history/status.ts"
import { HistoryTooLarge, ThreadEphemeral, ThreadNotFound, ThreadNotMaterialized } from "../protocol/errors.ts"
import { parseThreadId, sessionIdOfRoot, type ThreadId, type TurnId } from "../protocol/ids.ts"
import { parse } from "../protocol/parse.ts"
import type { Thread, Turn, TwoWayPage } from "../protocol/thread.ts"
import type { ListQuery, StoredThread, TurnItemEntry } from "../store/contract.ts"
import { entriesOf, parentTurn } from "../tasks/journal.ts"
import type { HistoryOptions, ItemsOptions, ListOptions, ReadOptions, TurnsOptions } from "./api.ts"
import type { Core } from "./core.ts"
import { allTurns, asJson, asObject, recoveredTurns, turnsPage, type TurnFormat } from "./history-pages.ts"
import { Direction, Label, Metadata, pageFields } from "./shapes.ts"
import { standingOf } from "./status.ts"
import { run } from "./stores.ts"

const recovering = { recoverToolCalls: z.boolean().optional() }
const History = z.strictObject({ ...recovering, format: z.enum(["object", "json"]).optional() })
const Read = z.strictObject({ ...recovering, includeTurns: z.boolean().optional() })
const paged = { ...pageFields, sortDirection: Direction }
const Turns = z.strictObject({ ...paged, itemsView: z.enum(["notLoaded", "summary", "full"]).nullish() })
const Items = z.strictObject({ ...paged, turnId: z.string().nullish() })
const Names = z.array(z.string()).max(1000).optional()
const Needle = z.string().max(4096)
const List = z.strictObject({
  ...paged,
  sortKey: z.enum(["createdAt", "updatedAt", "recencyAt"]).default("createdAt"),
  archived: z.boolean().default(false),
  metadata: Metadata.optional(),
  cwds: Names,
  modelProviders: Names,
  sourceKinds: Names,
  parentThreadId: Label.optional(),
  subAgents: z.boolean().optional(),
  title: Needle.optional(),
})

/** Only a true "not found" of this very thread lets a read try another source. */
const isMissing = (error: unknown, threadId: ThreadId): boolean =>
  error instanceof ThreadNotFound && error.threadId === threadId

/** The stored summary if there is one, else what a thread without a log can say of itself. */
async function summaryOf({ stores, sessions }: Core, threadId: ThreadId): Promise<StoredThread> {
  const store = stores.of(threadId)
  try {
    return await run(store.thread(threadId))
  } catch (error) {
    if (!isMissing(error, threadId)) throw error
    const session = sessions.get(threadId)
    const { header, metadata, name = null } = await run(store.journal(threadId))
    const summary = { ...startProjection(header).summary, name }
    return { ...summary, recencyAt: summary.createdAt, path: session?.lease.path ?? null, archived: false, metadata }
  }
}

/** Lays the loaded thread, if there is one, over a summary, and resolves its status. */
async function viewOf(core: Core, stored: StoredThread, threadId: ThreadId = stored.id): Promise<Thread> {
  const { config, stores } = core
  // A thread that was deleted after it was listed is at least not running.
  const standing = await standingOf(core, threadId).catch((error: unknown) => {
    if (!isMissing(error, threadId)) throw error
  })
  const loaded = standing?.loaded
  return {
    ...stored,
    modelProvider: stored.modelProvider || config.fallbackProvider,
    cwd: resolvePath(isAbsolutePath(stored.cwd) ? stored.cwd : config.defaults.cwd, stored.cwd),
    path: stored.path ?? loaded?.path ?? null,
    sessionId: loaded?.sessionId ?? sessionIdOfRoot(stored.id),
    ephemeral: stores.isEphemeral(threadId),
    canAcceptDirectInput: loaded ? true : null,
    status: standing ? threadStatus(standing.facts) : { type: "notLoaded" },
    turns: [],
  }
}

/** The persistence barrier: a history is read only once what the loaded thread is storing has landed or failed. */
async function barrier({ stores, sessions }: Core, threadId: ThreadId): Promise<void> {
  if (stores.isEphemeral(threadId)) throw new ThreadEphemeral({ threadId })
  await sessions.get(threadId)?.flushed()
}

/** A thread that has a journal but no log exists, and has had no turn yet. */
async function explain({ stores }: Core, threadId: ThreadId, error: unknown): Promise<never> {
  if (!isMissing(error, threadId)) throw error
  await run(stores.main.activity(threadId))
  throw new ThreadNotMaterialized({ threadId })
}

async function* fullHistory<T>(
  core: Core,
  threadId: ThreadId,
  { recoverToolCalls }: HistoryOptions,
  format: TurnFormat<T>,
): AsyncGenerator<T[]> {
  await barrier(core, threadId)
  try {
    const needsReplay = recoverToolCalls && (await run(core.stores.main.thread(threadId))).historyMode === "legacy"
    yield* (needsReplay ? recoveredTurns : allTurns)(core, threadId, format)
  } catch (error) {
    await explain(core, threadId, error)
  }
}

export function history(core: Core, threadId: ThreadId, given: HistoryOptions): AsyncGenerator<(Turn | string)[]> {
  const options = parse(History, given, "")
  return fullHistory<Turn | string>(core, threadId, options, options.format === "json" ? asJson : asObject)
}

/** The turns come first, so that neither the summary nor the status is older than they are. */
export async function read(core: Core, threadId: ThreadId, given: ReadOptions): Promise<Thread> {
  const options = parse(Read, given, "")
  const turns = options.includeTurns ? await collect(core, threadId, options) : []
  const thread = { ...(await viewOf(core, await summaryOf(core, threadId), threadId)), turns }
  if (!thread.parentThreadId) return thread
  const parentTurnId = parentTurn.get(entriesOf(await run(core.stores.of(threadId).journal(threadId))))
  return parentTurnId ? { ...thread, parentTurnId } : thread
}

async function collect(core: Core, threadId: ThreadId, options: ReadOptions): Promise<Turn[]> {
  const limitBytes = core.config.maxReadBytes
  const turns: Turn[] = []
  let bytes = 0
  for await (const page of fullHistory(core, threadId, options, asObject)) {
    for (const turn of page) {
      for (const item of turn.items) bytes += Buffer.byteLength(JSON.stringify(item))
      if (bytes > limitBytes) throw new HistoryTooLarge({ threadId, limitBytes })
      turns.push(turn)
    }
  }
  return turns
}

async function onePage<T>(core: Core, threadId: ThreadId, fetch: () => Promise<T>): Promise<T> {
  await barrier(core, threadId)
  return fetch().catch((error: unknown) => explain(core, threadId, error))
}

export function turns(core: Core, threadId: ThreadId, options: TurnsOptions): Promise<TwoWayPage<Turn>> {
  const { sortDirection, itemsView, ...page } = parse(Turns, options, "")
  const query = { ...page, direction: sortDirection ?? "desc" }
  return onePage(core, threadId, () => turnsPage(core, threadId, query, itemsView ?? "summary"))
}

export function items(core: Core, threadId: ThreadId, options: ItemsOptions): Promise<TwoWayPage<TurnItemEntry>> {
  const { sortDirection, turnId, ...page } = parse(Items, options, "")
  const query = { ...page, direction: sortDirection ?? "asc", turnId: (turnId ?? undefined) as TurnId | undefined }
  return onePage(core, threadId, () => run(core.stores.main.items(threadId, query)))
}

function listQuery(options: ListOptions): ListQuery {
  const { sortDirection, parentThreadId, ...query } = parse(List, options, "")
  const parent = parentThreadId === undefined ? undefined : parseThreadId(parentThreadId)
  return { ...query, direction: sortDirection ?? "desc", parentThreadId: parent }
}

export async function list(core: Core, options: ListOptions): Promise<TwoWayPage<Thread>> {
  const page = await run(core.stores.main.list(listQuery(options)))
  return { ...page, data: await Promise.all(page.data.map((stored) => viewOf(core, stored))) }
}

export async function search(
  core: Core,
  text: string,
  options: ListOptions,
): Promise<TwoWayPage<{ thread: Thread; snippet: string }>> {
  const needle = parse(Needle.trim().min(1, "must not be empty"), text, "text")
  const page = await run(core.stores.main.search(needle, listQuery(options)))
  const hits = page.data.map(async ({ thread, snippet }) => ({ thread: await viewOf(core, thread), snippet }))
  return { ...page, data: await Promise.all(hits) }
}
