// What pruning takes, and in which order, wherever threads are kept.
import { setImmediate as nextTick } from "node:timers/promises"
import { isUuid, parseThreadId, type ThreadId } from "../../protocol/ids.ts"
import type { SessionMeta } from "../../protocol/rollout.ts"
import type { Metadata, Page } from "../../protocol/thread.ts"
import type { PruneQuery } from "../contract.ts"

export const THREADS_PER_STEP = 100

export interface Candidate {
  id: ThreadId
  /** Whether it is dormant, and has no parent in the store. */
  isDormantRoot: boolean
  archived: boolean
  metadata: Metadata
}

/** A store's threads, as of the query's `untilMs`. */
export interface Prunable {
  /** The next `THREADS_PER_STEP` threads, drafts too, in order of id. */
  after(cursor: string): Candidate[] | Promise<Candidate[]>
  /** The thread and all below it, parents first. Empty unless every one of them is dormant. */
  dormantTree(threadId: ThreadId): ThreadId[] | Promise<ThreadId[]>
  /** Deletes one thread, in the same write that finds its tree dormant. False if it is not. */
  remove(threadId: ThreadId): Promise<boolean>
}

/** Parents go first, so that no thread which can still get a message finds its sub-agents gone. */
export async function pruneStep(threads: Prunable, query: PruneQuery): Promise<Page<ThreadId>> {
  const { cursor = "", metadata = {}, archived, dryRun, signal, onDeleted } = query
  const isChosen = (root: Candidate): boolean =>
    (archived ?? root.archived) === root.archived &&
    Object.entries(metadata).every(([name, value]) => root.metadata[name] === value)

  const candidates = await threads.after(cursor)
  const data: ThreadId[] = []
  for (const root of candidates.filter((each) => each.isDormantRoot && isChosen(each))) {
    if (signal?.aborted) return { data, nextCursor: cursor }
    for (const threadId of await threads.dormantTree(root.id)) {
      if (!dryRun && !(await threads.remove(threadId))) break
      data.push(threadId)
      if (!dryRun) onDeleted?.(threadId)
    }
  }
  await nextTick()
  return { data, nextCursor: candidates[THREADS_PER_STEP - 1]?.id ?? null }
}

/** `dormantTree` for a store that can answer at once. */
export function treeIfDormant(
  rootId: ThreadId,
  isDormant: (threadId: ThreadId) => boolean,
  childrenOf: (threadId: ThreadId) => readonly ThreadId[],
): ThreadId[] {
  const tree = new Set([rootId])
  for (const threadId of tree) {
    if (!isDormant(threadId)) return []
    for (const child of childrenOf(threadId)) tree.add(child)
  }
  return [...tree]
}

/** Older Codex files name the parent only in their source. */
export function parentOf({ parent_thread_id, source }: SessionMeta): ThreadId | null {
  const spawned = source as { subagent?: { thread_spawn?: { parent_thread_id?: unknown } } } | undefined
  const parent = parent_thread_id ?? spawned?.subagent?.thread_spawn?.parent_thread_id
  return isUuid(parent) ? parseThreadId(parent) : null
}
