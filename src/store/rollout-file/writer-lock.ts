// Codex's lock on a thread: an exclusive flock on `thread-writer-locks/<id>.lock`, for as long as it has the thread open.
// Ours is a shared flock on the same file, which keeps Codex out but none of our own processes.
// Lock files are made and removed only under `.coordination.lock`, so nobody locks a file that is about to be removed.
import { closeSync, existsSync, mkdirSync, unlinkSync } from "node:fs"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import type { ThreadId } from "../../protocol/ids.ts"
import { openLocked, whileLocked } from "./flock.ts"
import { unlessUnreadable } from "./unreadable.ts"

const FOLDER = "thread-writer-locks"
const COORDINATION_TIMEOUT_MS = 10_000
const COORDINATION_RETRY_MS = 2

const lockPath = (home: string, threadId: ThreadId): string => join(home, FOLDER, `${threadId}.lock`)
const coordinationPath = (home: string): string => join(home, FOLDER, ".coordination.lock")

/** The descriptor that holds the lock, or undefined if Codex has the thread open. */
export async function lockThread(home: string, threadId: ThreadId): Promise<number | undefined> {
  mkdirSync(join(home, FOLDER), { recursive: true, mode: 0o700 })
  const deadline = performance.now() + COORDINATION_TIMEOUT_MS
  let fd: number | undefined
  const lock = (): unknown => (fd = openLocked(lockPath(home, threadId), "a+", "shared"))
  while (!whileLocked(coordinationPath(home), "a+", "shared", lock)) {
    if (performance.now() > deadline) throw new Error(`another process keeps ${coordinationPath(home)} locked`)
    await sleep(COORDINATION_RETRY_MS)
  }
  return fd
}

/** Removes the lock file too, unless someone else is using it. */
export function unlockThread(home: string, threadId: ThreadId, fd: number): void {
  closeSync(fd)
  const path = lockPath(home, threadId)
  try {
    whileLocked(coordinationPath(home), "r", "exclusive", () => {
      if (whileLocked(path, "r", "exclusive", () => {})) unlinkSync(path)
    })
  } catch {
    // A lock file that stays locks nothing, and its next holder removes it.
  }
}

/** Writes nothing, and the answer may be out of date at once. */
export function isOpenInCodex(home: string, threadId: ThreadId): boolean {
  const path = lockPath(home, threadId)
  return existsSync(path) && unlessUnreadable(() => whileLocked(path, "r", "shared", () => {})) === false
}
