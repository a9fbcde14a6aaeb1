// Runs a chart's timers, actors and wait for signals as operations of its run. Each ends with an event for the chart.
import { setImmediate } from "node:timers/promises"
import type { AnyEventObject, AnyStateMachine } from "xstate"
import { InvalidInput } from "../../protocol/errors.ts"
import { isJsonObject } from "../../protocol/json.ts"
import type { Answers } from "../../protocol/waiter.ts"
import type { Behaviour } from "../workflow/operation.ts"
import type { Run, Scope } from "../workflow/run.ts"
import type { WorkflowContext } from "../workflow/workflow.ts"
import { logicOf, workflowsOfLogic, type StateOperations } from "./actors.ts"
import type { Child } from "./checkpoint.ts"

export interface Chart {
  machine: AnyStateMachine
  run: Run
  context: WorkflowContext<unknown>
}

/** An actor's failure is an event too. A timer or the wait for signals rejects if it is stopped, or its signal is dropped. */
export async function runChild({ machine, run, context }: Chart, child: Child, scope: Scope): Promise<AnyEventObject> {
  const inScope =
    <Args extends unknown[], Result>(operation: (...args: Args) => Result) =>
    (...args: Args): Result => {
      run.scope = scope
      try {
        return operation(...args)
      } finally {
        run.scope = undefined
      }
    }

  if (child.kind === "signals") return inScope(() => run.call(() => signalsBehaviour(child.topics)))() as never
  if (child.kind === "timer") {
    const name = child.event.type.replace(/^xstate\.after\.[^.]+\.(?:.*\.)?/, "").slice(0, 512) || "timer"
    await inScope(context.sleep)(name, Math.min(child.delayMs, child.dueAtMs - run.turn.clock.now()))
    return child.event
  }

  const { id, src } = child
  const input = structuredClone(child.input)
  const logic = logicOf(machine, src)!
  const workflow = workflowsOfLogic.get(logic)
  const { continueAsNew: _, ...all } = context
  let hasWaited = false
  const members = Object.entries(all).map(([name, each]) => {
    if (typeof each !== "function") return [name, each]
    const operation = (...args: unknown[]): unknown => {
      hasWaited ||= name !== "say" && name !== "emit"
      return Reflect.apply(each, undefined, args)
    }
    return [name, inScope(operation)]
  })
  const operations = Object.fromEntries(members) as StateOperations
  // XState calls an actor without an id by its place, as in `0.order.charging`.
  const name = /^\d+\./.test(id) ? (src.startsWith("xstate.") ? id.split(".").at(-1)! : src) : id
  const promise = logic.config as (args: object) => unknown
  try {
    const output: unknown = await (workflow
      ? workflow(input, operations)
      : operations.step(name, ({ signal }) => promise({ input, signal, self: { id }, emit() {} })))
    return { type: `xstate.done.actor.${id}`, output, actorId: id }
  } catch (error) {
    return { type: `xstate.error.actor.${id}`, error, actorId: id }
  } finally {
    if (!hasWaited) await run.call(() => yielding(scope))
  }
}

/** Without it, a loop through an actor that never waits would keep out signals, timers and the rest of the process. */
const yielding = ({ id }: Scope): Behaviour => ({
  kind: "checkpoint",
  name: `yield ${id}`,
  start: (operation) =>
    operation.run.work(
      operation,
      () => operation.run.turn.stored().then(() => setImmediate()),
      () => operation.succeed(undefined),
    ),
})

function signalsBehaviour(topics: string[]): Behaviour {
  const [name, topic] = ["event", topics.join(", ") || "none"]
  return {
    kind: "receive",
    name,
    start(operation) {
      if (!operation.stored?.waiterId) operation.wait(() => ({ kind: "signal", name, topic, topics }), { topic })
    },
    async resolved(operation, resolution) {
      const { signalId, topic: type } = (resolution as { answer: unknown }).answer as Required<Answers["signal"]>
      const { turn } = operation.run
      const payload = await turn.signalPayload(signalId).catch((error: unknown) => turn.cutOff(error))
      if (operation.withdrawal || payload === undefined) return
      const consumed = { consumedSignals: [signalId] }
      if (isJsonObject(payload)) return operation.succeed({ ...payload, type }, { writes: [consumed] })
      const error = new InvalidInput({
        field: `payload of ${type}`,
        problem: "a statechart's event must be an object, so it was dropped",
      })
      turn.show({ type: "warning", turnId: turn.turnId, message: error.message })
      operation.fail(error, consumed)
    },
  }
}
