// Resuming, naming, archiving and deleting threads.
import * as z from "zod"
import {
  RolloutCorrupt,
  ThreadArchived,
  ThreadEphemeral,
  ThreadLeased,
  ThreadNotFound,
  ThreadNotMaterialized,
} from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import { parse } from "../protocol/parse.ts"
import { entriesOf, hasUnfinishedWork, subAgents, type Entries } from "../tasks/journal.ts"
import type { Core } from "./core.ts"
import { deliver, refuseIfRunningElsewhere } from "./delivery.ts"
import { canCarryOn } from "./patrol.ts"
import { run } from "./stores.ts"
import { isSessionApproval } from "./thread-writes.ts"

const Name = z.string().trim().min(1, "must not be empty").max(1024).nullable()

/**
 * A thread that another runtime is running, or that has work which this one cannot do, still has a handle. It is not
 * loaded for that.
 */
export async function resume(core: Core, threadId: ThreadId): Promise<void> {
  if (!core.supervisor.thread(threadId) && !(await canCarryOn(core, threadId))) return
  await deliver(core, threadId, { op: { type: "load" } }).catch((error: unknown) => {
    if (!(error instanceof ThreadLeased)) throw error
  })
}

function refuseEphemeral({ stores }: Core, threadId: ThreadId): void {
  if (stores.isEphemeral(threadId)) throw new ThreadEphemeral({ threadId })
}

export async function rename(core: Core, threadId: ThreadId, name: string | null): Promise<void> {
  refuseEphemeral(core, threadId)
  await run(core.stores.main.rename(threadId, parse(Name, name, "name")))
}

/** Ends the thread's turns, waiters, sub-agents and approvals. One with none of them need not be loaded for that. */
async function closeFirst(core: Core, threadId: ThreadId): Promise<void> {
  const entries = await entriesIfReadable(core, threadId)
  const needsClosing = hasUnfinishedWork(entries) || [...entries.keys()].some(isSessionApproval)
  if (!needsClosing && !core.supervisor.thread(threadId)) return
  await deliver(core, threadId, { op: { type: "shutdown" } }).catch((error: unknown) => {
    if (!(error instanceof ThreadArchived)) throw error
  })
}

/** A thread whose log cannot be read can still be archived or deleted. */
const entriesIfReadable = ({ stores }: Core, threadId: ThreadId): Promise<Entries> =>
  run(stores.of(threadId).journal(threadId)).then(entriesOf, (error: unknown) => {
    if (error instanceof RolloutCorrupt || error instanceof ThreadNotFound) return new Map()
    throw error
  })

export async function archive(core: Core, threadId: ThreadId): Promise<void> {
  refuseEphemeral(core, threadId)
  const { sessions, stores } = core
  if (sessions.get(threadId)?.liveThread?.materialized === false) throw new ThreadNotMaterialized({ threadId })
  await closeFirst(core, threadId)
  await run(stores.main.archive(threadId))
}

/** The thread and all its sub-agents, closed and archived ones too. Parents come first. */
async function treeOf(core: Core, rootId: ThreadId): Promise<ThreadId[]> {
  const tree = new Set([rootId])
  for (const parentThreadId of tree) {
    // A sub-agent that has had no turn is not listed.
    for (const { id } of subAgents.all(await entriesIfReadable(core, parentThreadId))) tree.add(id as ThreadId)
    for (const archived of [false, true]) {
      const query = { parentThreadId, archived, sortKey: "createdAt", direction: "asc", limit: 100 } as const
      let cursor: string | undefined
      do {
        const page = await run(core.stores.main.list({ ...query, cursor }))
        for (const { id } of page.data) tree.add(id)
        cursor = page.nextCursor ?? undefined
      } while (cursor)
    }
  }
  return [...tree]
}

/** The root goes last, so a deletion that was cut off is finished by repeating it. */
export async function remove(core: Core, rootId: ThreadId): Promise<void> {
  const { stores, hub } = core
  if (stores.isEphemeral(rootId)) return closeFirst(core, rootId).then(() => hub.nudge(rootId))
  const unlessGone = (error: unknown): void => {
    if (!(error instanceof ThreadNotFound) || error.threadId === rootId) throw error
  }
  const [, ...below] = await treeOf(core, rootId)
  for (const threadId of below) await refuseIfRunningElsewhere(core, threadId).catch(unlessGone)
  await closeFirst(core, rootId)
  // Until it was closed, the tree could grow.
  for (const threadId of new Set([...below, ...(await treeOf(core, rootId)).slice(1)].reverse())) {
    await closeFirst(core, threadId).catch(unlessGone)
    await run(stores.main.delete(threadId)).catch(unlessGone)
    core.handles.delete(threadId)
    hub.nudge(threadId)
  }
  await run(stores.main.delete(rootId))
  hub.nudge(rootId)
}
