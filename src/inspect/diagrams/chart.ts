// What a diagram shows of a machine, whatever its format.
import type { AnyStateMachine, AnyStateNode, AnyTransitionDefinition } from "xstate"
import { duration } from "../../history/projection/item-text.ts"
import { guardName } from "../../protocol/machine-definition.ts"

export interface ChartState {
  /** XState's id, such as `thread.open.slot`. */
  id: string
  name: string
  type: AnyStateNode["type"]
  description: string
  /** The child that is entered first. */
  initialId: string | null
  /** What runs in this state, and the transitions that do not leave it. */
  notes: string[]
  children: ChartState[]
}

/** All the transitions from one state to another. */
export interface ChartArrow {
  from: string
  to: string
  labels: string[]
  /** Only in an outline. */
  isTwoWay?: boolean
}

export interface Chart {
  root: ChartState
  arrows: ChartArrow[]
}

export function chartOf({ root }: AnyStateMachine): Chart {
  const arrows = new Map<string, ChartArrow>()

  function stateOf(node: AnyStateNode): ChartState {
    const notes = node.invoke.map(({ src }) => `invoke ${typeof src === "string" ? src : "inline"}`)
    for (const transition of [...(node.always ?? []), ...[...node.transitions.values()].flat()]) {
      const label = labelOf(transition)
      if (!transition.target) notes.push(transition.eventType ? `on ${label}` : label)
      for (const { id } of transition.target ?? []) {
        const key = `${node.id} ${id}`
        if (id === node.id) notes.push(`${label}: again`)
        else arrows.set(key, { from: node.id, to: id, labels: [...(arrows.get(key)?.labels ?? []), label] })
      }
    }
    return {
      id: node.id,
      name: node.key,
      type: node.type,
      description: node.description ?? "",
      initialId: node.type === "compound" ? node.initial.target[0]!.id : null,
      notes,
      children: Object.values(node.states).map(stateOf),
    }
  }

  return { root: stateOf(root), arrows: [...arrows.values()] }
}

/** The chart without its notes, and with at most one arrow between two states, which are siblings. */
export function outlineOf({ root, arrows }: Chart): Chart {
  const bare = (state: ChartState): ChartState => ({ ...state, notes: [], children: state.children.map(bare) })
  const holds = (state: ChartState, id: string): boolean => statesOf(state).some((inner) => inner.id === id)
  const joined = new Map<string, ChartArrow>()
  for (const { from, to, labels } of arrows) {
    const around = statesOf(root).findLast((state) => holds(state, from) && holds(state, to))!
    const [start, end] = [from, to].map((id) => around.children.find((child) => holds(child, id))?.id)
    if (!start || !end) continue
    const key = [start, end].sort().join(" ")
    const arrow = joined.get(key) ?? { from: start, to: end, labels: [] }
    const isTwoWay = arrow.isTwoWay || arrow.from !== start
    joined.set(key, { ...arrow, labels: [...arrow.labels, ...labels], isTwoWay })
  }
  return { root: bare(root), arrows: [...joined.values()] }
}

export const statesOf = (state: ChartState): ChartState[] => [state, ...state.children.flatMap(statesOf)]

function labelOf({ eventType, guard }: AnyTransitionDefinition): string {
  const event = eventType
    .replace(
      /^xstate\.after\.([^.]+)\..*/,
      (_: string, delay: string) => `after ${/^\d+$/.test(delay) ? duration(Number(delay)) : delay}`,
    )
    .replace(/^xstate\.(done|error)\.(?:actor|state)\.(?:(\w+)$|.*)/, "$2 $1")
    .trim()
  return [event, guard && `[${guardName(guard)}]`].filter(Boolean).join(" ") || "always"
}
