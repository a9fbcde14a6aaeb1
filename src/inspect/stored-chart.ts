// A turn's statechart as the store has it, for a viewer. It needs neither the user's code nor a loaded thread.
import { createMachine, type AnyStateMachine, type StateValue } from "xstate"
import { InvalidInput, TurnNotFound } from "../protocol/errors.ts"
import type { ThreadEvent } from "../protocol/thread-event.ts"
import type { Chart, Runtime } from "../runtime/api.ts"

/** Undefined if the turn runs none. */
export const storedChart = (runtime: Runtime, threadId: string, turnId: string): Promise<Chart | undefined> =>
  runtime.chart(threadId, turnId, { includeDefinition: true }).catch((error: unknown) => {
    if (error instanceof InvalidInput || error instanceof TurnNotFound) return undefined
    throw error
  })

/** It has states and transitions, and no code. */
export const machineOf = ({ definition }: Chart): AnyStateMachine => createMachine(definition as never)

export const isTransition = (event: ThreadEvent): boolean =>
  event.type === "item.completed" && event.item.type === "dynamicToolCall" && event.item.namespace === "transition"

/** The ids of the states of this value, with those around them. */
export function statesIn({ states }: AnyStateMachine["root"], value: StateValue = {}): string[] {
  if (typeof value === "string") return [states[value]!.id]
  return Object.entries(value).flatMap(([key, inner]) => [states[key]!.id, ...statesIn(states[key]!, inner)])
}
