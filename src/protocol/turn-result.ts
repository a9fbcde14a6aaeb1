import type { TurnId } from "./ids.ts"
import type { DurableEventBody } from "./thread-event.ts"
import type { ThreadItem } from "./thread-item.ts"
import type { TokenUsage, Turn } from "./thread.ts"

export interface TurnResult<Output = unknown> extends Turn {
  /** The last agent message. */
  text: string | null
  /** Of a completed turn: a workflow's result, a review's verdict, or the parsed answer if `send` was given `output`. */
  output?: Output
  /** The run that a workflow's `continueAsNew` has queued. */
  nextTurnId?: TurnId
  usage: TokenUsage
}

export type TurnCompleted = Extract<DurableEventBody, { type: "turn.completed" }>

/** `items` are those that the turn's events have completed. */
export function resultOf<Output>(end: TurnCompleted, items: ThreadItem[]): TurnResult<Output> {
  const turn: Turn = end.turn.itemsView === "full" ? end.turn : { ...end.turn, items, itemsView: "full" }
  return {
    ...turn,
    text: turn.items.findLast((item) => item.type === "agentMessage")?.text ?? null,
    usage: end.usage,
    ...(end.nextTurnId && { nextTurnId: end.nextTurnId }),
    ...(end.output !== undefined && { output: end.output as Output }),
  }
}
