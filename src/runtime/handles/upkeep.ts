// Backup and pruning. Both are the store's work, so they load no thread, and in a cluster need no runner.
import * as z from "zod"
import { StoreUnsupported } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import { parse } from "../../protocol/parse.ts"
import type { Metadata } from "../../protocol/thread.ts"
import { pathOf } from "../../store/rules/options.ts"
import { rethrow, type Core } from "./core.ts"
import * as shapes from "../shapes.ts"
import { run } from "../stores.ts"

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

const Prune = z.strictObject({
  olderThanMs: z.number().nonnegative(),
  metadata: shapes.Metadata.optional(),
  archived: z.boolean().optional(),
  dryRun: z.boolean().default(false),
  includeCodex: z.boolean().default(false),
  signal: z.instanceof(AbortSignal).optional(),
  onDeleted: z
    .custom<(threadId: ThreadId) => unknown>((value) => typeof value === "function", "must be a function")
    .optional(),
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
  const { olderThanMs, onDeleted, ...choice } = parse(Prune, options, "")
  if (!store.prune) throw new StoreUnsupported({ operation: "prune threads" })
  const untilMs = Math.max(0, Math.floor(Date.now() - olderThanMs))
  const threadIds = new Set<ThreadId>()
  function note(threadId: ThreadId): void {
    if (threadIds.has(threadId)) return
    threadIds.add(threadId)
    if (choice.dryRun) return
    tellGone(core, threadId)
    // A listener that fails must not leave a tree half deleted.
    new Promise((resolve) => resolve(onDeleted?.(threadId))).catch((error: unknown) =>
      core.config.report(error, threadId),
    )
  }
  let cursor: string | undefined
  do {
    core.assertOpen()
    choice.signal?.throwIfAborted()
    const step = await run(store.prune({ ...choice, untilMs, cursor, onDeleted: note }))
    step.data.forEach(note)
    cursor = step.nextCursor ?? undefined
  } while (cursor !== undefined)
  return { threadIds: [...threadIds] }
}

/** A loaded thread would otherwise find that it is gone only when it next writes. */
function tellGone({ supervisor, hub }: Core, threadId: ThreadId): void {
  supervisor.fence(threadId)
  hub.nudge(threadId)
}
