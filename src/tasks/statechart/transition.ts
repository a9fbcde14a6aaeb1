// From one checkpoint to the next, by the machine's own pure functions. Nothing is started or run here.
import { isDeepStrictEqual } from "node:util"
import { createActor, fromTransition } from "xstate"
import type {
  AnyActorScope,
  AnyEventObject,
  AnyMachineSnapshot,
  AnyStateMachine,
  AnyStateNode,
  ExecutableActionObject,
  StateValue,
} from "xstate"
import { InvalidInput } from "../../protocol/errors.ts"
import { logicOf, nodesOf, UNDURABLE_ACTIONS } from "./actors.ts"
import { storable, type Checkpoint, type Child } from "./checkpoint.ts"

export interface Transition {
  checkpoint: Checkpoint
  /** The user's own, to be run once the checkpoint is stored. */
  actions: (() => void)[]
}

const INERT = fromTransition(() => null, null)

/** XState's `transition()` makes a scope like this one, but runs the machine's initial guards and assigns to do so. */
function inertScope(actions: ExecutableActionObject[], before?: AnyMachineSnapshot): AnyActorScope {
  const self = Object.assign(createActor(INERT), { send: refuseSend, getSnapshot: () => before })
  const ignore = (): void => {}
  // oxlint-disable-next-line no-console -- It is where XState's `log` action writes.
  const logger = console.log
  const scope = {
    self,
    system: self.system,
    id: "",
    sessionId: "",
    logger,
    defer: ignore,
    stopChild: ignore,
    emit: ignore,
  }
  return { ...scope, actionExecutor: (action) => actions.push(action) }
}

/** Throws if the machine no longer has these states. */
export function snapshotOf(
  machine: AnyStateMachine,
  { value, context, states, history }: Checkpoint,
): AnyMachineSnapshot {
  const byId = new Map(nodesOf(machine.root).map((node) => [node.id, node]))
  function nodeOf(id: string): AnyStateNode {
    if (byId.has(id)) return byId.get(id)!
    throw new Error(`the machine no longer has the state ${id}`)
  }
  const nodes = states.map(nodeOf)
  const remembered = Object.entries(history).filter(([id]) => byId.has(id))
  const historyValue = Object.fromEntries(remembered.map(([id, ids]) => [id, ids.map(nodeOf)]))
  const snapshot = machine.resolveState({
    value: value as StateValue,
    context: structuredClone(context),
    historyValue,
  }) as AnyMachineSnapshot
  const added = snapshot._nodes.find((node) => !nodes.includes(node))
  if (added) throw new Error(`the state ${added.id} is new, and was never entered`)
  return Object.assign(snapshot, { _nodes: nodes, status: "active" })
}

/** Throws if a child's event would now be lost, or be taken for another's. XState names both by place and by delay. */
export function checkChildren({ children }: Checkpoint, { machine, _nodes }: AnyMachineSnapshot): void {
  for (const child of children) {
    if (child.kind === "actor") {
      const { id, src, isOver } = child
      if (!logicOf(machine, src)) throw new Error(`the machine no longer has the actor ${src}`)
      if (!isOver && !_nodes.some(({ invoke }) => invoke.some((each) => each.id === id && each.src === src)))
        throw new Error(`it no longer invokes ${src} with the id ${id}`)
    } else if (child.kind === "timer" && !child.isOver) {
      const { type } = child.event
      if (type.startsWith("xstate.after.") && !_nodes.some(({ transitions }) => transitions.has(type)))
        throw new Error(`it no longer has the delay ${type.slice("xstate.after.".length).replace(".", " of ")}`)
    }
  }
}

export function initialTransition(machine: AnyStateMachine, input: unknown, nowMs: number): Transition {
  const actions: ExecutableActionObject[] = []
  const snapshot = machine.getInitialSnapshot(inertScope(actions), input) as AnyMachineSnapshot
  return transitionTo(snapshot, actions, { children: [], scopes: 0 }, nowMs)
}

/** `source` is the child whose event it is. */
export function transition(
  machine: AnyStateMachine,
  from: Checkpoint,
  event: AnyEventObject,
  source: Child,
  nowMs: number,
): Transition {
  const before = snapshotOf(machine, from)
  // XState names the actor that it stops only if it finds one here.
  for (const child of from.children)
    if (child.kind === "actor" && !child.isOver) before.children[child.id] = { id: child.id }
  const actions: ExecutableActionObject[] = []
  const snapshot = machine.transition(before, event, inertScope(actions, before)) as AnyMachineSnapshot
  return transitionTo(
    snapshot,
    actions,
    ended(from, ({ scope }) => scope === source.scope),
    nowMs,
  )
}

type Children = Pick<Checkpoint, "children" | "scopes">

