// A backup or an export is made beside its destination, and gets its name only once it is whole and on disk.
import { mkdtempSync, renameSync, rmSync } from "node:fs"
import { link, lstat, mkdir, rename, rm } from "node:fs/promises"
import { dirname, join } from "node:path"
import { InvalidInput } from "../../protocol/errors.ts"
import { flushFolder } from "../rollout-file/append.ts"

/** `write` makes a file or a folder at the path that it is given. */
export async function writeBackup(destination: string, write: (path: string) => Promise<void>): Promise<void> {
  await refuseTaken(destination)
  await mkdir(dirname(destination), { recursive: true, mode: 0o700 })
  const aside = mkdtempSync(`${destination}.partial-`)
  const onExit = (): void => abandon(aside)
  process.once("exit", onExit)
  try {
    const copy = join(aside, "copy")
    await write(copy)
    // A link replaces nothing. Folders, and some file systems, have none.
    await link(copy, destination)
      .catch(() => refuseTaken(destination).then(() => rename(copy, destination)))
      .catch((error: unknown) => refuseTaken(destination).then(() => Promise.reject(error)))
    await flushFolder(dirname(destination))
  } finally {
    await rm(aside, { recursive: true, force: true }).finally(() => process.off("exit", onExit))
  }
}

/** Renamed first, so that a write which is still under way cannot add to the folder while it is emptied. */
function abandon(folder: string): void {
  try {
    renameSync(folder, `${folder}-abandoned`)
    rmSync(`${folder}-abandoned`, { recursive: true, force: true })
  } catch {
    // It was being removed already, or cannot be. The process is ending either way.
  }
}

/** SQLite would apply a log that another database has left there to the copy. */
async function refuseTaken(destination: string): Promise<void> {
  for (const path of [destination, `${destination}-wal`]) {
    const isTaken = await lstat(path).then(Boolean, () => false)
    if (isTaken) throw new InvalidInput({ field: "destination", problem: `${path} already exists` })
  }
}
