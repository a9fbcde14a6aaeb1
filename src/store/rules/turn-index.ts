// The index of turns. A facet is a set of turns that a store keeps in order within each status: those of one task, or of
// the threads with one pair of metadata. Most turns are regular, so those are found among all turns.
import type { ThreadId } from "../../protocol/ids.ts"
import type { Metadata } from "../../protocol/thread.ts"
import type { FoundTurn, TurnRecord } from "../../protocol/turn-record.ts"
import type { Place } from "./page-cursor.ts"
import { decode } from "./stored-text.ts"

/** What a page cursor of turns is bound to. */
export const TURNS_LISTING = "turns"
/** How far each facet of a query is counted to find the smallest. */
export const FACET_SAMPLE = 200

/** A task counts as a pair with the empty name, which metadata cannot have. */
export const pairsOfTurn = (task: string | null | undefined, metadata: Metadata = {}): Metadata =>
  task && task !== "regular" ? { "": task, ...metadata } : metadata

export interface FoundRow extends Place {
  thread_id: ThreadId
  metadata: string
  body: string
}

export const foundTurnOf = (row: FoundRow): FoundTurn => ({
  threadId: row.thread_id,
  ...decode<TurnRecord>(row.body),
  metadata: decode(row.metadata),
})
