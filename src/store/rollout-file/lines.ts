// The lines of a rollout, as bytes. Only 0x0A ends a line, and blank lines are counted but never given out.
// Reads are synchronous and lazy, so they fit inside a database transaction; leaving the loop closes the file.
// `node:readline` and n-readlines also split at 0x0D, give no offsets, and take 13 and 7 times the CPU on a 119 MB file.
import { RolloutCorrupt } from "../../protocol/errors.ts"
import { chunks, chunksBackwards } from "./bytes.ts"

export const MAX_LINE_BYTES = 128 * 1024 * 1024
export const LINE_FEED = 0x0a

/** A place to continue from. */
export interface Position {
  offset: number
  /** The number of the line that the offset lies in, from 1. */
  line: number
}

export const FILE_START: Position = { offset: 0, line: 1 }

export interface Line {
  /** Without byte order mark, line ending or surrounding white space. Never empty. */
  bytes: Buffer
  start: number
  /** Just past the line feed. */
  end: number
  /** False for a last line without a line feed, which may be whole, torn or still being written. */
  terminated: boolean
}

export interface NumberedLine extends Line {
  number: number
}

export const positionAfter = (line: NumberedLine): Position => ({
  offset: line.end,
  line: line.terminated ? line.number + 1 : line.number,
})

/** With `reusesMemory`, a line's bytes are valid only until the next line is read. */
export function* readLines(
  file: string,
  from = FILE_START,
  endOffset = Infinity,
  reusesMemory = false,
): Generator<NumberedLine> {
  let { offset: start, line: number } = from
  let begun: Buffer[] = []
  let begunBytes = 0
  for (const chunk of chunks(file, start, endOffset, reusesMemory)) {
    let at = 0
    for (let feed = chunk.indexOf(LINE_FEED); feed >= 0; feed = chunk.indexOf(LINE_FEED, at)) {
      const length = begunBytes + feed - at
      if (length > MAX_LINE_BYTES) throw tooLong(file, `line ${number}`)
      const bytes =
        begunBytes === 0 ? trimmed(chunk, at, feed) : trimmed(Buffer.concat([...begun, chunk.subarray(0, feed)]))
      const end = start + length + 1
      if (begunBytes > 0) [begun, begunBytes] = [[], 0]
      if (bytes.length > 0) yield { bytes, start, end, terminated: true, number }
      start = end
      number += 1
      at = feed + 1
    }
    if (at < chunk.length) begun.push(reusesMemory ? Buffer.from(chunk.subarray(at)) : chunk.subarray(at))
    begunBytes += chunk.length - at
    if (begunBytes > MAX_LINE_BYTES) throw tooLong(file, `line ${number}`)
  }
  const bytes = trimmed(Buffer.concat(begun))
  if (bytes.length > 0) yield { bytes, start, end: start + begunBytes, terminated: false, number }
}

/** The same lines as `readLines`, the last first. Costs what it reads, except in a compressed file. */
export function* readLinesBackwards(file: string, startOffset = 0, endOffset = Infinity): Generator<Line> {
  let tail: Buffer[] = []
  let tailBytes = 0
  let terminated = false
  const keep = (piece: Buffer, offset: number): void => {
    tail.push(piece)
    tailBytes += piece.length
    if (tailBytes > MAX_LINE_BYTES) throw tooLong(file, `the line that ends at byte ${offset + tailBytes}`)
  }
  function* finish(start: number): Generator<Line> {
    const bytes = trimmed(tail.length === 1 ? tail[0]! : Buffer.concat(tail.reverse()))
    const line = { bytes, start, end: start + tailBytes + Number(terminated), terminated }
    tail = []
    tailBytes = 0
    terminated = true
    if (bytes.length > 0) yield line
  }
  for (const [chunk, offset] of chunksBackwards(file, startOffset, endOffset)) {
    let rest = chunk
    for (let feed = rest.lastIndexOf(LINE_FEED); feed >= 0; feed = rest.lastIndexOf(LINE_FEED)) {
      keep(rest.subarray(feed + 1), offset + feed + 1)
      yield* finish(offset + feed + 1)
      rest = rest.subarray(0, feed)
    }
    keep(rest, offset)
  }
  yield* finish(startOffset)
}

/** Any line may open with a byte order mark: files get joined with `cat`. */
function trimmed(buffer: Buffer, start = 0, end = buffer.length): Buffer {
  if (end - start >= 3 && buffer[start] === 0xef && buffer[start + 1] === 0xbb && buffer[start + 2] === 0xbf) start += 3
  while (start < end && isSpace(buffer[start])) start += 1
  while (start < end && isSpace(buffer[end - 1])) end -= 1
  return buffer.subarray(start, end)
}

const isSpace = (byte: number | undefined): boolean => byte === 0x20 || byte === 0x09 || byte === 0x0d

const tooLong = (source: string, which: string): RolloutCorrupt =>
  new RolloutCorrupt({ source, problem: `${which} is longer than the limit of ${MAX_LINE_BYTES / 1024 / 1024} MB` })
