// The one interface through which a store turns a log into a summary, turns and items. rows.ts says what to do with
// the changes.
//
//   let { state, summary } = startProjection(header)
//   for (const record of log) {
//     let next = step(state, record)
//     while (next.ask) next = /* look the fact up, and call */ next.answer(fact)
//     apply(next.changes)
//     state = next.state
//   }
import type { RolloutItem, RolloutRecord, SessionMeta } from "../../protocol/rollout.ts"
import type { ThreadSummary } from "../../protocol/thread.ts"
import { isCounted } from "./counted.ts"
import { decodeRecord } from "../codec/decode.ts"
import { LEGACY_START, type LegacyState } from "./legacy-draft.ts"
import { stepLegacy } from "./legacy.ts"
import { PAGINATED_START, type PaginatedState, stepPaginated } from "./paginated.ts"
import { isPersisted } from "../codec/policy.ts"
import { mapStep, unchanged } from "./row-changes.ts"
import type { Step } from "./rows.ts"
import { startSummary, stepSummary, type SummaryState } from "./summary.ts"

export { readHeader } from "../codec/header.ts"
export { searchText, summaryKeys } from "./row-changes.ts"
export type { Change, ItemRow, Question, Step, Stepped, TurnRow } from "./rows.ts"

/** Store it with the state. Rows and a state of another version must be thrown away and built again. */
export const PROJECTION_VERSION = 4

/** Small, plain JSON, and opaque to stores. Keep it with the log position that it has reached. */
export type ProjectionState = { summary: SummaryState } & (
  { mode: "legacy"; turns: LegacyState } | { mode: "paginated"; turns: PaginatedState; firstOwnOrdinal: number }
)

/**
 * The state before any record, and the summary so far. `header` is the thread's own, also when its log begins with an
 * ancestor's records. After a log is cut (a revert, a fork up to a turn), project what is left from the start.
 */
export function startProjection(header: SessionMeta): { state: ProjectionState; summary: ThreadSummary } {
  const { state, summary } = startSummary(header)
  if (summary.historyMode === "legacy")
    return { summary, state: { summary: state, mode: "legacy", turns: LEGACY_START } }
  const firstOwnOrdinal = header.subagent_history_start_ordinal ?? 0
  return { summary, state: { summary: state, mode: "paginated", turns: PAGINATED_START, firstOwnOrdinal } }
}

/**
 * Takes every record of the log in order, headers included, as parsed and not yet validated. It never throws, and
 * changes neither argument.
 */
export function step(state: ProjectionState, record: RolloutRecord): Step<ProjectionState> {
  const { item, problem } = decodeRecord(record)
  if (!item) return problem === undefined ? unchanged(state) : { ...unchanged(state), problem }
  const learnt = stepSummary(state.summary, item, record.timestamp)
  const next = stepTurns(learnt ? { ...state, summary: learnt.state } : state, item, record.ordinal)
  if (!learnt) return next
  const { fields } = learnt
  return mapStep(next, (stepped) => ({ ...stepped, changes: [...stepped.changes, { type: "summaryChanged", fields }] }))
}

function stepTurns(state: ProjectionState, item: RolloutItem, ordinal: number | undefined): Step<ProjectionState> {
  if (!isPersisted(item, state.mode)) return unchanged(state)
  if (state.mode === "legacy") {
    if (!isCounted(item)) return unchanged(state)
    return mapStep(stepLegacy(state.turns, item), ({ state: turns, changes }) => {
      return { state: { summary: state.summary, mode: "legacy", turns }, changes }
    })
  }
  const { summary, firstOwnOrdinal } = state
  if (typeof ordinal === "number" && ordinal < firstOwnOrdinal) return unchanged(state)
  return mapStep(stepPaginated(state.turns, item), ({ state: turns, changes }) => {
    return { state: { summary, mode: "paginated", turns, firstOwnOrdinal }, changes }
  })
}

/** How many of a line's first bytes `canSkip` and `isOnlyCounted` look at. */
export const SKIP_TEST_BYTES = 128

const MODEL_ONLY_LINE =
  /^\{"timestamp":"[^"\\]*",(?:"ordinal":\d+,)?"type":"(?:(?:response_item|world_state|compacted)",|event_msg","payload":\{"type":"token_count",)/

/**
 * Whether the line that starts with `head` can change no row and no state, so that it need not be parsed; damage in it
 * then goes unreported. Never true in a legacy log, where ids count the records that parse.
 */
export const canSkip = (state: ProjectionState, head: string): boolean =>
  state.mode === "paginated" && MODEL_ONLY_LINE.test(head)

const MODEL_ITEM_LINE =
  /^\{"timestamp":"[^"\\]*","type":"response_item","payload":\{"type":"(?:(?!message")\w+"|message","role":"assistant")/

/**
 * Whether the line that starts with `head` is at most counted by the legacy reducer. Leaving it out changes no row,
 * except for the ids for which `dependsOnCount` holds.
 */
export const isOnlyCounted = (head: string): boolean => MODEL_ITEM_LINE.test(head)

/** `isOnlyCounted` for a parsed line. Only a field that is there twice can make this false where that is true. */
export function isModelItem({ type, payload }: RolloutRecord): boolean {
  const item = payload as { type?: unknown; role?: unknown } | null | undefined
  return type === "response_item" && !(item?.type === "message" && item.role === "user")
}

/** Whether the legacy reducer may have made this id of a turn or an item from the number of records before it. */
export const dependsOnCount = (id: string): boolean => /^(?:rollout|hook)-\d+$/.test(id)
