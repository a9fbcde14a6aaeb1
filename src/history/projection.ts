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
import type { RolloutRecord, SessionMeta } from "../protocol/rollout.ts"
import type { ThreadSummary } from "../protocol/thread.ts"
import type { Step } from "./rows.ts"

export type { Change, ItemRow, Question, Step, Stepped, TurnRow } from "./rows.ts"

/** Store it with the state. Rows and a state of another version must be thrown away and built again. */
export const PROJECTION_VERSION = 1

/** Small, plain JSON, and opaque to stores. Keep it with the log position that it has reached. */
export type ProjectionState = { readonly opaque: unknown }

/**
 * The state before any record, and the summary so far. `header` is the thread's own, also when its log begins with an
 * ancestor's records. After a log is cut (a revert, a fork up to a turn), project what is left from the start.
 */
export declare function startProjection(header: SessionMeta): { state: ProjectionState; summary: ThreadSummary }

/**
 * Takes every record of the log in order, headers included, as parsed and not yet validated. It never throws, and
 * changes neither argument.
 */
export declare function step(state: ProjectionState, record: RolloutRecord): Step<ProjectionState>

/** How many of a line's first bytes `canSkip` looks at. */
export const SKIP_TEST_BYTES = 128

/**
 * Whether the line that starts with `head` can change no row and no state, so that it need not be parsed; damage in it
 * then goes unreported. Never true in a legacy log, where ids count the records that parse.
 */
export declare function canSkip(state: ProjectionState, head: string): boolean

/** The header that a parsed first line holds, without optional fields of odd types, or why it is none. */
export declare function readHeader(record: unknown): { header: SessionMeta } | { problem: string }
