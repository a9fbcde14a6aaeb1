// Completes or undoes a patch that was cut off, and removes its spare files. It is idempotent, and never
// overwrites what someone has written since.
import { rename, rm, rmdir } from "node:fs/promises"
import { dirname, join } from "node:path"
import { digestOf } from "../digest.ts"
import { atRealPath, inFolder, statsOf } from "../real-path.ts"
import { stateOf } from "./plan.ts"

/** What the journal keeps of a patch while it is written. */
export type PatchRecord = {
  id: string
  /** With the digests of their contents, which are null where there is no file. */
  files: { path: string; before: string | null; after: string | null }[]
  /** The folders that the patch creates, each after its parent. */
  folders: string[]
  /** Whether every file is in place, so that only spare files are left to remove. */
  isApplied: boolean
}

/**
 * A file with its two spares. `next` holds the new contents until they are put in place. `previous` holds the old ones,
 * and is empty for a new file. It is written after `next` and removed before it, so if it is alone, the swap was made.
 */
export type Swap = PatchRecord["files"][number] & { next: string; previous: string }

export const swapsOf = ({ id, files }: PatchRecord): Swap[] =>
  files.map((file, index) => {
    const spare = join(dirname(file.path), `.patch-${id}-${index}`)
    return { ...file, next: `${spare}.new`, previous: `${spare}.old` }
  })

const move = (from: string, to: string): Promise<void> =>
  inFolder(dirname(from), (pinned) => rename(pinned(from), pinned(to)))

export const applySwap = ({ path, after, next, previous }: Swap): Promise<void> =>
  after === null ? move(path, previous) : move(next, path)

const revertSwap = ({ path, before, previous }: Swap): Promise<void> =>
  before === null ? atRealPath(path, rm) : move(previous, path)

/** The patch is undone, unless someone has already built on it and the rest of it can still be applied. */
export async function recoverPatch(record: PatchRecord): Promise<void> {
  if (record.isApplied) return removeSpares(record)
  const found = await inspect(record)
  if (found.builtOn.length === 0 || found.blocked.length > 0) return undoPatch(record)
  for (const swap of found.ready) await applySwap(swap)
  await removeSpares(record)
}

export async function undoPatch(record: PatchRecord): Promise<void> {
  for (const swap of (await inspect(record)).swapped.reverse()) await revertSwap(swap)
  await removeSpares(record)
}

export async function removeSpares(record: PatchRecord): Promise<void> {
  for (const { previous, next } of swapsOf(record)) {
    for (const spare of [previous, next]) if (await exists(spare)) await atRealPath(spare, rm)
  }
  // This removes only folders that are empty, and an applied patch has none.
  for (const folder of record.folders.toReversed()) await atRealPath(folder, rmdir).catch(() => {})
}

/** Of a file that is not swapped, whether it still can be. Of one that is, whether someone has changed it since. */
type Progress = "ready" | "blocked" | "swapped" | "builtOn"

async function inspect(record: PatchRecord): Promise<Record<Progress, Swap[]>> {
  const found: Record<Progress, Swap[]> = { ready: [], blocked: [], swapped: [], builtOn: [] }
  for (const swap of swapsOf(record)) found[await progressOf(swap)].push(swap)
  return found
}

async function progressOf({ path, before, after, next, previous }: Swap): Promise<Progress> {
  const [hasNext, hasPrevious] = [await exists(next), await exists(previous)]
  // What cannot be read as a file is neither version.
  const current = await stateOf(path).then(
    (state) => state && digestOf(state.bytes),
    () => undefined,
  )
  if (hasNext || !hasPrevious) return current === before && (hasNext || after === null) ? "ready" : "blocked"
  if (current === after) return "swapped"
  return current === before ? "blocked" : "builtOn"
}

const exists = (path: string): Promise<boolean> =>
  statsOf(path).then(Boolean, (error: NodeJS.ErrnoException) => {
    if (error.code !== "ENOTDIR") throw error
    return false
  })
