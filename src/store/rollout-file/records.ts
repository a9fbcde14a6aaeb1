// From one file's lines to its records. A file of 2025, from before the `{type, payload}` envelope, reads like any other.
import { flatReader, isFlatHeader } from "../../history/codec/flat-2025.ts"
import { readHeader } from "../../history/projection/projection.ts"
import { RolloutCorrupt } from "../../protocol/errors.ts"
import type { RolloutRecord, SessionMeta } from "../../protocol/rollout.ts"
import { parseObject } from "./json-line.ts"
import { FILE_START, type NumberedLine, type Position, readLines, readLinesBackwards } from "./lines.ts"

/** How many lines may be damaged or foreign before the header. */
const HEADER_SEARCH_LINES = 10

/** A rollout file, whole or up to an offset. Plain JSON, so that it can be stored or sent to a worker. */
export interface Segment {
  file: string
  header: SessionMeta
  /** Where the header's line begins. */
  headerOffset: number
  flat: boolean
  /** Absent for a thread's current file, which may grow. */
  endOffset?: number
}

/** What one line held: one record (in a flat file any number), or none and the reason. */
export interface Entry {
  line: NumberedLine
  records: readonly RolloutRecord[]
  problem?: string
}

export interface ReadOptions {
  from?: Position
  /** A line for which this is true is not parsed, and gives an entry without records. Not asked in a flat file. */
  skip?: (bytes: Buffer) => boolean
  /** Makes an entry's `line.bytes` valid only until the next entry is read, which leaves far less garbage. */
  reusesMemory?: boolean
}

/** Reads the header and no further. */
export function openSegment(file: string): Segment {
  let firstProblem: string | undefined
  let searched = 0
  for (const line of readLines(file)) {
    const value = parseObject(line.bytes)
    const flat = typeof value !== "string" && isFlatHeader(value)
    const found = typeof value === "string" ? { problem: value } : readHeader(flat ? flatReader()(value)[0] : value)
    if ("header" in found) return { file, header: found.header, headerOffset: line.start, flat }
    firstProblem ??= `it does not begin with a rollout header (line ${line.number}: ${wrongForm(line.bytes) ?? found.problem})`
    // Any later header is an ancestor's, copied by a fork, and must not stand in for the thread's own.
    if (++searched === HEADER_SEARCH_LINES || line.bytes.includes('"session_meta"')) break
  }
  throw new RolloutCorrupt({ source: file, problem: firstProblem ?? "the file is empty" })
}

/** The ways in which a tool turns a rollout into something that looks much like one. */
function wrongForm(bytes: Buffer): string | undefined {
  if (bytes.includes("}\r{")) return "the lines end in a carriage return alone, and need a line feed"
  const opening = bytes.toString("latin1", 0, 2)
  if (opening === "[" || opening === "[{") return "this is a JSON array, where a rollout has one object a line"
  return opening === "{" ? "this JSON is spread over lines, where a rollout has one object a line" : undefined
}

/** One entry for each line that is not blank, the header's included. */
export function* readEntries(segment: Segment, options: ReadOptions = {}): Generator<Entry> {
  const { from = FILE_START, skip, reusesMemory } = options
  // What a flat line means depends on those before it, so a flat file is always read from its start.
  const convert = segment.flat ? flatReader() : undefined
  for (const line of readLines(segment.file, convert ? FILE_START : from, segment.endOffset, reusesMemory)) {
    const entry = !convert && skip?.(line.bytes) ? { line, records: [] } : entryOf(line, segment, convert)
    if (line.start >= from.offset) yield entry
  }
}

/** The records of `readEntries`, the last first. */
export function* readRecordsBackwards(segment: Segment): Generator<RolloutRecord> {
  if (segment.flat) return yield* [...readEntries(segment)].flatMap(({ records }) => records).reverse()
  for (const line of readLinesBackwards(segment.file, segment.headerOffset, segment.endOffset)) {
    const value = parseObject(line.bytes)
    if (typeof value !== "string") yield value as unknown as RolloutRecord
  }
}

function entryOf(line: NumberedLine, segment: Segment, convert?: (line: unknown) => RolloutRecord[]): Entry {
  const value = parseObject(line.bytes)
  if (typeof value === "string") {
    return { line, records: [], problem: line.terminated ? value : "it was cut off, or is still being written" }
  }
  if (line.start < segment.headerOffset) return { line, records: [], problem: "it comes before the header" }
  return { line, records: convert ? convert(value) : [value as unknown as RolloutRecord] }
}
