// Takes one tool call as far as it can go. Each stage is stored, so any process can take the next.
import { isDeepStrictEqual } from "node:util"
import { toThreadItem } from "../history/items.ts"
import { messageOf } from "../protocol/errors.ts"
import type { Resolution, WaiterRequest } from "../protocol/waiter.ts"
import { callItem } from "../tools/call-item.ts"
import { digestOf } from "../tools/digest.ts"
import type { Action, Inquiry, Prepared, ToolInvocation, ToolResult } from "../tools/handler.ts"
import { callFinished, callRefused, OUTCOME_UNKNOWN, recoverCall } from "./call-end.ts"
import { invocationOf } from "./invocation.ts"
import { openItems, pendingCalls, standingApprovals, type PendingCall } from "./journal.ts"
import { openItem } from "./open-items.ts"
import type { RunningTurn } from "./running-turn.ts"
import { newWaiter, waiterOpened } from "./writes.ts"

const CALL_IS_OVER = new Error("the call is over")
const NOT_AS_APPROVED =
  "This call was not run: what it would do has changed since its approval was asked for. Look again before you repeat it."

export const decisionOf = (resolution: Resolution | null): string | undefined =>
  resolution?.status === "answered" && "decision" in resolution.answer ? resolution.answer.decision : undefined

export async function advanceCall(turn: RunningTurn, pending: PendingCall): Promise<void> {
  const resolution = pending.waiterId ? turn.resolution(pending.waiterId) : null
  if (pending.stage === "started" && !pending.repeatable) {
    const problem = await attempt(turn, () => recoverCall(pending))
    return turn.write(...callRefused(turn, pending, OUTCOME_UNKNOWN + (problem ? `\n${problem}` : ""), "failed"))
  }
  if (pending.stage === "approving" && !decisionOf(resolution)?.startsWith("accept")) {
    return turn.write(...callRefused(turn, pending, refusalOf(resolution), "declined"))
  }

  const over = new AbortController()
  try {
    const result = await resultOf(turn, pending, invocationOf(turn, pending, over.signal), resolution)
    if (typeof result === "string") turn.write(...callRefused(turn, pending, result, "failed"))
    else if (result) turn.write(...callFinished(turn, pending, result))
  } finally {
    over.abort(CALL_IS_OVER)
  }
}

function refusalOf(resolution: Resolution | null): string {
  if (resolution?.status !== "answered") return "Nobody approved this call in time, so it was not run."
  const reason = resolution.reason ? ` Their reason: ${resolution.reason}` : ""
  return `The user declined this call, so it was not run.${reason}`
}

/** The call's result, or what the tool threw in its place, or nothing if the call now waits. */
async function resultOf(
  turn: RunningTurn,
  pending: PendingCall,
  invocation: ToolInvocation,
  resolution: Resolution | null,
): Promise<ToolResult | string | undefined> {
  const route = (await turn.tools()).find(pending.call)
  if (!route) return `Error: there is no tool named ${JSON.stringify(pending.call.name)}`
  const prepared = await attempt<Prepared>(turn, () => route.handler.prepare(invocation))
  turn.signal.throwIfAborted()
  if (typeof prepared === "string") return prepared

  if ("run" in prepared) {
    if (!isAsApproved(turn, pending, prepared)) return pending.stage === "started" ? OUTCOME_UNKNOWN : NOT_AS_APPROVED
    const isCleared = await clear(turn, pending, prepared, resolution)
    turn.signal.throwIfAborted()
    return isCleared ? attempt(turn, () => turn.span.tool(pending.call, turn.signal, () => prepared.run())) : undefined
  }
  if (!("conclude" in prepared)) return prepared
  if (pending.stage !== "asking") return wait(turn, pending, prepared, prepared.request, prepared.timeoutMs)
  return attempt(turn, () => prepared.conclude(resolution?.status === "answered" ? resolution.answer : null))
}

async function attempt<T>(turn: RunningTurn, work: () => T | Promise<T>): Promise<T | string> {
  try {
    return await work()
  } catch (error) {
    // The turn's end says that the call was cut off, which is truer than what the tool threw on its way out.
    turn.signal.throwIfAborted()
    return `Error: ${messageOf(error)}`
  }
}

const effectOf = (action: Action): string => digestOf(action.effect?.() ?? null)

/** A call is prepared anew after its approval, and the world or the tool may have changed in between. */
function isAsApproved(turn: RunningTurn, { call, stage, effect }: PendingCall, action: Action): boolean {
  if (effect !== undefined) return effect === effectOf(action)
  // Without a digest, the item that was shown tells what a patch was to do.
  const shown = openItems(call.callId).get(turn.entries)?.item
  return stage !== "approving" || shown?.type !== "FileChange" || isDeepStrictEqual(shown, action.item)
}

/** Asks for approval, or else stores that the call has started: under the epoch, so that it runs at most once. */
async function clear(
  turn: RunningTurn,
  pending: PendingCall,
  action: Action,
  resolution: Resolution | null,
): Promise<boolean> {
  const { waiterId, ...rest } = pending
  const { call, stage } = pending
  const { approval, item, repeatable } = action
  const standing = approval && standingApprovals(JSON.stringify([call.namespace, call.name, approval.scope]))

  if (approval && stage !== "approving" && stage !== "started" && !standing?.get(turn.entries)) {
    const { input, reason, timeoutMs } = approval
    const shown = toThreadItem(item ?? callItem(call, input))
    const request: WaiterRequest = { kind: "approval", tool: call.name, input, item: shown, reason }
    await wait(turn, { ...pending, effect: effectOf(action) }, action, request, timeoutMs)
    return false
  }
  await turn.commit(
    pendingCalls(pending.order).set({ ...rest, stage: "started", repeatable }),
    ...(item ? openItem(turn, item) : []),
    { settled: waiterId ? [waiterId] : [] },
    standing && decisionOf(resolution) === "acceptForSession" ? standing.set(true) : {},
  )
  return true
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
    createdAtMs: turn.now(),
    timeoutMs,
  })
  const stage = request.kind === "approval" ? "approving" : "asking"
  await turn.commit(
    pendingCalls(pending.order).set({ ...pending, stage, waiterId: waiter.id }),
    ...(item ? openItem(turn, item) : []),
    // A tool that changed while its call waited asks anew.
    { settled: pending.waiterId ? [pending.waiterId] : [] },
    waiterOpened(waiter),
  )
}
