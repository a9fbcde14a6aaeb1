// Naming, archiving and deleting threads.
import { basename, join } from "node:path"
import { ThreadLeased, ThreadNotArchived, ThreadNotFound } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import { archivedPath, unarchivedPath, type RolloutFile } from "../rollout-file/layout.ts"
import { openSegment } from "../rollout-file/records.ts"
import { appendThreadName } from "../rollout-file/thread-names.ts"
import { unlessUnreadable } from "../rollout-file/unreadable.ts"
import { refuseIfBusy } from "../rules/journal.ts"
import { isPaginated } from "../rules/log.ts"
import type { JournalRow } from "../sqlite/journal.ts"
import { spending } from "../sqlite/reserve.ts"
import { RETAINED } from "./home.ts"
import { adopt, findFile, requireFile, type Parts } from "./parts.ts"
import { markDeleted, tidyUp } from "./tidying.ts"

export function rename(parts: Parts, threadId: ThreadId, name: string | null): Promise<void> {
  const { home, state, changes } = parts
  return changes.inTurn(threadId, async () => {
    const isDraft = state.read(() => state.journal.find(threadId))?.materialized === 0
    const file = isDraft ? undefined : await requireFile(parts, threadId)
    await state.db.write(() => touch(parts, threadId, file))
    appendThreadName(home.path, threadId, name, state.clock)
  })
}

/** Inside a write. A thread that only another program has written gets a row to hold the time, if its file reads. */
function touch(parts: Parts, threadId: ThreadId, file: RolloutFile | undefined): JournalRow | undefined {
  const { journal } = parts.state
  const row = journal.find(threadId) ?? (file && unlessUnreadable(() => adopt(parts, threadId, file)))
  if (row) journal.touch(row)
  return row
}

export function setArchived(parts: Parts, threadId: ThreadId, archived: boolean, evenIfBusy = false): Promise<void> {
  const { home, state, changes } = parts
  const destinationOf = ({ path }: RolloutFile): string => (archived ? archivedPath : unarchivedPath)(home.path, path)
  return changes.inTurn(threadId, async () => {
    const found = await findFile(parts, threadId)
    await changes.commit(threadId, () => {
      const files = found ? home.siblings(found) : []
      const [current] = files
      if (!archived && !current?.archived) throw new ThreadNotArchived({ threadId })
      if (!current) throw new ThreadNotFound({ threadId })
      const row = touch(parts, threadId, current)
      if (row) {
        state.journal.fence(row)
        if (archived && !current.archived && !evenIfBusy) refuseIfBusy(row)
        state.journal.setArchived(row, archived)
        state.setPath(row, current.archived === archived ? current.path : destinationOf(current))
      }
      for (const file of files.toReversed()) {
        if (file.archived === archived) continue
        state.outbox.add(threadId, { kind: "move", path: file.path, destination: destinationOf(file) })
      }
    })
    home.scan()
  })
}

export async function remove(parts: Parts, threadId: ThreadId): Promise<void> {
  const { changes } = parts
  await changes.queue(threadId, async () => {
    await changes.finish(threadId).catch((error: unknown) => {
      if (error instanceof ThreadLeased) throw error
      return spending(parts.state.reserve, () => abandonAppends(parts, threadId))
    })
    await removeIf(parts, threadId, () => true)
  })
  await tidyAfterDeletion(parts)
}

/** Tidying frees much of a deleted thread's space, but first needs some. */
export const tidyAfterDeletion = (parts: Parts): Promise<void> =>
  parts.state.reserve?.spendIfLow(() => tidyUp(parts)) ?? tidyUp(parts)

/**
 * Within a task. `isDue` is asked in the write that deletes. Whether a file's records may be part of a fork cannot be
 * told from the file, so it is retained until `tidyUp` knows.
 */
export async function removeIf(parts: Parts, threadId: ThreadId, isDue: () => boolean): Promise<boolean> {
  const { home, state, changes } = parts
  const found = await findFile(parts, threadId)
  const removeAll = (): boolean => {
    const files = found ? home.siblings(found) : []
    if (!isDue()) return false
    const row = state.journal.find(threadId)
    if (!row && files.length === 0) throw new ThreadNotFound({ threadId })
    if (row) {
      state.journal.fence(row)
      state.journal.remove(row)
    }
    markDeleted(parts, threadId)
    for (const file of files.toReversed()) {
      const { path } = file
      const destination = join(home.path, RETAINED, basename(path))
      const isFirstCopy = files.find(({ rolloutId }) => rolloutId === file.rolloutId) === file
      if (isFirstCopy && mayBeBase(parts, file)) state.outbox.add(threadId, { kind: "move", path, destination })
      else state.outbox.add(threadId, { kind: "remove", path })
    }
    return true
  }
  const isRemoved = await spending(state.reserve, () => changes.commit(threadId, removeAll))
  // Removing the files may need space too. If it fails even so, the outbox keeps it.
  await spending(state.reserve, () => changes.finish(threadId)).catch(() => {})
  return isRemoved
}

/** Records that cannot be written to the file must not keep their thread from being deleted. */
const abandonAppends = ({ state }: Parts, threadId: ThreadId): Promise<void> =>
  state.db.write(() => {
    const row = state.journal.find(threadId)
    if (row) state.journal.fence(row)
    state.outbox.discardAppends(threadId)
  })

function mayBeBase({ home }: Parts, { path, rolloutId }: RolloutFile): boolean {
  const segment = unlessUnreadable(() => openSegment(path))
  return home.retainedPath(rolloutId) === undefined && (segment === undefined || isPaginated(segment.header))
}
