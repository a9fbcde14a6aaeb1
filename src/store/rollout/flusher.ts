// Flushes appended files in the background. No commit waits for it: the state database holds the lines until it is done.
import { dirname } from "node:path"
import type { ThreadId } from "../../protocol/ids.ts"
import { flushFile, flushFolder, foldersOutwards } from "../rollout-file/append.ts"
import type { Unflushed } from "./outbox.ts"
import type { State } from "./state.ts"

/** The commits of a short turn then share one flush. */
const DELAY_MS = 100

export class Flusher {
  readonly #home: string
  readonly #state: State
  #timer: NodeJS.Timeout | undefined
  #round: Promise<void> | undefined
  #closed = false

  constructor(home: string, state: State) {
    this.#home = home
    this.#state = state
  }

  schedule(): void {
    if (this.#timer || this.#closed || this.#state.outbox.unflushed.size === 0) return
    this.#timer = setTimeout(() => {
      this.#round = this.#flush().then(() => {
        this.#timer = undefined
        this.schedule()
      })
    }, DELAY_MS).unref()
  }

  async close(): Promise<void> {
    this.#closed = true
    clearTimeout(this.#timer)
    await this.#round
    await this.#flush()
  }

  /** What cannot be flushed is pending again, and so fails the next read or write of its thread if the fault lasts. */
  async #flush(): Promise<void> {
    const { db, outbox } = this.#state
    const all = [...outbox.unflushed]
    const flushed: [ThreadId, Unflushed][] = []
    const folders = new Set<string>()
    // One at a time, to leave the disk and the thread pool to those who wait for them.
    for (const [threadId, unflushed] of all) {
      const { path, isNew } = unflushed
      try {
        await flushFile(path)
        for (const folder of isNew ? foldersOutwards(dirname(path), this.#home) : []) {
          if (folders.has(folder)) continue
          await flushFolder(folder)
          folders.add(folder)
        }
        flushed.push([threadId, unflushed])
      } catch {
        outbox.unflushed.delete(threadId)
      }
    }
    if (flushed.length === 0) return
    await db.write(() => flushed.forEach(([id, { action }]) => outbox.discardThrough(id, action))).catch(() => {})
    for (const [id, unflushed] of flushed) if (outbox.unflushed.get(id) === unflushed) outbox.unflushed.delete(id)
  }
}
