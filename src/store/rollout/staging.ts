// A whole new rollout is written aside first. It is moved into place only by a commit, so nobody sees half of one.
import { mkdir, open, readdir, rm, stat, writeFile } from "node:fs/promises"
import { join } from "node:path"
import { newId } from "../../protocol/ids.ts"
import type { RolloutRecord } from "../../protocol/rollout.ts"
import { syncFolder } from "../rollout-file/append.ts"
import { STAGING } from "./home.ts"
import { linesOf } from "./log.ts"

const CHUNK_BYTES = 256 * 1024
const ABANDONED_AFTER_MS = 86_400_000

const folderOf = (home: string): string => join(home, STAGING)

/** Gives the path of the file, which is on disk by then. */
export async function stage(home: string, content: Iterable<Buffer>): Promise<string> {
  await mkdir(folderOf(home), { recursive: true, mode: 0o700 })
  const path = join(folderOf(home), newId())
  const file = await open(path, "wx", 0o600)
  try {
    await writeFile(file, content)
    await file.datasync()
    syncFolder(folderOf(home))
    return path
  } catch (error) {
    await rm(path)
    throw error
  } finally {
    await file.close()
  }
}

export function* encoded(...parts: Iterable<RolloutRecord>[]): Generator<Buffer> {
  let lines: Buffer[] = []
  let bytes = 0
  for (const records of parts) {
    for (const record of records) {
      lines.push(linesOf([record]))
      if ((bytes += lines.at(-1)!.length) < CHUNK_BYTES) continue
      yield Buffer.concat(lines)
      ;[lines, bytes] = [[], 0]
    }
  }
  yield Buffer.concat(lines)
}

/** Removes what crashes have left behind. Call it only while the outbox is empty. */
export async function clearAbandoned(home: string): Promise<void> {
  for (const name of await readdir(folderOf(home))) {
    const path = join(folderOf(home), name)
    if ((await stat(path)).mtimeMs < Date.now() - ABANDONED_AFTER_MS) await rm(path)
  }
}
