// A thread's summary from the two ends of its log, at a cost that does not grow with the log.
import { statSync } from "node:fs"
import { ProjectionBatch } from "../../history/projection/projection-batch.ts"
import type { RolloutRecord } from "../../protocol/rollout.ts"
import type { ThreadSummary } from "../../protocol/thread.ts"
import { isCompressed } from "../rollout-file/bytes.ts"
import { parseObject } from "../rollout-file/json-line.ts"
import { readLinesBackwards } from "../rollout-file/lines.ts"
import type { Segment } from "../rollout-file/records.ts"
import { historyEntries, opensFile } from "./log.ts"

/** This much of a log's beginning is always read, and more only for want of a preview. */
const HEAD_BYTES = 64 * 1024
/** Neither end is read beyond this. */
const LIMIT_BYTES = 4 * 1024 * 1024

const LEADING_BYTES = 160
const MODEL_RECORD = /^\{[^{]*"type":"(response_item|compacted)"/
const TURN_START = /"payload":\{"type":"(task_started|turn_started|user_message)"/
const SETTINGS = /"(thread_settings_applied|session_meta)"/

const leadingText = (bytes: Buffer): string => bytes.toString("latin1", 0, LEADING_BYTES)
const isForModel = (bytes: Buffer): boolean => MODEL_RECORD.test(leadingText(bytes))

export function sampleSummary(chain: readonly Segment[]): ThreadSummary {
  const { id, forked_from_id } = chain.at(-1)!.header
  const own = chain.filter(({ header }) => !forked_from_id || header.id === id)
  if (own.length === chain.length) return sampleEnds(chain, LIMIT_BYTES)
  // A fork's preview lies in its own files, however long those of its source are.
  return { ...sampleEnds(chain, HEAD_BYTES), preview: sampleEnds(own, LIMIT_BYTES).preview }
}

function sampleEnds(chain: readonly Segment[], previewBytes: number): ThreadSummary {
  const current = chain.at(-1)!
  const batch = ProjectionBatch.start(current.header)
  const stop = readHead(chain, batch, previewBytes)
  if (stop === undefined) return batch.summary!
  for (const record of summaryRecords(tailOf(chain, stop))) batch.take(record, 0)
  if (!isCompressed(current.file)) return batch.summary!
  const modifiedAt = Math.floor(statSync(current.file).mtimeMs / 1000)
  return { ...batch.summary!, updatedAt: modifiedAt, recencyAt: modifiedAt }
}

interface Stop {
  segment: Segment
  offset: number
}

/** Gives where it stopped, unless it came to the end. */
function readHead(chain: readonly Segment[], batch: ProjectionBatch, previewBytes: number): Stop | undefined {
  let before = 0
  for (const segment of chain) {
    const endOffset = Math.min(segment.endOffset ?? Infinity, LIMIT_BYTES - before)
    let offset = 0
    for (const { line, records } of historyEntries({ ...segment, endOffset }, { skip: isForModel })) {
      for (const record of records) batch.take(record, 0)
      offset = line.end
      if (before + offset >= (batch.state.summary.hasTitle ? HEAD_BYTES : previewBytes)) return { segment, offset }
    }
    before += offset
  }
  return undefined
}

/** The lines after `stop`, the last first. The end of a compressed file could be had only by unpacking all of it. */
function* tailOf(chain: readonly Segment[], stop: Stop): Generator<Buffer> {
  let budget = LIMIT_BYTES
  for (const segment of chain.slice(chain.indexOf(stop.segment)).reverse()) {
    if (isCompressed(segment.file) || budget === 0) return
    const end = segment.endOffset ?? statSync(segment.file).size
    const start = Math.max(segment === stop.segment ? stop.offset : 0, end - budget)
    for (const line of readLinesBackwards(segment.file, start, end)) if (!opensFile(segment, line)) yield line.bytes
    budget -= end - start
  }
}

/** In order: the changes of settings, and the events of the last turn. */
function summaryRecords(linesBackwards: Iterable<Buffer>): RolloutRecord[] {
  const records: RolloutRecord[] = []
  let isInLastTurn = true
  for (const bytes of linesBackwards) {
    const leading = leadingText(bytes)
    if (isInLastTurn ? MODEL_RECORD.test(leading) : !SETTINGS.test(leading)) continue
    const value = parseObject(bytes)
    if (typeof value === "string") continue
    records.push(value as unknown as RolloutRecord)
    isInLastTurn &&= !TURN_START.test(leading)
  }
  return records.reverse()
}
