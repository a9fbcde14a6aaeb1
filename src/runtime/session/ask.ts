// Waiters that running code raises. They end with their process, and are withdrawn when the asker stops waiting.
import * as Effect from "effect/Effect"
import { toPromise } from "xstate"
import type { WaiterActor } from "../../../machines/waiter.ts"
import type { WaiterId } from "../../protocol/ids.ts"
import { parse } from "../../protocol/parse.ts"
import type { Answer, Resolution, Waiter, WaiterRequest } from "../../protocol/waiter.ts"
import type { Asking, RunningTurn } from "../../tasks/running-turn.ts"
import { newWaiter, waiterOpened } from "../../tasks/writes.ts"
import type { Clock } from "../../time/clock.ts"
import type { Config } from "../config.ts"
import { ANSWERS, AnyObject } from "../shapes.ts"
import type { Work } from "../stores.ts"
import type { Session } from "./session.ts"

/** Stores the resolution unless another came first, and tells the waiter's thread. */
export type ResolveWaiter = (waiter: Waiter, resolution: Resolution) => Work

export interface AskServices {
  resolveWaiter: ResolveWaiter
  report: Config["report"]
  /** The actor of a waiter outside a turn, while its thread is open. */
  waiterActor(session: Session, waiterId: WaiterId): WaiterActor | undefined
}

const Request = AnyObject.refine(
  ({ kind }) =>
    typeof kind === "string" && !["agents", "timer", "signal"].includes(kind) && Object.hasOwn(ANSWERS, kind),
  "expected the kind of a waiter, such as userInput",
)

export const withdrawal = (clock: Clock): Resolution => ({ status: "cancelled", cause: "withdrawn", atMs: clock.now() })

const answerOf = (resolution: Resolution | null): Answer | null =>
  resolution?.status === "answered" ? resolution.answer : null

export function withdraw({ resolveWaiter, report }: AskServices, session: Session, waiter: Waiter): void {
  const stored = Effect.runPromise(resolveWaiter(waiter, withdrawal(session.clock)))
  session.inBackground(stored.catch((error: unknown) => report(error, waiter.threadId)))
}

/** Withdraws the waiter when the signal aborts, until the function that it returns is called. */
function withdrawOn(
  services: AskServices,
  session: Session,
  waiter: Waiter,
  signal: AbortSignal | undefined,
  unless?: AbortSignal,
): () => void {
  const onAbort = (): void => {
    if (!unless?.aborted) withdraw(services, session, waiter)
  }
  if (signal?.aborted) onAbort()
  else signal?.addEventListener("abort", onAbort, { once: true })
  return () => signal?.removeEventListener("abort", onAbort)
}

/** Throws if the turn is stopped first, since null would tell the asker that nobody answered. */
export async function askInTurn(
  services: AskServices,
  session: Session,
  turn: RunningTurn,
  request: WaiterRequest,
  { callId, timeoutMs, signal: askerGone }: Asking,
): Promise<Answer | null> {
  const { threadId, turnId, signal } = turn
  signal.throwIfAborted()
  const place = { threadId, turnId, callId, timeoutMs, durable: false, createdAtMs: turn.clock.now() }
  const waiter = newWaiter(parse(Request, request, "request") as WaiterRequest, place)
  await turn.commit(waiterOpened(waiter))
  // When the turn is ending, its end cancels the waiter.
  const keep = withdrawOn(services, session, waiter, askerGone, signal)
  while (!turn.waiter(waiter.id)?.resolution && !signal.aborted) await turn.changed()
  keep()
  const resolution = turn.waiter(waiter.id)?.resolution ?? null
  if (!signal.aborted) turn.write({ settled: [waiter.id] })
  else if (resolution?.status !== "answered") throw signal.reason
  return answerOf(resolution)
}

export async function askOutsideTurn(
  services: AskServices,
  session: Session,
  request: WaiterRequest,
  { timeoutMs, signal }: { timeoutMs?: number; signal: AbortSignal },
): Promise<Answer | null> {
  const { threadId, clock, store } = session
  if (signal.aborted) return null
  const waiter = newWaiter(request, {
    threadId,
    turnId: null,
    callId: null,
    durable: false,
    createdAtMs: clock.now(),
    timeoutMs,
  })
  // If the thread unloads meanwhile, it waits for the question to be stored and then withdrawn.
  const opening = session.commit([waiterOpened(waiter)]).then(() => withdrawOn(services, session, waiter, signal))
  session.inBackground(opening.catch(() => {}))
  const keep = await opening
  const actor = services.waiterActor(session, waiter.id)
  // A waiter that is stopped with its thread ends without an output.
  const resolution = actor ? await toPromise(actor) : (await Effect.runPromise(store.waiter(waiter.id)))?.resolution
  if (!resolution) return null
  keep()
  // The answer is stored, and counts whatever becomes of this write.
  await session.commit([{ settled: [waiter.id] }]).catch((error: unknown) => services.report(error, threadId))
  return answerOf(resolution)
}
