import { randomUUID } from "node:crypto"
import { writeFileSync } from "node:fs"
import { type FileHandle, open, rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"

const MEMORY_CHARS = 1024 * 1024

/** JSON that is complete but not yet sent. Little of it is in memory: the rest waits in an unlinked temporary file. */
export class Spool {
  #file: FileHandle | undefined
  #tail = ""

  /** Takes all of `pieces` or fails, so that a client never gets the start of an answer that has no end. */
  static async of(pieces: AsyncIterable<string>): Promise<Spool> {
    const spool = new Spool()
    try {
      for await (const piece of pieces) await spool.#add(piece)
      return spool
    } catch (error) {
      await spool.close()
      throw error
    }
  }

  async *read(): AsyncIterable<string | Uint8Array> {
    if (this.#file) yield* this.#file.createReadStream({ start: 0, highWaterMark: MEMORY_CHARS, autoClose: false })
    yield this.#tail
  }

  async close(): Promise<void> {
    await this.#file?.close()
  }

  async #add(piece: string): Promise<void> {
    this.#tail += piece
    if (!this.#file) {
      if (this.#tail.length < MEMORY_CHARS) return
      const path = join(tmpdir(), `threadloom-${randomUUID()}`)
      this.#file = await open(path, "wx+", 0o600)
      await rm(path)
    }
    writeFileSync(this.#file.fd, this.#tail)
    this.#tail = ""
  }
}
