// Backup and pruning. Both are the store's work, so they load no thread, and in a cluster need no runner.
import * as z from "zod"
import { StoreUnsupported } from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import { parse } from "../protocol/parse.ts"
import type { Metadata } from "../protocol/thread.ts"
import { pathOf } from "../store/rules/options.ts"
import { rethrow, type Core } from "./core.ts"
import * as shapes from "./shapes.ts"
import { run } from "./stores.ts"

export interface Upkeep {
  /**
   * Copies the store as it is at one moment, while turns go on. `destination` must not exist. It becomes a file for
   * `sqliteStore`, or from a rollout store a home. A PostgreSQL store fails with `StoreUnsupported`: use `pg_dump`.
   */
  backup(destination: string): Promise<void>
  /**
   * Deletes the threads, drafts too, that nothing has changed for a while. One with an open or queued turn or an open
   * waiter stays. A thread and its sub-agents go only if all of them may.
   */
  prune(options: PruneOptions): Promise<PruneResult>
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
  /** Stops the pruning after the step that is under way. What has been deleted stays so. */
  signal?: AbortSignal
}

export interface PruneResult {
  threadIds: ThreadId[]
}

const Prune = z.strictObject({
  olderThanMs: z.number().nonnegative(),
  metadata: shapes.Metadata.optional(),
  archived: z.boolean().optional(),
  dryRun: z.boolean().default(false),
  signal: z.instanceof(AbortSignal).optional(),
})

/** @internal */
export const upkeep = (core: Core): Upkeep => ({
  backup: (destination) => backup(core, destination).catch((error: unknown) => rethrow(core, error)),
  prune: (options) => prune(core, options).catch((error: unknown) => rethrow(core, error)),
})

async function backup(core: Core, destination: string): Promise<void> {
  const store = core.stores.main
  core.assertOpen()
  if (!store.backup) throw new StoreUnsupported({ operation: "make a backup" })
  await run(store.backup(pathOf("destination", destination)))
}

async function prune(core: Core, options: PruneOptions): Promise<PruneResult> {
  const store = core.stores.main
  const { olderThanMs, signal, ...choice } = parse(Prune, options, "")
  if (!store.prune) throw new StoreUnsupported({ operation: "prune threads" })
  const untilMs = Math.max(0, Math.floor(Date.now() - olderThanMs))
  const threadIds: ThreadId[] = []
  let cursor: string | undefined
  do {
    core.assertOpen()
    signal?.throwIfAborted()
    const step = await run(store.prune({ ...choice, untilMs, cursor }))
    if (!choice.dryRun) for (const threadId of step.data) tellGone(core, threadId)
    threadIds.push(...step.data)
    cursor = step.nextCursor ?? undefined
  } while (cursor !== undefined)
  return { threadIds }
}

/** A loaded thread would otherwise find that it is gone only when it next writes. */
function tellGone({ supervisor, hub }: Core, threadId: ThreadId): void {
  supervisor.fence(threadId)
  hub.nudge(threadId)
}
