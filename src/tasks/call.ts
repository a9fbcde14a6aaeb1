// Takes one tool call as far as it can go. Each stage is stored, so any process can take the next.
import { toThreadItem } from "../history/items.ts"
import { messageOf } from "../protocol/errors.ts"
import type { Answer, Resolution, WaiterRequest } from "../protocol/waiter.ts"
import { callItem } from "../tools/call-item.ts"
import type { Action, Inquiry, Prepared, ToolInvocation, ToolResult } from "../tools/handler.ts"
import { callFinished, callRefused, OUTCOME_UNKNOWN } from "./call-end.ts"
import { memory, pendingCalls, standingApprovals, threadGrants, turnGrants, type PendingCall } from "./journal.ts"
import { openItem } from "./open-items.ts"
import type { RunningTurn } from "./running-turn.ts"
import { itemShown, newWaiter, waiterOpened } from "./writes.ts"

export const decisionOf = (resolution: Resolution | null): string | undefined =>
  resolution?.status === "answered" && "decision" in resolution.answer ? resolution.answer.decision : undefined

export async function advanceCall(turn: RunningTurn, pending: PendingCall): Promise<void> {
  if (pending.stage === "started" && !pending.repeatable)
    return turn.commit(...callRefused(turn, pending, OUTCOME_UNKNOWN))
  const route = (await turn.tools()).find(pending.call)
  const over = new AbortController()
  const invocation = invocationOf(turn, pending, over.signal)
  const attempt = async <T>(work: () => T | Promise<T>): Promise<T | Failure> => {
    try {
      return await work()
    } catch (error) {
      // The turn's end says that the call was interrupted, which is truer than what the tool threw on its way out.
      turn.signal.throwIfAborted()
      return new Failure(`Error: ${messageOf(error)}`)
    }
  }

  try {
    const prepared = await attempt((): Prepared | Promise<Prepared> => {
      if (!route) throw new Error(`there is no tool named ${JSON.stringify(pending.call.name)}`)
      return route.handler.prepare(invocation)
    })
    turn.signal.throwIfAborted()
    const work = prepared instanceof Failure ? () => prepared : await nextWork(turn, pending, prepared)
    if (!work) return
    const result = await attempt(work)
    await turn.commit(
      ...(result instanceof Failure ? callRefused(turn, pending, result.why) : callFinished(turn, pending, result)),
    )
  } finally {
    over.abort(CALL_IS_OVER)
  }
}

const CALL_IS_OVER = new Error("the call is over")

class Failure {
  readonly why: string
  constructor(why: string) {
    this.why = why
  }
}

/** What gives the call's result, or nothing if the call now waits. */
type Work = (() => ToolResult | Failure | Promise<ToolResult>) | undefined

function nextWork(turn: RunningTurn, pending: PendingCall, prepared: Prepared): Work | Promise<Work> {
  if ("run" in prepared) return clearAction(turn, pending, prepared)
  return "conclude" in prepared ? putInquiry(turn, pending, prepared) : () => prepared
}

async function putInquiry(turn: RunningTurn, pending: PendingCall, inquiry: Inquiry): Promise<Work> {
  if (!pending.waiterId) return wait(turn, pending, inquiry, inquiry.request, inquiry.timeoutMs)
  const resolution = turn.resolution(pending.waiterId)
  return () => inquiry.conclude(resolution?.status === "answered" ? resolution.answer : null)
}

async function clearAction(turn: RunningTurn, pending: PendingCall, action: Action): Promise<Work> {
  const { call, waiterId, ...rest } = pending
  const { approval, item, repeatable } = action
  const standing = approval && standingApprovals(JSON.stringify([call.namespace, call.name, approval.scope]))
  const decision = waiterId && decisionOf(turn.resolution(waiterId))

  if (waiterId && decision !== "accept" && decision !== "acceptForSession") {
    return () => new Failure(refusalOf(turn.resolution(waiterId)))
  }
  if (pending.stage === "requested" && approval && !standing?.get(turn.entries)) {
    const { input, reason, timeoutMs } = approval
    const shown = toThreadItem(item ?? callItem(call, input))
    return wait(turn, pending, action, { kind: "approval", tool: call.name, input, item: shown, reason }, timeoutMs)
  }
  // Under the epoch, and before anything runs: so a call runs at most once.
  await turn.commit(
    pendingCalls(pending.order).set({ ...rest, call, stage: "started", repeatable }),
    ...(item ? openItem(turn, item, true) : []),
    { settled: waiterId ? [waiterId] : [] },
    decision === "acceptForSession" && standing ? standing.set(true) : {},
  )
  turn.signal.throwIfAborted()
  return () => action.run()
}

function refusalOf(resolution: Resolution | null): string {
  if (resolution?.status !== "answered") return "Nobody approved this call in time, so it was not run."
  return `The user declined this call, so it was not run.${resolution.reason ? ` Their reason: ${resolution.reason}` : ""}`
}

async function wait(
  turn: RunningTurn,
  pending: PendingCall,
  { item }: Action | Inquiry,
  request: WaiterRequest,
  timeoutMs: number | undefined,
): Promise<undefined> {
  const { threadId, turnId, task } = turn
  const waiter = newWaiter(request, {
    threadId,
    turnId,
    callId: pending.call.callId,
    durable: task.reentrant,
    timeoutMs,
  })
  await turn.commit(
    pendingCalls(pending.order).set({ ...pending, stage: "waiting", waiterId: waiter.id }),
    ...(item ? openItem(turn, item, false) : []),
    waiterOpened(waiter),
  )
}

function invocationOf(turn: RunningTurn, { call, order }: PendingCall, over: AbortSignal): ToolInvocation {
  const { threadId, turnId, metadata, signal, entries } = turn
  return {
    call,
    threadId,
    turnId,
    metadata,
    signal,
    context: turn.context(),
    idempotencyKey: `${turnId}.${order}`,
    permissions: [...threadGrants.all(entries), ...turnGrants.all(entries)],
    conversation: () => turn.conversation(),
    recall: (name) => memory(name).get(entries),
    emitItem: (item) => turn.commit(...itemShown(turn, item)),
    streamOutput(delta) {
      if (!over.aborted)
        turn.show({ type: "item.delta", turnId, itemId: call.callId, kind: "commandOutput", index: 0, delta })
    },
    ask: ((request: WaiterRequest, timeoutMs?: number): Promise<Answer | null> =>
      turn.ask(request, { callId: call.callId, timeoutMs, signal: over })) as ToolInvocation["ask"],
  }
}
