// Every state of every machine can be reached, and leads to rest or to an end by its own means.
import { expect, it } from "vitest"
import { createMachine, type AnyStateMachine, type AnyStateNode } from "xstate"
import { threadMachine } from "../../machines/thread.ts"
import { MACHINES, nodesOf, transitionsOf } from "./coverage.ts"

/** The states in which a machine may stay for ever. */
const AT_REST = new Set([
  "threadManager.running",
  "thread.open.slot.idle",
  "thread.open.loop.ready",
  "thread.open.commits.inSync",
  "turnState.open",
])

const isFault = ({ eventType }) => /^(fenced$|commit\.unknown$|xstate\.error\.)/.test(eventType)
const isAutomatic = ({ eventType }) => /^($|xstate\.(done|after)\.)/.test(eventType)
const ancestorsOf = ({ parent }: AnyStateNode): AnyStateNode[] => (parent ? [parent, ...ancestorsOf(parent)] : [])

/** The innermost states that are entered with this one. */
function leavesOf(node: AnyStateNode): AnyStateNode[] {
  if (node.type === "parallel") return Object.values(node.states).flatMap(leavesOf)
  return node.type === "compound" ? node.initial.target.flatMap(leavesOf) : [node]
}

const targetsOf = (transitions) => transitions.flatMap(({ target = [] }) => target.flatMap(leavesOf))

/**
 * A state's own means are the events that it waits for itself, and the timers, `always` and `onDone` of the states around
 * it. Faults, events that an outer state handles and the transitions of a parallel region would lead out of any trap.
 */
const byOwnMeans = (node: AnyStateNode): AnyStateNode[] =>
  targetsOf([
    ...transitionsOf(node).filter((transition) => !isFault(transition)),
    ...ancestorsOf(node).flatMap(transitionsOf).filter(isAutomatic),
  ])

const byAnyMeans = (node: AnyStateNode): AnyStateNode[] =>
  targetsOf([node, ...ancestorsOf(node)].flatMap(transitionsOf))

/** Guards are ignored. */
function reachable(from: AnyStateNode[], next: (node: AnyStateNode) => AnyStateNode[]): AnyStateNode[] {
  const reached = new Set(from)
  for (const node of reached) for (const target of next(node)) reached.add(target)
  return [...reached]
}

function walk({ root }: AnyStateMachine) {
  const leaves = nodesOf(root).filter(({ states }) => Object.keys(states).length === 0)
  const isGoal = ({ id, type, parent }: AnyStateNode) => AT_REST.has(id) || (type === "final" && parent === root)
  const reached = reachable(leavesOf(root), byAnyMeans)
  return {
    traps: leaves.filter((leaf) => !reachable([leaf], byOwnMeans).some(isGoal)).map(({ id }) => id),
    unreached: leaves.filter((leaf) => !reached.includes(leaf)).map(({ id }) => id),
  }
}

it.each(MACHINES.map((machine) => [machine.id, machine] as const))("%s has no trap and no dead state", (_, machine) => {
  expect(walk(machine)).toEqual({ traps: [], unreached: [] })
})

it("a thread that stays at rest is unloaded", () => {
  const ready = threadMachine.getStateNodeById("thread.open.loop.ready")
  expect(reachable([ready], byOwnMeans).map(({ id }) => id)).toContain("thread.unloaded")
})

/** A copy of the thread's machine with these states added to a region, whose initial state leads to `trap`. */
function threadWith(region: string, planted: object): AnyStateMachine {
  const config = JSON.parse(JSON.stringify(threadMachine.config))
  const { initial, states } = config.states.open.states[region]
  states[initial].on = { ...states[initial].on, slip: "trap" }
  Object.assign(states, planted)
  return createMachine(config)
}

it.each(["slot", "loop", "commits"])("the walk finds traps that are planted in the thread's %s", (region) => {
  const trapsWith = (planted) => walk(threadWith(region, planted)).traps.map((id) => id.split(".").at(-1))

  expect(trapsWith({ trap: {} })).toEqual(["trap"])
  expect(trapsWith({ trap: { on: { fenced: "#thread.unloading" } } })).toEqual(["trap"])
  expect(trapsWith({ trap: { invoke: { src: "load", onError: "#thread.unloading" } } })).toEqual(["trap"])
  expect(trapsWith({ trap: { after: { 1: "again" } }, again: { on: { back: "trap" } } })).toEqual(["trap", "again"])
  expect(trapsWith({ trap: { invoke: { src: "load", onDone: "#thread.unloading" } } })).toEqual([])
})

it("the walk finds a state that nothing leads to", () => {
  const machine = threadWith("loop", { trap: { always: "ready" }, dead: { always: "ready" } })
  expect(walk(machine)).toEqual({ traps: [], unreached: ["thread.open.loop.dead"] })
})
