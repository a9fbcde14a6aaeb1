// Keeps a page up to date with one thread's actors and their transitions.
import type { AnyActorRef } from "xstate"
import type { ThreadId } from "../../protocol/ids.ts"
import { childrenOf, machineSnapshotOf, type LiveActors } from "../inspector.ts"
import { statesIn } from "../stored-chart.ts"
import { REDRAW_MS, throttled } from "./throttled.ts"
import type { ActorView, SendUpdate } from "./wire.ts"

export function followActors(
  actors: LiveActors,
  threadId: ThreadId,
  sendUpdate: SendUpdate,
  signal: AbortSignal,
): void {
  let lastTree: string | undefined
  let lastNumber = 0
  function redraw(): void {
    const thread = actors.threads.get(threadId)
    const tree = (thread && viewsOf(actors, thread)[0]) ?? null
    if (lastTree !== (lastTree = JSON.stringify(tree))) sendUpdate({ type: "actors", tree })
    const transitions = actors.timelines.after(threadId, lastNumber)
    if (transitions.length > 0) sendUpdate({ type: "transitions", transitions })
    lastNumber = transitions.at(-1)?.number ?? lastNumber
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