const ended = <Of extends Children>(of: Of, isChosen: (child: Child) => boolean): Of => ({
  ...of,
  children: of.children.map((child) => (isChosen(child) ? { ...child, isOver: true } : child)),
})

type NewChild = Child extends infer Each ? (Each extends Child ? Omit<Each, "scope"> : never) : never

const added = <Of extends Children>(of: Of, child: NewChild): Of => ({
  ...of,
  children: [...of.children, { ...child, scope: of.scopes + 1 }],
  scopes: of.scopes + 1,
})

/** Waits for the events that the active states name. The same checkpoint, if it does so already. */
export function withSignals(checkpoint: Checkpoint, { _nodes }: AnyMachineSnapshot): Checkpoint {
  const named = _nodes
    .flatMap(({ transitions }) => [...transitions.keys()])
    .filter((type) => !type.startsWith("xstate."))
  const topics = [...new Set(named)].sort()
  const live = checkpoint.children.filter(({ isOver }) => !isOver)
  const open = live.find((child) => child.kind === "signals")
  // A chart that has nothing else to wait for waits for no topic, so that its run parks.
  const isNeeded = !checkpoint.done && (topics.length > 0 || live.every((child) => child === open))
  if (isNeeded ? isDeepStrictEqual(open?.topics, topics) : !open) return checkpoint
  const without = ended(checkpoint, (child) => child === open)
  return isNeeded ? added(without, { kind: "signals", topics }) : without
}

function transitionTo(
  snapshot: AnyMachineSnapshot,
  given: ExecutableActionObject[],
  from: Children,
  nowMs: number,
): Transition {
  if (snapshot.status === "error") throw snapshot.error
  const where = `in the state ${JSON.stringify(snapshot.value)}`
  const refusal = (problem: string): InvalidInput =>
    new InvalidInput({ field: "machine", problem: `${where} it ${problem}` })
  const invoked = new Set(nodesOf(snapshot.machine.root).flatMap(({ invoke }) => invoke.map(({ id }) => id)))
  if (Object.keys(snapshot.children).some((id) => !invoked.has(id)))
    throw refusal(UNDURABLE_ACTIONS["xstate.spawnChild"]!)

  let next: Children = { children: from.children, scopes: from.scopes }
  const actions: Transition["actions"] = []
  for (const { type, info, params, exec } of given) {
    const { id, src, input, event, delay, sendId } = (params ?? {}) as BuiltInParams
    if (type === "xstate.spawnChild" && invoked.has(id!)) {
      next = added(next, { kind: "actor", id: id!, src, input: storable(input, `input of ${id} ${where}`) })
    } else if (type === "xstate.raise") {
      // A delay without end never fires.
      if (delay === undefined || delay === Infinity) continue
      const timer = { id, delayMs: delay, dueAtMs: nowMs + delay, event }
      next = added(next, { kind: "timer", ...storable(timer, `delayed event ${where}`) })
    } else if (type === "xstate.stopChild") next = ended(next, (child) => child.kind === "actor" && child.id === id)
    else if (type === "xstate.cancel") next = ended(next, (child) => child.kind === "timer" && child.id === sendId)
    else if (Object.hasOwn(UNDURABLE_ACTIONS, type)) throw refusal(UNDURABLE_ACTIONS[type]!)
    else if (exec) actions.push(() => exec({ ...info, self: selfIn(snapshot) }, params))
  }

  const isDone = snapshot.status === "done"
  const { children, scopes } = isDone ? ended(next, () => true) : next
  const idsOf = (nodes: AnyStateNode[]): string[] => nodes.map((node) => node.id)
  const checkpoint: Checkpoint = {
    value: snapshot.value,
    context: storable(snapshot.context, `context ${where}`),
    states: idsOf(snapshot._nodes),
    history: Object.fromEntries(Object.entries(snapshot.historyValue ?? {}).map(([id, nodes]) => [id, idsOf(nodes)])),
    // What was started and stopped within this transition never runs.
    children: children.filter(({ scope, isOver }) => !isOver || scope <= from.scopes),
    scopes,
    ...(isDone && { done: { output: storable(snapshot.output, "output") } }),
  }
  return { checkpoint: withSignals(checkpoint, snapshot), actions }
}

/** The parameters of XState's own actions, of which each has some. */
interface BuiltInParams {
  id?: string
  src: string
  input?: Checkpoint["value"]
  event: AnyEventObject
  delay?: number
  sendId?: string
}

const selfIn = (snapshot: AnyMachineSnapshot): never =>
  ({ id: snapshot.machine.id, getSnapshot: () => snapshot, send: refuseSend }) as never

function refuseSend({ type }: AnyEventObject): never {
  throw new InvalidInput({
    field: "machine",
    problem: `it calls self.send with ${type}, which a crash would lose: use raise`,
  })
}
