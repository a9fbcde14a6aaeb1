// What a thread does with the submission at the head of its inbox, given how the thread stands.
import {
  NoActiveTurn,
  QueueFull,
  RuntimeClosed,
  ThreadBusy,
  ThreadEphemeral,
  ThreadNotMaterialized,
  TurnNotSteerable,
  WrongHistoryMode,
  WrongTurn,
} from "../src/protocol/errors.ts"
import {
  isTooMuchPending,
  MAX_PENDING_CHARACTERS,
  type AnyOp,
  type RewindOp,
  type TurnSubmission,
} from "../src/protocol/op.ts"
import { canRun, lineOf, queuedAs, type ThreadContext } from "./thread-context.ts"

const MAX_QUEUED_TURNS = 256

export type Ruling =
  | { action: "refuse"; error: Error }
  | { action: "acknowledge" | "start" | "steer" | "enqueue" | "stop" | "configure" | "rewind" | "close" }
  | { action: "prepare" | "dequeue" }

const refuse = (error: Error): Ruling => ({ action: "refuse", error })

export function rule(op: AnyOp, thread: ThreadContext): Ruling {
  const { threadId, turn } = thread
  if (thread.leaving === "halting") return refuse(new RuntimeClosed())
  switch (op.type) {
    case "load":
      return { action: "acknowledge" }
    case "configure":
      return { action: "configure" }
    case "shutdown":
      return { action: turn ? "stop" : "close" }
    case "retry":
      return turn ? refuse(new ThreadBusy({ threadId, turnId: turn.plan.context.turnId })) : { action: "prepare" }
    case "interrupt":
      if (op.turnId !== undefined) return cancel(op.turnId, thread)
      if (!turn) return { action: "acknowledge" }
      // A loop can continue as new faster than anyone learns of its turns, so its first one names them all.
      if (op.expectedTurnId === turn.plan.firstTurnId) return { action: "stop" }
      return wrongTurn(op.expectedTurnId, thread) ?? { action: "stop" }
    case "steer":
      if (!turn || thread.isCompensating) return refuse(new NoActiveTurn({ threadId }))
      return wrongTurn(op.expectedTurnId, thread) ?? steer(turn)
    case "rollback":
    case "revert":
      return rewind(op, thread)
    case "userInput":
    case "task":
      if (!turn) return canRun(thread, op) && !lineOf(thread, op) ? { action: "start" } : enqueue(thread)
      if (op.ifBusy === "steer" && !thread.isCompensating) return steer(turn)
      if (op.ifBusy === "interrupt" && !waitsForWorkflow(op, thread)) return { action: "stop" }
      if (op.ifBusy === "reject") return refuse(new ThreadBusy({ threadId, turnId: turn.plan.context.turnId }))
      return enqueue(thread)
  }
}

function cancel(turnId: string, { turn, queue }: ThreadContext): Ruling {
  if (turn?.plan.context.turnId === turnId || turn?.plan.firstTurnId === turnId) return { action: "stop" }
  return { action: queuedAs(turnId, queue) ? "dequeue" : "acknowledge" }
}

/** A compaction or a review ends no workflow, and a replacement waits while one compensates. */
function waitsForWorkflow(op: TurnSubmission["op"], { policy, hasWorkflow, isCompensating }: ThreadContext): boolean {
  const kind = op.type === "task" ? policy.tasks[op.name]?.kind : "regular"
  return isCompensating || (hasWorkflow && (kind === "compact" || kind === "review"))
}

function enqueue({ threadId, queue, inbox }: ThreadContext): Ruling {
  const full = (what: string, limit: number): Ruling => refuse(new QueueFull({ threadId, queue: what, limit }))
  if (queue.length >= MAX_QUEUED_TURNS) return full("queued turns", MAX_QUEUED_TURNS)
  if (isTooMuchPending([...queue, inbox[0]!])) return full("characters of queued input", MAX_PENDING_CHARACTERS)
  return { action: "enqueue" }
}

function wrongTurn(expected: string | undefined, { turn }: ThreadContext): Ruling | undefined {
  const actual = turn?.plan.context.turnId
  const firstTurnId = turn?.plan.firstTurnId
  return actual && expected !== undefined && expected !== actual
    ? refuse(new WrongTurn({ expected, actual, ...(firstTurnId && { firstTurnId }) }))
    : undefined
}

function steer({ plan: { task, context } }: NonNullable<ThreadContext["turn"]>): Ruling {
  if (task.steerable) return { action: "steer" }
  return refuse(new TurnNotSteerable({ turnId: context.turnId, kind: task.name }))
}

function rewind(op: RewindOp, { threadId, turn, log, historyMode }: ThreadContext): Ruling {
  if (log === "ephemeral") return refuse(new ThreadEphemeral({ threadId }))
  if (historyMode !== (op.type === "rollback" ? "legacy" : "paginated")) {
    return refuse(new WrongHistoryMode({ operation: op.type, historyMode }))
  }
  if (turn) return refuse(new ThreadBusy({ threadId, turnId: turn.plan.context.turnId }))
  return log === "draft" ? refuse(new ThreadNotMaterialized({ threadId })) : { action: "rewind" }
}

/** Whether there is a message for the `beforeInput` hooks to see. */
export const hasInput = (op: AnyOp): boolean =>
  op.type === "userInput" || op.type === "steer" || (op.type === "revert" && op.nextInput !== undefined)
