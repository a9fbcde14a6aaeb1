// Which states and transitions of the production machines a run reaches, as XState's inspection tells it.
import type {
  AnyMachineSnapshot,
  AnyStateMachine,
  AnyStateNode,
  AnyTransitionDefinition,
  InspectionEvent,
} from "xstate"
import * as machines from "../../machines/index.ts"

export const MACHINES: AnyStateMachine[] = Object.values(machines)

export const nodesOf = (node: AnyStateNode): AnyStateNode[] => [node, ...Object.values(node.states).flatMap(nodesOf)]
export const transitionsOf = (node: AnyStateNode): AnyTransitionDefinition[] => [
  ...[...node.transitions.values()].flat(),
  ...(node.always ?? []),
]

/** The same in every copy of a machine that `provide` makes. */
function nameOf(transition: AnyTransitionDefinition) {
  const { source, eventType, guard, target } = transition
  const rivals = eventType === "" ? source.always! : source.transitions.get(eventType)!
  const condition = guard && typeof guard !== "function" ? ` if ${JSON.stringify(guard)}` : ""
  const end = target ? ` to ${target.map(({ key }) => key).join()}` : ""
  return `${source.id}: ${eventType || "always"} #${rivals.indexOf(transition) + 1}${condition}${end}`
}

export class Coverage {
  readonly states = MACHINES.flatMap(({ root }) => nodesOf(root)).map(({ id }) => id)
  readonly transitions = MACHINES.flatMap(({ root }) => nodesOf(root).flatMap(transitionsOf)).map(nameOf)
  readonly #reached = new Set<string>()

  readonly inspect = (event: InspectionEvent) => {
    if (event.type !== "@xstate.microstep" && event.type !== "@xstate.snapshot") return
    for (const { id } of (event.snapshot as AnyMachineSnapshot)._nodes ?? []) this.#reached.add(id)
    if (event.type !== "@xstate.microstep") return
    // An initial state can be left before any snapshot shows it.
    for (const taken of event._transitions) this.#reached.add(nameOf(taken)).add(taken.source.id)
  }

  get missing() {
    return [...this.states, ...this.transitions].filter((name) => !this.#reached.has(name))
  }
}
