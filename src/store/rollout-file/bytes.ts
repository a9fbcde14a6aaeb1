// A rollout's content as chunks of bytes. Offsets count uncompressed bytes, so compressing a file moves nothing.
import { randomUUID } from "node:crypto"
import { closeSync, fstatSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { RolloutCorrupt } from "../../protocol/errors.ts"
import { openUnlessDatabase } from "../sqlite/open-databases.ts"
import { unpack } from "./zstd.ts"

// Chunks start small, since most reads want only a header or the last few lines.
const FIRST_CHUNK_BYTES = 32 * 1024
const LARGEST_CHUNK_BYTES = 512 * 1024

export const isCompressed = (file: string): boolean => file.endsWith(".zst")

/** Each chunk is its own memory, so a view of it stays valid. With `reusesMemory`, the next chunk may overwrite it. */
export function chunks(file: string, start: number, end: number, reusesMemory = false): Generator<Buffer> {
  return isCompressed(file) ? unpackedChunks(file, start, end) : storedChunks(file, start, end, reusesMemory)
}

/** The last chunk first, each with its offset. */
export function* chunksBackwards(file: string, start: number, end: number): Generator<[Buffer, number]> {
  const fd = isCompressed(file) ? unpackedCopy(file, end) : openUnlessDatabase(file, "r")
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

/** zstd can only be read forwards, and the content may not fit in memory. The copy has no name, so no crash leaves it. */
function unpackedCopy(file: string, end: number): number {
  const path = join(tmpdir(), `threadloom-${randomUUID()}`)
  const fd = openSync(path, "wx+", 0o600)
  try {
    unlinkSync(path)
    for (const chunk of unpackedChunks(file, 0, end)) writeFileSync(fd, chunk)
    return fd
  } catch (error) {
    closeSync(fd)
    throw error
  }
}

function* storedChunks(file: string, start: number, end: number, reusesMemory = false): Generator<Buffer> {
  const fd = openUnlessDatabase(file, "r")
  try {
    let buffer: Buffer | undefined
    for (let offset = start, size = FIRST_CHUNK_BYTES; offset < end; size = grown(size)) {
      const length = Math.min(size, end - offset)
      if (!reusesMemory || buffer?.length !== length) buffer = Buffer.allocUnsafe(length)
      const chunk = buffer.subarray(0, readSync(fd, buffer, 0, length, offset))
      if (chunk.length === 0) return
      offset += chunk.length
      yield chunk
    }
  } finally {
    closeSync(fd)
  }
}

function* unpackedChunks(file: string, start: number, end: number): Generator<Buffer> {
  let offset = 0
  for (const block of unpack(storedChunks(file, 0, Infinity), file)) {
    const wanted = block.subarray(Math.max(0, start - offset), end - offset)
    if (wanted.length > 0) yield wanted
    offset += block.length
    if (offset >= end) return
  }
}

const grown = (size: number): number => Math.min(size * 2, LARGEST_CHUNK_BYTES)

export function readAt(fd: number, offset: number, length: number): Buffer {
  const buffer = Buffer.allocUnsafe(length)
  return buffer.subarray(0, readSync(fd, buffer, 0, length, offset))
}
