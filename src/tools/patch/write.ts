// Carries out a plan, all or nothing. Whatever needs space is done first, beside the files; only renames follow.
import { randomUUID } from "node:crypto"
import { access, chmod, chown, constants, mkdir, rename, rm, rmdir, writeFile } from "node:fs/promises"
import { dirname, join } from "node:path"
import { messageOf } from "../../protocol/errors.ts"
import type { FileState, PlannedFile } from "./plan.ts"

type Step = () => Promise<unknown>

export async function writePlan(files: readonly PlannedFile[], signal: AbortSignal): Promise<void> {
  const undo: Step[] = []
  const spares: string[] = []
  const swaps: { apply: Step; revert: Step }[] = []

  function spareBeside(path: string): string {
    const spare = join(dirname(path), `.patch-${randomUUID()}`)
    spares.push(spare)
    return spare
  }
  async function stage(path: string, { bytes, stats }: FileState): Promise<string> {
    const spare = spareBeside(path)
    undo.push(() => rm(spare, { force: true }))
    await writeFile(spare, bytes, { flag: "wx", mode: stats ? 0o600 : 0o666, flush: true })
    if (!stats) return spare
    // Only root may give a file away.
    await chown(spare, stats.uid, stats.gid).catch(() => {})
    await chmod(spare, stats.mode)
    return spare
  }
  async function makeDirectory(path: string): Promise<void> {
    const first = await mkdir(path, { recursive: true })
    if (first === undefined) return
    undo.push(async () => {
      for (let made = path; made.length >= first.length; made = dirname(made)) await rmdir(made)
    })
  }

  try {
    for (const { realPath: path, before, after } of files) {
      if (!after) {
        const aside = spareBeside(path)
        swaps.push({ apply: () => rename(path, aside), revert: () => rename(aside, path) })
        continue
      }
      // A rename would replace even a write-protected file.
      await (before ? access(path, constants.W_OK) : makeDirectory(dirname(path)))
      const [next, previous] = [await stage(path, after), before && (await stage(path, before))]
      swaps.push({ apply: () => rename(next, path), revert: () => (previous ? rename(previous, path) : rm(path)) })
    }
    signal.throwIfAborted()
    for (const { apply, revert } of swaps) {
      await apply()
      undo.push(revert)
    }
  } catch (cause) {
    try {
      for (const step of undo.reverse()) await step()
    } catch (second) {
      const kept = "earlier contents are kept in .patch-* files"
      throw new Error(`${messageOf(cause)}; undoing the rest failed too (${messageOf(second)}), and ${kept}`, { cause })
    }
    throw new Error(`${messageOf(cause)}; no file was changed`, { cause })
  }
  await Promise.allSettled(spares.map((spare) => rm(spare, { force: true })))
}
