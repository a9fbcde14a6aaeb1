// No machine has a state from which there is no way to an end.
import { expect, it } from "vitest"
import { createMachine, type AnyMachineSnapshot, type AnyStateMachine, type AnyStateNode } from "xstate"
import { getAdjacencyMap, getShortestPaths } from "xstate/graph"
import { MACHINES, nodesOf, transitionsOf } from "./coverage.ts"

/** The machine's shape alone. Each transition has an event of its own, so that no guard stands in its way. */
function shapeOf(node: AnyStateNode): object {
  const on = transitionsOf(node).map(({ target, reenter }, number) => [
    `${node.id}-${number}`,
    { target: target?.map(({ id }) => `#${id}`), reenter },
  ])
  return {
    id: node.id,
    type: node.type,
    initial: node.config.initial,
    on: Object.fromEntries(on),
    states: Object.fromEntries(Object.entries(node.states).map(([key, child]) => [key, shapeOf(child)])),
  }
}

function walk(machine: AnyStateMachine, isEnd: (state: AnyMachineSnapshot) => boolean) {
  const shape: AnyStateMachine = createMachine(shapeOf(machine.root))
  const options = { serializeState: ({ value }: AnyMachineSnapshot) => JSON.stringify(value) }
  const states = Object.values(getAdjacencyMap(shape, options)).map(({ state }) => state)
  const hasWayOut = (fromState: AnyMachineSnapshot) =>
    getShortestPaths(shape, { ...options, fromState }).some(({ state }) => isEnd(state))
  const reached = new Set(states.flatMap((state) => state._nodes.map(({ id }: AnyStateNode) => id)))
  return {
    traps: states.filter((state) => !hasWayOut(state)).map(({ value }) => value),
    unreached: nodesOf(machine.root).flatMap(({ id }) => (reached.has(id) ? [] : [id])),
  }
}

const isDone = ({ status }: AnyMachineSnapshot) => status === "done"

it.each(MACHINES.map((machine) => [machine.id, machine] as const))("%s can always reach an end", (id, machine) => {
  // A turn's state has no final state: it is stopped with its turn, which can end whenever this is open.
  const isEnd = id === "turnState" ? (state: AnyMachineSnapshot) => state.matches("open") : isDone

  expect(walk(machine, isEnd)).toEqual({ traps: [], unreached: [] })
})

it("the walk finds a trap, and a state that nothing leads to", () => {
  const states = { a: { on: { stop: "end", slip: "b" } }, b: { after: { 1: "c" } }, c: { on: { back: "b" } }, d: {} }
  const machine = createMachine({ id: "m", initial: "a", states: { ...states, end: { type: "final" } } })

  expect(walk(machine, isDone)).toEqual({ traps: ["b", "c"], unreached: ["m.d"] })
})
