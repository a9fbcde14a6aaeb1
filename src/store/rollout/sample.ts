// A thread's summary from the beginning of its log and its last turn, at a cost that does not grow with the log.
import { statSync } from "node:fs"
import { startProjection, step } from "../../history/projection.ts"
import type { ProjectionState, Question, Step } from "../../history/projection.ts"
import type { RolloutRecord } from "../../protocol/rollout.ts"
import type { ThreadSummary } from "../../protocol/thread.ts"
import { isCompressed } from "../rollout-file/bytes.ts"
import { parseObject } from "../rollout-file/json-line.ts"
import { readLinesBackwards } from "../rollout-file/lines.ts"
import { readEntries, type Segment } from "../rollout-file/records.ts"

/** This much of a log's beginning is always read, and more only for want of a preview. */
const HEAD_BYTES = 64 * 1024
/** Neither end is read beyond this. */
const LIMIT_BYTES = 4 * 1024 * 1024

const LEADING_BYTES = 160
const MODEL_RECORD = /^\{[^{]*"type":"(response_item|compacted)"/
const TURN_START = /"payload":\{"type":"(task_started|turn_started)"/
const USER_MESSAGE = /"payload":\{"type":"user_message"/

const leadingText = (bytes: Buffer): string => bytes.toString("latin1", 0, LEADING_BYTES)
const isForModel = (bytes: Buffer): boolean => MODEL_RECORD.test(leadingText(bytes))

class Summarizer {
  summary: ThreadSummary
  #state: ProjectionState

  constructor(segment: Segment) {
    const { state, summary } = startProjection(segment.header)
    this.summary = summary
    this.#state = state
  }

  /** Whether preview and name are final. */
  get hasTitle(): boolean {
    return this.#state.summary.hasTitle
  }

  take(record: RolloutRecord): void {
    let next = step(this.#state, record)
    while (next.ask) next = answerWithoutRows(next)
    this.#state = next.state
    for (const change of next.changes) {
      if (change.type === "summaryChanged") this.summary = { ...this.summary, ...change.fields }
    }
  }
}

function answerWithoutRows(question: Question<ProjectionState>): Step<ProjectionState> {
  if (question.ask === "turn") return question.answer(undefined)
  return question.ask === "itemExists" ? question.answer(false) : question.answer(0)
}

export function sampleSummary(chain: readonly Segment[]): ThreadSummary {
  const current = chain.at(-1)!
  const summarizer = new Summarizer(current)
  const reached = readHead(chain, summarizer)
  if (reached === undefined) return summarizer.summary
  if (isCompressed(current.file)) {
    // Its end could be reached only by unpacking all of it.
    const modifiedAt = Math.floor(statSync(current.file).mtimeMs / 1000)
    return { ...summarizer.summary, updatedAt: modifiedAt, recencyAt: modifiedAt }
  }
  for (const record of lastTurn(current, reached)) summarizer.take(record)
  return summarizer.summary
}

/** Gives how far into the current file it got, unless it came to the end. */
function readHead(chain: readonly Segment[], summarizer: Summarizer): number | undefined {
  let before = 0
  for (const segment of chain) {
    const isCurrent = segment.endOffset === undefined
    const endOffset = Math.min(segment.endOffset ?? Infinity, LIMIT_BYTES - before)
    let end = 0
    for (const { line, records } of readEntries({ ...segment, endOffset }, { skip: isForModel })) {
      for (const record of records) summarizer.take(record)
      end = line.end
      const isEnough = before + end >= (summarizer.hasTitle ? HEAD_BYTES : LIMIT_BYTES)
      if (isEnough) return isCurrent ? end : 0
    }
    before += end
  }
  return undefined
}

/** The events back to the start of the last turn. */
function lastTurn({ file }: Segment, from: number): RolloutRecord[] {
  const { size } = statSync(file)
  const records: RolloutRecord[] = []
  let hasUserMessage = false
  for (const { bytes } of readLinesBackwards(file, Math.max(from, size - LIMIT_BYTES), size)) {
    if (isForModel(bytes)) continue
    const leading = leadingText(bytes)
    const value = parseObject(bytes)
    if (typeof value === "string") continue
    records.push(value as unknown as RolloutRecord)
    // In a log that marks no turns, the message before the last shows that the last turn's start has been passed.
    if (TURN_START.test(leading) || (hasUserMessage && USER_MESSAGE.test(leading))) break
    hasUserMessage ||= USER_MESSAGE.test(leading)
  }
  return records.reverse()
}
