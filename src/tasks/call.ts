// Takes one tool call as far as it can go. Each stage is stored, so any process can take the next.
import { isDeepStrictEqual } from "node:util"
import { toThreadItem } from "../history/projection/items.ts"
import { messageOf } from "../protocol/errors.ts"
import type { TaskReturn } from "../protocol/open-turn.ts"
import type { Resolution, WaiterRequest } from "../protocol/waiter.ts"
import { callItem } from "../tools/call-item.ts"
import { digestOf } from "../tools/digest.ts"
import type { Action, Inquiry, Prepared, ToolInvocation, ToolResult } from "../tools/handler.ts"
import { callFinished, callRefused, OUTCOME_UNKNOWN, recoverCall } from "./call-end.ts"
import { invocationOf } from "./invocation.ts"
import { openItems, openTurn, pendingCalls, sessionApprovals, type PendingCall } from "./journal.ts"
import { openItem } from "./open-items.ts"
import type { RunningTurn } from "./running-turn.ts"
import { newWaiter, waiterOpened, type Write } from "./writes.ts"

const CALL_IS_OVER = new Error("the call is over")
const NOT_AS_APPROVED =
  "This call was not run: what it would do has changed since its approval was asked for. Look again before you repeat it."

/** `why` is what the model is told in place of a result. */
type Attempt<T> = { type: "done"; value: T } | { type: "failed"; why: string }

export const decisionOf = (resolution: Resolution | null): string | undefined =>
  resolution?.status === "answered" && "decision" in resolution.answer ? resolution.answer.decision : undefined

/** Why a workflow's call has come to rest without a result. */
export type Rest = Exclude<TaskReturn, { type: "done" }>

/** The `resume` of a workflow's call. */
export type Resume = (turn: RunningTurn, order: number) => Promise<Attempt<ToolResult> | Rest>

/** Gives a `Rest` only for the call of a workflow. */
export async function advanceCall(turn: RunningTurn, pending: PendingCall): Promise<Rest | undefined> {
  const resolution = turn.waiter(pending.waiterId ?? undefined)?.resolution ?? null
  if (pending.stage === "started" && !pending.repeatable) {
    const recovery = await attempt(turn, () => recoverCall(pending))
    const problem = recovery.type === "failed" ? `\n${recovery.why}` : ""
    turn.write(...callRefused(turn, pending, OUTCOME_UNKNOWN + problem, "failed"))
    return undefined
  }
  if (pending.stage === "approving" && !decisionOf(resolution)?.startsWith("accept")) {
    turn.write(...callRefused(turn, pending, refusalOf(resolution), "declined"))
    return undefined
  }

  const over = new AbortController()
  try {
    const outcome = await outcomeOf(turn, pending, invocationOf(turn, pending, over.signal), resolution)
    if (outcome.type === "failed") turn.write(...callRefused(turn, pending, outcome.why, "failed"))
    else if (outcome.type === "done") turn.write(...callFinished(turn, pending, outcome.value), progressMade(turn))
    else if (outcome.type !== "waiting") return outcome
    return undefined
  } finally {
    over.abort(CALL_IS_OVER)
  }
}

function refusalOf(resolution: Resolution | null): string {
  if (resolution?.status !== "answered") return "Nobody approved this call in time, so it was not run."
  const reason = resolution.reason ? ` Their reason: ${resolution.reason}` : ""
  return `The user declined this call, so it was not run.${reason}`
}

/** `maxRecoveries` counts only the crashes in a row that no finished call or operation lies between. */
export function progressMade({ entries }: RunningTurn): Write {
  const open = openTurn.get(entries)!
  return open.attempts > 0 ? openTurn.set({ ...open, attempts: 0 }) : {}
}

async function outcomeOf(
  turn: RunningTurn,
  pending: PendingCall,
  invocation: ToolInvocation,
  resolution: Resolution | null,
): Promise<Attempt<ToolResult> | Rest | { type: "waiting" }> {
  const route = (await turn.tools()).find(pending.call)
  if (!route) {
    const name = JSON.stringify(pending.call.name)
    // The tool was there when the model called it, so a deploy has removed it since.
    if (pending.tool !== null)
      turn.show({
        type: "warning",
        turnId: turn.turnId,
        message: `a call failed, since this runtime lacks the tool ${name}`,
      })
    return { type: "failed", why: `Error: there is no tool named ${name}` }
  }
  const preparing = await attempt<Prepared>(turn, () => route.handler.prepare(invocation))
  turn.signal.throwIfAborted()
  if (preparing.type === "failed") return preparing
  const prepared = preparing.value

  if ("resume" in prepared) {
    if (!openItems(prepared.item.id).get(turn.entries)) turn.write(...openItem(turn, prepared.item))
    return (prepared.resume as Resume)(turn, pending.order)
  }
  if ("run" in prepared) {
    if (!isAsApproved(turn, pending, prepared)) {
      return { type: "failed", why: pending.stage === "started" ? OUTCOME_UNKNOWN : NOT_AS_APPROVED }
    }
    const hasStarted = await startOrAsk(turn, pending, prepared, resolution)
    turn.signal.throwIfAborted()
    if (!hasStarted) return { type: "waiting" }
    return attempt(turn, () => turn.span.tool(pending.call, turn.signal, () => prepared.run()))
  }
  if (!("conclude" in prepared)) return { type: "done", value: prepared }
  if (pending.stage === "asking") {
    return attempt(turn, () => prepared.conclude(resolution?.status === "answered" ? resolution.answer : null))
  }
  await wait(turn, pending, prepared, prepared.request, prepared.timeoutMs)
  return { type: "waiting" }
}

async function attempt<T>(turn: RunningTurn, work: () => T | Promise<T>): Promise<Attempt<T>> {
  try {
    return { type: "done", value: await work() }
  } catch (error) {
    // The turn's end says that the call was cut off, which is truer than what the tool threw on its way out.
    turn.signal.throwIfAborted()
    return { type: "failed", why: `Error: ${messageOf(error)}` }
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
async function startOrAsk(
  turn: RunningTurn,
  pending: PendingCall,
  action: Action,
  resolution: Resolution | null,
): Promise<boolean> {
  const { waiterId, ...rest } = pending
  const { call, stage } = pending
  const { approval, item, repeatable } = action
  const sessionApproval = approval && sessionApprovals(JSON.stringify([call.namespace, call.name, approval.scope]))

  if (approval && stage !== "approving" && stage !== "started" && !sessionApproval?.get(turn.entries)) {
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
    sessionApproval && decisionOf(resolution) === "acceptForSession" ? sessionApproval.set(true) : {},
  )
  return true
}

async function wait(
  turn: RunningTurn,
  pending: PendingCall,
  { item }: Action | Inquiry,
  request: WaiterRequest,
  timeoutMs: number | undefined,
): Promise<void> {
  const { threadId, turnId, task } = turn
  const waiter = newWaiter(request, {
    threadId,
    turnId,
    callId: pending.call.callId,
    durable: task.reentrant,
    createdAtMs: turn.clock.now(),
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
