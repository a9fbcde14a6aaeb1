// Carries out a plan, all or nothing. Whatever needs space is done first, beside the files; only renames follow. The
// journal knows of the patch before the disk does, so that `recoverPatch` can take over after a crash.
import { randomUUID } from "node:crypto"
import { access, constants, mkdir, open } from "node:fs/promises"
import { messageOf } from "../../protocol/errors.ts"
import { KeyedLock } from "../../store/rules/keyed-lock.ts"
import { digestOf } from "../digest.ts"
import type { ToolInvocation } from "../handler.ts"
import { atRealPath, statsOf } from "../real-path.ts"
import type { FileState, PlannedFile } from "./plan.ts"
import { applySwap, removeSpares, swapsOf, undoPatch, type PatchRecord, type Swap } from "./recover.ts"

const lock = new KeyedLock<"patch">()

/** Threads may share a directory, and two patches that read a file together would lose one's change. */
export const oneAtATime = <T>(work: () => Promise<T>): Promise<T> => lock.run("patch", work)

export async function writePlan(
  files: readonly PlannedFile[],
  call: Pick<ToolInvocation, "signal" | "recordPatch">,
): Promise<void> {
  const record = recordOf(files)
  const swaps = swapsOf(record)
  try {
    await call.recordPatch(record)
    // Not recursively, which would bring back a folder that has just been removed.
    for (const folder of record.folders) await atRealPath(folder, mkdir)
    for (const [index, file] of files.entries()) await stage(file, swaps[index]!)
    call.signal.throwIfAborted()
    for (const [index, file] of files.entries()) {
      await checkUnchanged(file)
      await applySwap(swaps[index]!)
    }
    await call.recordPatch({ ...record, isApplied: true })
  } catch (cause) {
    await undoPatch(record).catch((second: unknown) => {
      const kept = "earlier contents are kept in .patch-* files"
      throw new Error(`${messageOf(cause)}; undoing the rest failed too (${messageOf(second)}), and ${kept}`, { cause })
    })
    throw new Error(`${messageOf(cause)}; no file was changed`, { cause })
  }
  await removeSpares(record).catch(() => {})
}

const recordOf = (files: readonly PlannedFile[]): PatchRecord => ({
  id: randomUUID(),
  files: files.map(({ realPath, before, after }) => ({
    path: realPath,
    before: before && digestOf(before.bytes),
    after: after && digestOf(after.bytes),
  })),
  folders: [...new Set(files.flatMap(({ missingFolders }) => missingFolders))],
  isApplied: false,
})

async function stage({ realPath, before, after }: PlannedFile, { next, previous }: Swap): Promise<void> {
  if (!after) return
  // A rename would replace even a write-protected file.
  if (before) await access(realPath, constants.W_OK)
  await writeSpare(next, after)
  await writeSpare(previous, before ?? { bytes: Buffer.alloc(0), stats: null })
}

async function writeSpare(spare: string, { bytes, stats }: FileState): Promise<void> {
  const file = await atRealPath(spare, (path) => open(path, "wx", stats ? 0o600 : 0o666))
  try {
    await file.writeFile(bytes)
    await file.sync()
    if (!stats) return
    // Only root may give a file away.
    await file.chown(stats.uid, stats.gid).catch(() => {})
    await file.chmod(stats.mode)
  } finally {
    await file.close()
  }
}

/** Writing the spares takes time, in which someone may have saved the file. */
async function checkUnchanged({ path, realPath, before }: PlannedFile): Promise<void> {
  const now = await statsOf(realPath)
  if ((["ino", "size", "mtimeMs"] as const).some((field) => now?.[field] !== before?.stats?.[field])) {
    throw new Error(`${path} was changed by someone else meanwhile`)
  }
}
