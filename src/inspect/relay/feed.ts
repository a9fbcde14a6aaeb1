// Sends one viewer the messages of `@statelyai/inspect`: first the current actors, then their events and snapshots.
import type { StatelyInspectionEvent } from "@statelyai/inspect"
import type { AnyActorRef, AnyEventObject, AnyMachineSnapshot } from "xstate"
import { outlineDefinitionOf } from "../../protocol/machine-definition.ts"
import type { Runtime } from "../../runtime/api.ts"
import type { Session } from "../../runtime/session/session.ts"
import { childrenOf, machineSnapshotOf, type LiveActors } from "../inspector.ts"
import type { Viewer } from "../loopback.ts"
import { storedChart } from "../stored-chart.ts"
import { redacted, REMOVED, unredacted } from "./redact.ts"

/** The version of `@statelyai/inspect` whose messages these are. */
const VERSION = "0.7.2"
/** Only this many threads, the latest, are replayed. Each of the others is registered when it next does something. */
const MAX_REPLAYED_THREADS = 100

interface Feed {
  actors: LiveActors
  /** Of Threadloom's own machines. */
  definitionOf: (machineId: string) => string | undefined
  includeText: boolean
}

const INIT = { type: "xstate.init" }

/** The only machine below a `runningTask` is a user's statechart. */
const isUsersChart = (actor: AnyActorRef): boolean => actor._parent?.src === "runningTask" && !!machineSnapshotOf(actor)

export function feed({ actors, definitionOf, includeText }: Feed, viewer: Viewer): void {
  /** The name under which each actor has been sent. A thread gets its label only once it has loaded. */
  const names = new WeakMap<AnyActorRef, string>()
  /** The threads whose chart has been sent live, which is newer than what was read from the store. */
  let liveCharts: Set<unknown> | undefined = new Set()
  const shown = includeText ? unredacted : redacted
  // The names of a user's fields say nothing of what is in them.
  const shownOfUsers = (value: unknown): unknown => (includeText ? unredacted(value) : REMOVED)
  const eventOf = (actor: AnyActorRef, event: AnyEventObject): unknown =>
    isUsersChart(actor) && !includeText ? { type: event.type } : shown(event)

  function send(type: StatelyInspectionEvent["type"], { sessionId }: { sessionId: string }, fields: object): void {
    const rootId = actors.manager?.sessionId
    viewer.send({ type, _version: VERSION, id: null, createdAt: `${Date.now()}`, rootId, sessionId, ...fields })
  }

  function snapshotOf(actor: AnyActorRef): object {
    const { status, value, context, output, error } = actor.getSnapshot() as AnyMachineSnapshot
    if (isUsersChart(actor)) return { status, value, context: shownOfUsers(context) }
    return { status, value, context: shown(context), ...(shown({ output, error }) as object) }
  }

  function nameOf(actor: AnyActorRef): string {
    const snapshot = machineSnapshotOf(actor)
    if (!snapshot) return typeof actor.src === "string" ? actor.src : actor.id
    const session = actor._parent === actors.manager ? (snapshot.context.session as Session | null) : null
    return (session && actors.labelOf(session.threadId, session.metadata)) ?? names.get(actor) ?? actor.id
  }

  function register(actor: AnyActorRef): void {
    if (names.has(actor) && names.get(actor) !== "thread") return
    const name = nameOf(actor)
    if (names.get(actor) === name) return
    names.set(actor, name)
    if (actor._parent) register(actor._parent)
    const machine = machineSnapshotOf(actor)?.machine
    if (isUsersChart(actor)) liveCharts?.add(actor._parent!.getSnapshot().context.run.session.threadId)
    const definition = machine && (isUsersChart(actor) ? outlineDefinitionOf(machine) : definitionOf(machine.id))
    send("@xstate.actor", actor, {
      name,
      parentId: actor._parent?.sessionId,
      definition: definition ?? JSON.stringify({ id: name }),
      snapshot: snapshotOf(actor),
    })
  }

  function sendSnapshot(actor: AnyActorRef, event: AnyEventObject): void {
    register(actor)
    send("@xstate.snapshot", actor, { event: eventOf(actor, event), snapshot: snapshotOf(actor) })
  }

  function replay(actor: AnyActorRef): void {
    sendSnapshot(actor, INIT)
    childrenOf(actor).forEach(replay)
  }

  /** A chart has an actor only while its task runs, so those of the threads that changed last are read from the store. */
  async function replayCharts(runtime: Runtime): Promise<void> {
    const { data } = await runtime.list({ sortKey: "updatedAt", limit: MAX_REPLAYED_THREADS })
    for (const { id, metadata } of data.filter(({ status }) => status.type === "active")) {
      const [turn] = (await runtime.turns(id, { limit: 1, sortDirection: "desc", itemsView: "notLoaded" })).data
      const chart = turn && (await storedChart(runtime, id, turn.id))
      if (!chart?.definition || liveCharts!.has(id)) continue
      let parent = actors.threads.get(id)
      for (const child of ["activeTurn", "runningTask"]) parent = parent?.getSnapshot().children[child] ?? parent
      if (parent) register(parent)
      const name = [(chart.definition.id as string | undefined) ?? "(machine)", actors.labelOf(id, metadata)]
        .filter(Boolean)
        .join(" · ")
      const [actor, snapshot] = [
        { sessionId: `chart:${turn!.id}` },
        { status: "active", value: chart.value, context: shownOfUsers(chart.context) },
      ]
      send("@xstate.actor", actor, {
        name,
        parentId: (parent ?? actors.manager)?.sessionId,
        definition: JSON.stringify(chart.definition),
        snapshot,
      })
      send("@xstate.snapshot", actor, { event: INIT, snapshot })
    }
  }

  if (actors.manager) replay(actors.manager)
  for (const thread of [...actors.threads.values()].slice(-MAX_REPLAYED_THREADS)) replay(thread)
  // It fails if the runtime closes, or a thread is deleted meanwhile. The live actors are shown all the same.
  void Promise.allSettled([actors.runtime && replayCharts(actors.runtime)]).then(() => (liveCharts = undefined))

  actors.listen((inspected) => {
    const actor = inspected.actorRef as AnyActorRef
    if (inspected.type === "@xstate.snapshot") sendSnapshot(actor, inspected.event)
    if (inspected.type !== "@xstate.event") return
    const source = inspected.sourceRef as AnyActorRef | undefined
    if (source) register(source)
    register(actor)
    send("@xstate.event", actor, { event: eventOf(actor, inspected.event), sourceId: source?.sessionId })
  }, viewer.signal)
}
