// Keeps a page up to date with one thread: its latest turns, its events and its actors.
import type { AnyActorRef, AnyStateMachine, StateValue } from "xstate"
import { stateText } from "../../history/projection/operation-text.ts"
import { messageOf, ThreadEphemeral, ThreadNotMaterialized } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { ThreadEvent } from "../../protocol/thread-event.ts"
import type { Page, Turn } from "../../protocol/thread.ts"
import type { Runtime } from "../../runtime/api.ts"
import { chartOf } from "../diagrams/chart.ts"
import { childrenOf, machineSnapshotOf, type LiveActors } from "../inspector.ts"
import { isTransition, machineOf, statesIn, storedChart } from "../stored-chart.ts"
import { throttled } from "./throttled.ts"
import type { ActorView, ReadTarget, ThreadUpdate } from "./wire.ts"

const TURNS_PER_PAGE = 10
const REDRAW_MS = 50

type SendUpdate = (update: ThreadUpdate) => void

export async function turnsBefore(runtime: Runtime, target: ReadTarget, cursor: string | null): Promise<Page<Turn>> {
  const { threadId, recoverToolCalls } = target
  if (!recoverToolCalls) return runtime.turns(threadId, { cursor, limit: TURNS_PER_PAGE, itemsView: "full" })
  // Recovered calls come only with a whole history. Here a cursor is the number of the turns that are still to come.
  const { turns } = await runtime.read(threadId, { includeTurns: true, recoverToolCalls })
  const end = cursor === null ? turns.length : Number(cursor)
  const start = Math.max(0, end - TURNS_PER_PAGE)
  return { data: turns.slice(start, end).reverse(), nextCursor: start > 0 ? `${start}` : null }
}

export async function followTurns(
  runtime: Runtime,
  target: ReadTarget,
  sendUpdate: SendUpdate,
  signal: AbortSignal,
): Promise<void> {
  const { threadId } = target
  try {
    // Subscribed before the turns are read, so that nothing falls between the two.
    let events = runtime.events(threadId, { after: "now", signal })
    const { page, replayAfter } = await startOf(runtime, target, signal)
    if (replayAfter !== undefined) {
      await events.return?.()
      events = runtime.events(threadId, { after: replayAfter, signal })
    }
    sendUpdate({ type: "turns", page })
    const noteForChart = chartFollower(runtime, threadId, sendUpdate, signal)
    for await (const event of events) {
      sendUpdate({ type: "event", event })
      noteForChart(event)
    }
  } catch (error) {
    sendUpdate({ type: "failed", message: messageOf(error) })
  }
}

/** Given a thread's events, it keeps the page's picture of the user's statechart up to date. */
function chartFollower(
  runtime: Runtime,
  threadId: string,
  sendUpdate: SendUpdate,
  signal: AbortSignal,
): (event: ThreadEvent) => void {
  let turnId: string | null = null
  let machine: AnyStateMachine | undefined
  let reading = Promise.resolve()

  async function read(): Promise<void> {
    const chart = turnId ? await storedChart(runtime, threadId, turnId) : undefined
    // A turn that has ended keeps its last state, and not its definition.
    if (chart?.definition) machine = machineOf(chart)
    if (!chart || !machine) return
    const states = statesIn(machine.root, chart.value as StateValue)
    sendUpdate({ type: "chart", chart: { outline: chartOf(machine), states, text: stateText(chart.value) } })
  }
  const failed = (error: unknown): void => sendUpdate({ type: "failed", message: messageOf(error) })
  const readSoon = throttled(() => void (reading = reading.then(read).catch(failed)), REDRAW_MS, signal)

  return (event) => {
    if (!isTransition(event)) return
    if (event.turnId !== turnId) [turnId, machine] = [event.turnId, undefined]
    readSoon()
  }
}

/** History holds no item that is still running, so a turn in progress is built from its events. */
async function startOf(
  runtime: Runtime,
  target: ReadTarget,
  signal: AbortSignal,
): Promise<{ page: Page<Turn>; replayAfter?: string | null }> {
  try {
    const page = await turnsBefore(runtime, target, null)
    const [last, ...earlier] = page.data
    if (last?.status !== "inProgress") return { page }
    for await (const { type, cursor } of runtime.turn(target.threadId, last.id).events({ signal })) {
      if (type === "turn.started")
        return { page: { ...page, data: [{ ...last, items: [] }, ...earlier] }, replayAfter: cursor }
    }
    return { page }
  } catch (error) {
    if (!(error instanceof ThreadEphemeral || error instanceof ThreadNotMaterialized)) throw error
    return { page: { data: [], nextCursor: null }, replayAfter: null }
  }
}

export function followActors(
  actors: LiveActors,
  threadId: ThreadId,
  sendUpdate: SendUpdate,
  signal: AbortSignal,
): void {
  let lastSent: string | undefined
  function redraw(): void {
    const thread = actors.threads.get(threadId)
    const tree = (thread && viewsOf(actors, thread)[0]) ?? null
    if (lastSent !== (lastSent = JSON.stringify(tree))) sendUpdate({ type: "actors", tree })
  }
  redraw()
  actors.listen(throttled(redraw, REDRAW_MS, signal), signal)
}

function viewsOf(actors: LiveActors, actor: AnyActorRef): ActorView[] {
  const snapshot = machineSnapshotOf(actor)
  if (!snapshot) return []
  const { machine, value } = snapshot
  const children = childrenOf(actor).flatMap((child) => viewsOf(actors, child))
  const states = statesIn(machine.root, value)
  return [{ sessionId: actor.sessionId, machine: machine.id, states, sinceMs: actors.sinceMs(actor), children }]
}
