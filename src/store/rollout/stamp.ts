// How to tell, without reading a file again, whether what was read of it still holds.
import { createHash } from "node:crypto"
import { closeSync, statSync } from "node:fs"
import { isCompressed, readAt } from "../rollout-file/bytes.ts"
import { openUnlessDatabase } from "../sqlite/open-databases.ts"

const FINGERPRINT_BYTES = 4096

export interface Stamp {
  path: string
  inode: number
  size: number
  modifiedAtMs: number
  /** Unlike the time of modification, no program can set this back. A move changes it too. */
  changedAtMs: number
}

export function requireStamp(path: string, stats = statSync(path)): Stamp {
  return { path, inode: stats.ino, size: stats.size, modifiedAtMs: stats.mtimeMs, changedAtMs: stats.ctimeMs }
}

export function stampOf(path: string): Stamp | undefined {
  try {
    const stats = statSync(path, { throwIfNoEntry: false })
    return stats && requireStamp(path, stats)
  } catch (error) {
    if (["ENOTDIR", "ELOOP"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined
    throw error
  }
}

export const stampText = (stamp: Stamp | undefined): string => JSON.stringify(stamp ?? null)

/** Whether it is the same file, at most moved or added to. */
export function continues(before: Stamp, now: Stamp): boolean {
  if (now.inode !== before.inode || isCompressed(now.path) !== isCompressed(before.path)) return false
  if (now.size !== before.size) return now.size > before.size && !isCompressed(now.path)
  return (
    now.modifiedAtMs === before.modifiedAtMs && (now.path !== before.path || now.changedAtMs === before.changedAtMs)
  )
}

/** Of both ends of a file's first `length` bytes. It tells a file that grew from one rewritten in place. */
export function fingerprint(path: string, length: number): string {
  if (length === 0 || isCompressed(path)) return ""
  const size = Math.min(length, FINGERPRINT_BYTES)
  const fd = openUnlessDatabase(path, "r")
  try {
    return createHash("sha256")
      .update(readAt(fd, 0, size))
      .update(readAt(fd, length - size, size))
      .digest("base64")
  } finally {
    closeSync(fd)
  }
}
