// What a log looks like when it is written, forked, exported or imported, wherever it is kept.
import { isDeepStrictEqual } from "node:util"
import { readHeader } from "../../history/projection/projection.ts"
import { RolloutCorrupt } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { RolloutRecord, SessionMeta } from "../../protocol/rollout.ts"
import { encodeLines } from "../rollout-file/json-line.ts"

export const isPaginated = (header: SessionMeta): boolean => header.history_mode === "paginated"

/** In Codex's order of keys, so that a line shows its ordinal and type in its first bytes. */
export function numbered(record: RolloutRecord, ordinal: number): RolloutRecord {
  const { timestamp, ordinal: _replaced, ...rest } = record
  return { ...("timestamp" in record && { timestamp }), ordinal, ...rest } as RolloutRecord
}

export const headerRecord = (header: SessionMeta): RolloutRecord => ({
  timestamp: header.timestamp,
  type: "session_meta",
  payload: header,
})

export function withoutBase(header: RolloutRecord): RolloutRecord {
  const { history_base: _dropped, ...payload } = header.payload as SessionMeta
  return { ...header, payload }
}

export function headerOf(first: RolloutRecord | undefined, source: string): SessionMeta {
  const found = first ? readHeader(first) : { problem: "it is empty" }
  if ("header" in found) return found.header
  throw new RolloutCorrupt({ source, problem: `it does not begin with a header: ${found.problem}` })
}

export function ownHeaderOf(first: RolloutRecord | undefined, threadId: ThreadId): SessionMeta {
  const source = `the log of thread ${threadId}`
  const header = headerOf(first, source)
  if (header.id !== threadId) throw new RolloutCorrupt({ source, problem: `its header names thread ${header.id}` })
  return header
}

/** A fork's records must be read by the rules under which they were written. */
export function forkHeader(source: SessionMeta, wanted: SessionMeta): SessionMeta {
  const { history_base: _dropped, ...header } = wanted
  const inherited = source.subagent_history_start_ordinal
  return {
    ...header,
    ...(isPaginated(source) !== isPaginated(wanted) && { history_mode: source.history_mode ?? "legacy" }),
    ...(inherited !== undefined && { subagent_history_start_ordinal: inherited }),
  }
}

const fieldOf = ({ payload }: RolloutRecord, field: string): unknown =>
  (payload as Record<string, unknown> | null | undefined)?.[field]

export const marksTurnStart = (record: RolloutRecord): boolean =>
  record.type === "event_msg" && ["task_started", "turn_started"].includes(fieldOf(record, "type") as string)

/** Whoever reads backwards stops at one of these, so a store reads nothing beyond it until it is asked. */
export const endsBackwardBatch = (record: RolloutRecord): boolean =>
  record.type === "compacted" || marksTurnStart(record)

/** In a log that marks no turn starts, the model's copy of a message comes just before the event that opens its turn. */
export const leadsIntoTurn = (record: RolloutRecord): boolean =>
  record.type === "turn_context" ||
  (record.type === "response_item" && ["user", "developer"].includes(fieldOf(record, "role") as string))

const asInFile = (record: RolloutRecord): unknown => JSON.parse(encodeLines([numbered(record, 0)]).toString())

/** But for its ordinal, and for what a file cannot keep. */
export const isSameRecord = (a: RolloutRecord, b: RolloutRecord): boolean => isDeepStrictEqual(asInFile(a), asInFile(b))

export const goneAnotherWay = (threadId: ThreadId, position: number): RolloutCorrupt =>
  new RolloutCorrupt({
    source: `the log of thread ${threadId}`,
    problem: `the store has this thread with another history, from record ${position + 1} on`,
  })

export const removedMeanwhile = (): Error => new Error("the thread was reverted or deleted while it was being read")
