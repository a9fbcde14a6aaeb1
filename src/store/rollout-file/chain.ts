// A paginated fork or revert begins a new file, whose header's `history_base` names the part of another that it follows.
import { RolloutCorrupt } from "../../protocol/errors.ts"
import type { HistoryBase } from "../../protocol/rollout.ts"
import { isCompressed } from "./bytes.ts"
import { parseObject } from "./json-line.ts"
import { readLines, readLinesBackwards } from "./lines.ts"
import { openSegment, type Segment } from "./records.ts"

const MAX_CHAIN_FILES = 10_000

/**
 * The files that make up a thread's history, the oldest first and `file` last. `locate` gives the path of a rollout id:
 * a base's `thread_id` is one, and differs from the thread's id when the base was itself begun by a revert.
 */
export function readChain(file: string, locate: (rolloutId: string) => string | undefined): Segment[] {
  let newer = openSegment(file)
  const chain = new Map([[file, newer]])
  for (let base = newer.header.history_base; base; base = newer.header.history_base) {
    const refuse = (problem: string): RolloutCorrupt =>
      new RolloutCorrupt({ source: newer.file, problem: `its history_base ${problem}` })
    const baseFile = locate(base.thread_id.toLowerCase())
    if (baseFile === undefined) throw refuse(`is the rollout ${base.thread_id}, whose file is missing`)
    if (chain.has(baseFile)) throw refuse(`leads back to ${baseFile}, which makes a cycle`)
    if (chain.size === MAX_CHAIN_FILES) throw refuse(`makes a chain of more than ${MAX_CHAIN_FILES} files`)
    const segment = openSegment(baseFile)
    const endOffset = endOfBase(baseFile, base)
    if (endOffset === undefined) throw refuse(`is ${baseFile}, which ends before record ${base.end_ordinal_exclusive}`)
    newer = { ...segment, endOffset }
    chain.set(baseFile, newer)
  }
  return [...chain.values()].reverse()
}

/** Where in `file` the part ends that `base` refers to. Undefined if the file is too short. */
export const endOfBase = (file: string, base: HistoryBase): number | undefined =>
  endsAsRecorded(file, base) ? base.end_byte_offset : findEnd(file, base)

/** The recorded offset is only a shortcut: saving the base with CRLF or a BOM moves its lines, but not its ordinals. */
function endsAsRecorded(file: string, base: HistoryBase): boolean {
  if (isCompressed(file)) return false
  const [last] = readLinesBackwards(file, 0, base.end_byte_offset)
  return (
    last?.terminated === true &&
    last.end === base.end_byte_offset &&
    ordinalOf(last.bytes) === base.end_ordinal_exclusive - 1
  )
}

function findEnd(file: string, base: HistoryBase): number | undefined {
  let end = 0
  let complete = false
  for (const line of readLines(file)) {
    const ordinal = ordinalOf(line.bytes)
    if (ordinal !== undefined && ordinal >= base.end_ordinal_exclusive) return end
    if (ordinal !== undefined || line.end <= base.end_byte_offset) end = line.end
    complete ||= ordinal === base.end_ordinal_exclusive - 1 || line.end >= base.end_byte_offset
  }
  return complete ? end : undefined
}

const LEADING_ORDINAL = /^\{"timestamp":"[^"\\]*","ordinal":(\d{1,15}),/

/** A line's ordinal, which does not depend on whether its payload can be read. */
export function ordinalOf(bytes: Buffer): number | undefined {
  const leading = LEADING_ORDINAL.exec(bytes.toString("latin1", 0, 96))
  if (leading) return Number(leading[1])
  const value = parseObject(bytes)
  return typeof value !== "string" && Number.isSafeInteger(value.ordinal) ? Number(value.ordinal) : undefined
}

/** The ordinal for the next record of a paginated file. One that a damaged or torn line took is not used again. */
export function nextOrdinal(file: string): number {
  for (const line of readLinesBackwards(file)) {
    const ordinal = ordinalOf(line.bytes)
    if (ordinal !== undefined) return ordinal + 1
  }
  return 0
}

const ORDINAL_OF_EACH_LINE = /(?<=^\{(?:"timestamp":"[^"\\]*",)?"ordinal":)\d+/gm

/** Lines of ours, numbered to follow what another program has appended. Codex hides what repeats an ordinal. */
export function renumberedFor(file: string, lines: Buffer): Buffer {
  let next: number | undefined
  const text = lines.toString("latin1").replace(ORDINAL_OF_EACH_LINE, () => {
    next ??= nextOrdinal(file)
    return String(next++)
  })
  return Buffer.from(text, "latin1")
}
