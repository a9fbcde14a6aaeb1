// A rollout's content as chunks of bytes. Offsets count uncompressed bytes, so compressing a file moves nothing.
import { closeSync, fstatSync, mkdtempSync, openSync, readSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Decompress } from "fzstd"
import { messageOf, RolloutCorrupt } from "../../protocol/errors.ts"

// Chunks start small, since most reads want only a header or the last few lines.
const FIRST_CHUNK_BYTES = 32 * 1024
const LARGEST_CHUNK_BYTES = 512 * 1024
/** Four bytes of zstd can stand for 128 KB, so this bounds what one step unpacks at 32 MB. */
const ZSTD_STEP_BYTES = 1024

export const isCompressed = (file: string): boolean => file.endsWith(".zst")

/** Each chunk is its own memory: a view of it stays valid. */
export function chunks(file: string, start: number, end: number): Generator<Buffer> {
  return isCompressed(file) ? unpackedChunks(file, start, end) : storedChunks(file, start, end)
}

/** The last chunk first, each with its offset. */
export function* chunksBackwards(file: string, start: number, end: number): Generator<[Buffer, number]> {
  if (!isCompressed(file)) return yield* storedChunksBackwards(file, start, end)
  // zstd can only be read forwards, and the content may not fit in memory.
  const folder = mkdtempSync(join(tmpdir(), "threadloom-"))
  try {
    const copy = join(folder, "unpacked")
    writeFileSync(copy, "")
    for (const chunk of unpackedChunks(file, 0, end)) writeFileSync(copy, chunk, { flag: "a" })
    yield* storedChunksBackwards(copy, start, end)
  } finally {
    rmSync(folder, { recursive: true })
  }
}

function* storedChunks(file: string, start: number, end: number): Generator<Buffer> {
  const fd = openSync(file, "r")
  try {
    for (let offset = start, size = FIRST_CHUNK_BYTES; offset < end; size = grown(size)) {
      const chunk = readAt(fd, offset, Math.min(size, end - offset))
      if (chunk.length === 0) return
      offset += chunk.length
      yield chunk
    }
  } finally {
    closeSync(fd)
  }
}

function* storedChunksBackwards(file: string, start: number, end: number): Generator<[Buffer, number]> {
  const fd = openSync(file, "r")
  try {
    for (let offset = Math.min(end, fstatSync(fd).size), size = FIRST_CHUNK_BYTES; offset > start; size = grown(size)) {
      const length = Math.min(size, offset - start)
      offset -= length
      const chunk = readAt(fd, offset, length)
      if (chunk.length < length)
        throw new RolloutCorrupt({ source: file, problem: "it was shortened while being read" })
      yield [chunk, offset]
    }
  } finally {
    closeSync(fd)
  }
}

function* unpackedChunks(file: string, start: number, end: number): Generator<Buffer> {
  let offset = 0
  for (const block of unpackedBlocks(file)) {
    const wanted = block.subarray(Math.max(0, start - offset), end - offset)
    if (wanted.length > 0) yield wanted
    offset += block.length
    if (offset >= end) return
  }
}

function* unpackedBlocks(file: string): Generator<Buffer> {
  const blocks: Buffer[] = []
  const zstd = new Decompress((block) => blocks.push(Buffer.from(block)))
  const unpack = (bytes: Uint8Array, last: boolean): Buffer[] => {
    try {
      zstd.push(bytes, last)
    } catch (cause) {
      throw new RolloutCorrupt({ source: file, problem: `it cannot be decompressed: ${messageOf(cause)}` })
    }
    return blocks.splice(0)
  }
  for (const chunk of storedChunks(file, 0, Infinity)) {
    for (let at = 0; at < chunk.length; at += ZSTD_STEP_BYTES) {
      yield* unpack(chunk.subarray(at, at + ZSTD_STEP_BYTES), false)
    }
  }
  yield* unpack(new Uint8Array(), true)
}

const grown = (size: number): number => Math.min(size * 2, LARGEST_CHUNK_BYTES)

export function readAt(fd: number, offset: number, length: number): Buffer {
  const buffer = Buffer.allocUnsafe(length)
  return buffer.subarray(0, readSync(fd, buffer, 0, length, offset))
}
