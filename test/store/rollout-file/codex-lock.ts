// Codex's side of its writer lock. test/peer/handover.peer.ts checks it against the real one.
import { closeSync, mkdirSync, openSync, rmSync } from "node:fs"
import { join } from "node:path"
import { flockSync } from "fs-ext-extra-prebuilt"
import { onTestFinished } from "vitest"

/** Throws EAGAIN if the thread has a writer. Gives the function with which Codex leaves. */
export function openAsCodex(home, name) {
  const path = join(home, "thread-writer-locks", `${name}.lock`)
  mkdirSync(join(home, "thread-writer-locks"), { recursive: true })
  let fd = openSync(path, "a+")
  const close = () => void (fd = fd && closeSync(fd))
  onTestFinished(close)
  flockSync(fd, "exnb")
  return () => {
    close()
    rmSync(path)
  }
}
