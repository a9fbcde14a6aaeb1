// Sends one viewer the messages of `@statelyai/inspect`: first the current actors, then their events and snapshots.
import type { StatelyInspectionEvent } from "@statelyai/inspect"
import type { AnyActorRef, AnyEventObject, AnyMachineSnapshot } from "xstate"
import { childrenOf, machineSnapshotOf, type LiveActors } from "../inspector.ts"
import type { Viewer } from "../loopback.ts"

/** The version of `@statelyai/inspect` whose messages these are. */
const VERSION = "0.7.2"
/** Only this many threads, the latest, are replayed. Each of the others is registered when it next does something. */
const MAX_REPLAYED_THREADS = 100

interface Feed {
  actors: LiveActors
  definitionOf: (machineId: string) => string | undefined
  /** Makes a context or an event fit to send. */
  shown: (value: unknown) => unknown
}

export function feed({ actors, definitionOf, shown }: Feed, viewer: Viewer): void {
  const registered = new WeakSet<AnyActorRef>()

  function send(type: StatelyInspectionEvent["type"], { sessionId }: AnyActorRef, fields: object): void {
    const rootId = actors.manager?.sessionId
    viewer.send({ type, _version: VERSION, id: null, createdAt: `${Date.now()}`, rootId, sessionId, ...fields })
  }

  function snapshotOf({ status, value, context, output, error }: AnyMachineSnapshot): object {
    return { status, value, context: shown(context), ...(shown({ output, error }) as object) }
  }

  function register(actor: AnyActorRef): void {
    if (registered.has(actor)) return
    registered.add(actor)
    if (actor._parent) register(actor._parent)
    const machineId = machineSnapshotOf(actor)?.machine.id
    const name = machineId ? actor.id : typeof actor.src === "string" ? actor.src : actor.id
    send("@xstate.actor", actor, {
      name,
      parentId: actor._parent?.sessionId,
      definition: (machineId && definitionOf(machineId)) ?? JSON.stringify({ id: name }),
      snapshot: snapshotOf(actor.getSnapshot()),
    })
  }

  function sendSnapshot(actor: AnyActorRef, event: AnyEventObject): void {
    register(actor)
    send("@xstate.snapshot", actor, { event: shown(event), snapshot: snapshotOf(actor.getSnapshot()) })
  }

  function replay(actor: AnyActorRef): void {
    sendSnapshot(actor, { type: "xstate.init" })
    childrenOf(actor).forEach(replay)
  }

  if (actors.manager) replay(actors.manager)
  for (const thread of [...actors.threads.values()].slice(-MAX_REPLAYED_THREADS)) replay(thread)

  actors.listen((inspected) => {
    const actor = inspected.actorRef as AnyActorRef
    if (inspected.type === "@xstate.snapshot") sendSnapshot(actor, inspected.event)
    if (inspected.type !== "@xstate.event") return
    const source = inspected.sourceRef as AnyActorRef | undefined
    if (source) register(source)
    register(actor)
    send("@xstate.event", actor, { event: shown(inspected.event), sourceId: source?.sessionId })
  }, viewer.signal)
}
