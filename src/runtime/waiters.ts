// Raising and resolving waiters. The store decides which resolution is the first; then the waiter's thread is told.
import { toPromise } from "xstate"
import { WaiterNotFound } from "../protocol/errors.ts"
import { parse } from "../protocol/parse.ts"
import type { Answer, Resolution, Waiter, WaiterRequest } from "../protocol/waiter.ts"
import type { Resolved } from "../store/contract.ts"
import type { Asking, RunningTurn } from "../tasks/running-turn.ts"
import { newWaiter, waiterOpened } from "../tasks/writes.ts"
import type { Core } from "./core.ts"
import type { Session } from "./session.ts"
import { ANSWERS, AnyObject } from "./shapes.ts"
import { run } from "./stores.ts"

const Request = AnyObject.refine(
  ({ kind }) => typeof kind === "string" && kind !== "agents" && Object.hasOwn(ANSWERS, kind),
  "expected the kind of a waiter, such as userInput",
)

export async function storeResolution({ stores }: Core, waiter: Waiter, resolution: Resolution): Promise<Resolved> {
  const resolved = await run(stores.of(waiter.threadId).resolveWaiter(waiter.id, resolution))
  if (!resolved) throw new WaiterNotFound({ waiterId: waiter.id })
  return resolved
}

export function tellResolution({ hub, sessions, supervisor }: Core, { waiter, resolution, event }: Resolved): void {
  const session = sessions.get(waiter.threadId)
  if (event && session) session.tellInOrder(event)
  else if (event) hub.publish(event)
  supervisor.resolved(waiter, resolution)
}

export async function resolve(core: Core, waiter: Waiter, resolution: Resolution): Promise<void> {
  tellResolution(core, await storeResolution(core, waiter, resolution))
}

export const cancelled = (cause: "expired" | "withdrawn"): Resolution => ({
  status: "cancelled",
  cause,
  atMs: Date.now(),
})

export async function expire(core: Core, { waiter }: { waiter: Waiter }): Promise<void> {
  await resolve(core, waiter, cancelled("expired"))
}

const answerOf = (resolution: Resolution | null): Answer | null =>
  resolution?.status === "answered" ? resolution.answer : null

/** Calls `withdraw` when the signal aborts, until the function that it returns is called. */
function withdrawOn(
  core: Core,
  session: Session | undefined,
  waiter: Waiter,
  signal: AbortSignal | undefined,
  unless?: AbortSignal,
): () => void {
  const withdraw = (): void => {
    if (unless?.aborted) return
    const report = (error: unknown): void => core.config.report(error, waiter.threadId)
    const withdrawal = resolve(core, waiter, cancelled("withdrawn")).catch(report)
    session?.closeAfter(withdrawal)
  }
  if (signal?.aborted) withdraw()
  else signal?.addEventListener("abort", withdraw, { once: true })
  return () => signal?.removeEventListener("abort", withdraw)
}

/** From running code. When the turn is ending, its end cancels the waiter. */
export async function ask(
  core: Core,
  turn: RunningTurn,
  request: WaiterRequest,
  asking: Asking,
): Promise<Answer | null> {
  const { threadId, turnId, signal } = turn
  if (signal.aborted) return null
  const waiter = newWaiter(parse(Request, request, "request") as WaiterRequest, {
    threadId,
    turnId,
    callId: asking.callId,
    timeoutMs: asking.timeoutMs,
    durable: false,
    createdAtMs: turn.now(),
  })
  await turn.commit(waiterOpened(waiter))
  const keep = withdrawOn(core, core.sessions.get(threadId), waiter, asking.signal, signal)
  while (!turn.resolution(waiter.id) && !signal.aborted) await turn.changed()
  keep()
  const answer = answerOf(turn.resolution(waiter.id))
  if (!signal.aborted) turn.write({ settled: [waiter.id] })
  return answer
}

export async function askOutsideTurn(
  core: Core,
  session: Session,
  request: WaiterRequest,
  { timeoutMs, signal }: { timeoutMs?: number; signal: AbortSignal },
): Promise<Answer | null> {
  const { threadId } = session
  if (signal.aborted) return null
  const place = { threadId, turnId: null, callId: null, durable: false }
  const waiter = newWaiter(request, { ...place, createdAtMs: core.clock.now(), timeoutMs })
  // If the thread closes meanwhile, it waits for the question to be stored and then withdrawn.
  const opening = session.commitWhenFresh([waiterOpened(waiter)]).then(() => withdrawOn(core, session, waiter, signal))
  session.closeAfter(opening.catch(() => {}))
  const keep = await opening
  const actor = core.supervisor.context(threadId)?.waiters[waiter.id]
  // A waiter that is stopped with its thread ends without an output.
  const resolution = actor ? await toPromise(actor) : (await run(session.store.waiter(waiter.id)))?.resolution
  if (!resolution) return null
  keep()
  // The answer is stored, and counts whatever becomes of this write.
  await session
    .commitWhenFresh([{ settled: [waiter.id] }])
    .catch((error: unknown) => core.config.report(error, threadId))
  return answerOf(resolution)
}
