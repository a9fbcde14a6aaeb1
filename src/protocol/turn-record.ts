// What a store's index of turns says of one turn. It outlives a revert, and a fork has none of its source's.
import type { ThreadId, TurnId } from "./ids.ts"
import type { TokenUsage, TurnError } from "./thread.ts"

export const TURN_STATES = ["queued", "running", "parked", "stranded", "completed", "failed", "interrupted"] as const

/** A `parked` turn waits for an answer, a signal or a time. A `stranded` one waits for a deploy. */
export type TurnState = (typeof TURN_STATES)[number]

export interface TurnRecord {
  turnId: TurnId
  status: TurnState
  /** `"regular"` for a message. Null for a turn that ended under release 0.1.0, which did not keep it. */
  task: string | null
  /** When it got this status. */
  updatedAtMs: number
  /** Why it has failed, or is stranded. */
  error: TurnError | null
  usage: TokenUsage
  /** The parts of `usage` that each model has reported. Release 0.1.0 did not keep them. */
  usageByModel: Record<string, TokenUsage>
  /** The turn that this one retries, and the one that has retried it. */
  retryOf?: TurnId
  retriedAs?: TurnId
}

export interface FoundTurn extends TurnRecord {
  threadId: ThreadId
  /** Of its thread. */
  metadata: Readonly<Record<string, string>>
}

export const hasEnded = ({ status }: Pick<TurnRecord, "status">): boolean =>
  status === "completed" || status === "failed" || status === "interrupted"
