// Resuming, naming, archiving and deleting threads.
import * as z from "zod"
import {
  ModelMissing,
  ThreadArchived,
  ThreadEphemeral,
  ThreadLeased,
  ThreadNotMaterialized,
} from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import { parse } from "../protocol/parse.ts"
import { entriesOf, hasUnfinishedWork } from "../tasks/journal.ts"
import type { Core } from "./core.ts"
import { deliver } from "./delivery.ts"
import { canCarryOn } from "./patrol.ts"
import { run } from "./stores.ts"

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

/** Ends the thread's turns, waiters and sub-agents. One with none of them need not be loaded for that. */
async function closeFirst(core: Core, threadId: ThreadId): Promise<void> {
  const { stores, supervisor } = core
  const store = stores.of(threadId)
  const hasWork = await run(store.journal(threadId)).then(
    (journal) => hasUnfinishedWork(entriesOf(journal)),
    // A thread that cannot be read can still be put away.
    () => false,
  )
  if (!hasWork && !supervisor.thread(threadId)) return
  await deliver(core, threadId, { op: { type: "shutdown" } }).catch((error: unknown) => {
    if (!(error instanceof ThreadArchived || error instanceof ModelMissing)) throw error
  })
}

export async function archive(core: Core, threadId: ThreadId): Promise<void> {
  refuseEphemeral(core, threadId)
  const { sessions, stores } = core
  if (sessions.get(threadId)?.liveThread?.materialized === false) throw new ThreadNotMaterialized({ threadId })
  await closeFirst(core, threadId)
  await run(stores.main.archive(threadId))
}

export async function remove(core: Core, threadId: ThreadId): Promise<void> {
  const wasEphemeral = core.stores.isEphemeral(threadId)
  await closeFirst(core, threadId)
  if (!wasEphemeral) await run(core.stores.main.delete(threadId))
  core.hub.nudge(threadId)
}
