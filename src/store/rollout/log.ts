// A chain of files as one log: to read it, to cut it, and to write its lines.
import { statSync } from "node:fs"
import type { ThreadId } from "../../protocol/ids.ts"
import { excessOf } from "../../protocol/json-limits.ts"
import type { HistoryBase, RolloutRecord, SessionMeta } from "../../protocol/rollout.ts"
import type { SortDirection } from "../../protocol/thread.ts"
import { isCompressed } from "../rollout-file/bytes.ts"
import { ordinalOf } from "../rollout-file/chain.ts"
import { encodeLines, LINE_LIMITS } from "../rollout-file/json-line.ts"
import { parseRolloutPath } from "../rollout-file/layout.ts"
import { MAX_LINE_BYTES, readLinesBackwards, type Line } from "../rollout-file/lines.ts"
import {
  readEntries,
  readRecordsBackwards,
  type Entry,
  type ReadOptions,
  type Segment,
} from "../rollout-file/records.ts"
import { isPaginated, leadsIntoTurn, marksTurnStart, numbered, withoutBase } from "../rules/log.ts"

/** The chain as it is now, whatever is appended later. */
export const frozen = (chain: readonly Segment[]): Segment[] =>
  chain.map((segment) =>
    isCompressed(segment.file) ? segment : { endOffset: statSync(segment.file).size, ...segment },
  )

/** The log up to a place in it, which counts bytes through the files one after another. */
export function cutAt(chain: readonly Segment[], place: number): Segment[] {
  const [first, ...rest] = chain as [Segment, ...Segment[]]
  const { endOffset = Infinity } = first
  return place <= endOffset || rest.length === 0
    ? [{ ...first, endOffset: place }]
    : [first, ...cutAt(rest, place - endOffset)]
}

/** What a new file must say to continue the chain. */
export function baseAfter(chain: readonly Segment[]): HistoryBase {
  const { file, endOffset, header } = chain.at(-1)!
  const thread_id = parseRolloutPath(file, false)!.rolloutId as ThreadId
  let end_byte_offset: number | undefined
  let end_ordinal_exclusive = (header.history_base?.end_ordinal_exclusive ?? 0) + 1
  for (const line of readLinesBackwards(file, 0, endOffset)) {
    end_byte_offset ??= line.end
    const ordinal = ordinalOf(line.bytes)
    if (ordinal === undefined) continue
    end_ordinal_exclusive = ordinal + 1
    break
  }
  return { thread_id, end_ordinal_exclusive, end_byte_offset: end_byte_offset ?? 0 }
}

/** Whether the line only opens one of a paginated log's files. It must not undo what records before it have said. */
export const opensFile = ({ header, headerOffset }: Segment, { start }: Line): boolean =>
  start === headerOffset && isPaginated(header)

/** A file's entries, as the reducer is to see them. */
export function* historyEntries(segment: Segment, options: ReadOptions): Generator<Entry> {
  for (const entry of readEntries(segment, options))
    yield opensFile(segment, entry.line) ? { ...entry, records: [] } : entry
}

/** The header as it is written, with the fields that we do not know. */
export function headerRecordOf(segment: Segment): RolloutRecord {
  const [header] = recordsOf(segment)
  return header!
}

/** The log as the contract's `records` gives it. */
export function* wholeLog(chain: readonly Segment[], direction: SortDirection): Generator<RolloutRecord> {
  const paginated = isPaginated(chain.at(-1)!.header)
  if (direction === "asc") yield standaloneHeader(chain)
  let ordinal = 1
  for (const record of bodyOf(chain, direction)) {
    yield paginated && direction === "asc" ? numbered(record, ordinal++) : record
  }
  if (direction === "desc") yield standaloneHeader(chain)
}

/** The records before the turn that starts at `next`, less those that only lead into it. */
export function* recordsBefore(chain: readonly Segment[], next = Infinity): Generator<RolloutRecord> {
  let held: RolloutRecord[] = []
  let base = 0
  for (const segment of chain) {
    for (const { line, records } of readEntries(segment)) {
      if (base + line.start >= next) return yield* records.some(marksTurnStart) ? held : []
      for (const record of records) {
        held.push(record)
        if (leadsIntoTurn(record)) continue
        yield* held
        held = []
      }
    }
    base += segment.endOffset ?? 0
  }
  yield* held
}

/** Refuses a record that could be written, but not read again. */
export function linesOf(records: readonly RolloutRecord[], firstOrdinal?: number): Buffer {
  const lines = records.map((record, index) => {
    const line = encodeLines([firstOrdinal === undefined ? record : numbered(record, firstOrdinal + index)])
    if (line.length > MAX_LINE_BYTES) throw refused(`it is longer than the limit of ${MAX_LINE_BYTES / 2 ** 20} MB`)
    const excess = excessOf(line, LINE_LIMITS)
    if (excess !== undefined) throw refused(`it ${excess}`)
    return line
  })
  return Buffer.concat(lines)
}

const refused = (problem: string): Error => new Error(`a record cannot be stored: ${problem}`)

function* recordsOf(segment: Segment): Generator<RolloutRecord> {
  for (const { records } of readEntries(segment)) yield* records
}

/** All records but the files' own headers. A paginated log has no other headers either. */
function* bodyOf(chain: readonly Segment[], direction: SortDirection): Generator<RolloutRecord> {
  const paginated = isPaginated(chain.at(-1)!.header)
  for (const segment of direction === "asc" ? chain : chain.toReversed()) {
    const records = direction === "asc" ? withoutFirst(recordsOf(segment)) : withoutLast(readRecordsBackwards(segment))
    for (const record of records) if (!paginated || record.type !== "session_meta") yield record
  }
}

function* withoutFirst(records: Generator<RolloutRecord>): Generator<RolloutRecord> {
  records.next()
  yield* records
}

function* withoutLast(records: Iterable<RolloutRecord>): Generator<RolloutRecord> {
  let previous: RolloutRecord | undefined
  for (const record of records) {
    if (previous) yield previous
    previous = record
  }
}

function standaloneHeader(chain: readonly Segment[]): RolloutRecord {
  const current = chain.at(-1)!
  const record = withoutBase(headerRecordOf(current))
  if (!isPaginated(current.header)) return record
  const ownFrom = current.header.subagent_history_start_ordinal
  if (ownFrom === undefined || ownFrom === 0) return numbered(record, 0)
  // The records are numbered anew, so the ordinal at which a sub-agent's own history starts moves with them.
  let renumbered = 1
  for (const { ordinal = 0 } of bodyOf(chain, "asc")) {
    if (ordinal >= ownFrom) break
    renumbered += 1
  }
  const payload = { ...(record.payload as SessionMeta), subagent_history_start_ordinal: renumbered }
  return numbered({ ...record, payload }, 0)
}
