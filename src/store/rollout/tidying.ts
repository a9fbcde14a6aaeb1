// What follows a deletion: taking the thread's text out of every other place that has some.
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import type { ThreadId } from "../../protocol/ids.ts"
import { eraseThreadNames } from "../rollout-file/thread-names.ts"
import { eraseForgotten, forget, scrub } from "./erasing.ts"
import { DELETING } from "./home.ts"
import { IndexFile, indexPath, removeOlderIndex } from "./index-file.ts"
import type { Parts } from "./parts.ts"
import { trimRetained } from "./retained.ts"
import { clearAbandoned } from "./staging.ts"

/** Inside the write that deletes. The mark outlives the process, and stays until a `tidyUp` has done everything. */
export function markDeleted({ home }: Parts, threadId: ThreadId): void {
  mkdirSync(join(home.path, DELETING), { recursive: true, mode: 0o700 })
  writeFileSync(join(home.path, DELETING, threadId), "", { mode: 0o600 })
}

/**
 * Does nothing unless a thread is marked. It never fails, since the threads are gone by now: what a full disk or a busy
 * home leaves undone is tried again by the next deletion, and by the next writer that opens the home.
 */
export async function tidyUp(parts: Parts): Promise<void> {
  const { home, state, index, catalog } = parts
  const folder = join(home.path, DELETING)
  let isDone = true
  async function attempt(step: () => unknown): Promise<void> {
    try {
      if ((await step()) === false) isDone = false
    } catch {
      isDone = false
    }
  }
  let marked: ThreadId[] = []
  await attempt(() => existsSync(folder) && (marked = readdirSync(folder) as ThreadId[]))
  if (marked.length === 0) return

  // A write of its own waits for another process's deletion, whose mark comes before its commit.
  await attempt(() => state.db.write(() => home.scan()))
  await attempt(() => parts.changes.settleAll())
  const isGone = (id: ThreadId): boolean => state.read(() => !state.journal.find(id) && !home.known(id))
  await attempt(() => eraseThreadNames(home.path, marked.filter(isGone)))
  await attempt(() => index.use((db) => catalog.update(db).then(() => eraseForgotten(db))))
  await attempt(() => trimRetained(parts))
  await attempt(() => clearAbandoned(home.path, state))
  await attempt(() => clearCache(parts, marked))
  await attempt(() => scrub(state.db))
  if (isDone) await attempt(() => marked.forEach((id) => rmSync(join(folder, id), { force: true })))
}

/** The index that this user's read-only stores keep. Another user's drops the threads at its next listing or search. */
async function clearCache({ home }: Parts, threadIds: readonly ThreadId[]): Promise<boolean> {
  const cache = new IndexFile(indexPath(home.path, true))
  removeOlderIndex(cache.path)
  if (!existsSync(cache.path)) return true
  try {
    return await cache.use(async (db) => {
      await db.write(() => threadIds.forEach((id) => home.known(id) ?? forget(db, id)))
      return eraseForgotten(db)
    })
  } finally {
    await cache.close()
  }
}
