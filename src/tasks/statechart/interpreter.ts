// The workflow function of a statechart. It takes one event at a time, stores the transition, and then acts on it.
import { isDeepStrictEqual } from "node:util"
import type { AnyEventObject, AnyStateMachine } from "xstate"
import { Interrupted, messageOf } from "../../protocol/errors.ts"
import type { JsonObject } from "../../protocol/json.ts"
import { outlineDefinitionOf } from "../../protocol/machine-definition.ts"
import { progressMade } from "../call.ts"
import { chartDefinitions, checkpoints } from "../journal.ts"
import { runOf } from "../workflow/context.ts"
import type { Operation } from "../workflow/operation.ts"
import { errorOf, storedErrorOf } from "../workflow/outcome.ts"
import type { WorkflowContext } from "../workflow/workflow.ts"
import { itemShown } from "../writes.ts"
import type { Checkpoint, Child } from "./checkpoint.ts"
import { runChild, type Chart } from "./children.ts"
import { checkChildren, initialTransition, snapshotOf, transition, withSignals, type Transition } from "./transition.ts"

export const interpret = (
  machine: AnyStateMachine,
  input: unknown,
  context: WorkflowContext<unknown>,
): Promise<unknown> => new Interpreter({ machine, context, run: runOf(context) }).run(input)

interface Started {
  stop: AbortController
  ended: Promise<unknown>
  hasEnded: boolean
}

class Interpreter {
  readonly #chart: Chart
  #checkpoint!: Checkpoint
  /** By scope. */
  readonly #started = new Map<number, Started>()
  /** The children that have ended, in order. One that was stopped, or whose signal was dropped, has no event. */
  readonly #inbox: { scope: number; event?: AnyEventObject }[] = []
  #wake = (): void => {}

  constructor(chart: Chart) {
    this.#chart = chart
  }

  async run(input: unknown): Promise<unknown> {
    await this.#interpret(input).catch((error: unknown) => this.#fail(error))
    // Workflows of the states that were left may still be compensating.
    await Promise.all([...this.#started.values()].map(({ ended }) => ended))
    const { output, error } = this.#checkpoint.done!
    if (error) throw errorOf(error)
    return output
  }

  async #interpret(input: unknown): Promise<void> {
    const { machine, run } = this.#chart
    const nowMs = (): number => run.turn.clock.now()
    const stored = checkpoints(run.key).get(run.turn.entries) as Checkpoint | undefined
    if (stored) await this.#resume(stored)
    else await this.#take(initialTransition(machine, input, nowMs()), { type: "xstate.init" })

    while (!this.#checkpoint.done) {
      if (this.#inbox.length === 0) await new Promise<void>((resolve) => (this.#wake = resolve))
      if (run.isInterrupted) throw new Interrupted()
      const { scope, event } = this.#inbox.shift()!
      const from = this.#checkpoint
      const source = from.children.find((child) => child.scope === scope)
      if (event && source && !source.isOver) await this.#take(transition(machine, from, event, source, nowMs()), event)
      // An actor that was stopped is forgotten at once, so that a deploy may remove its code.
      else if (source && (!source.isOver || source.kind === "actor"))
        await this.#listen({
          ...from,
          children: from.children.map((child) => (child === source ? { ...child, isOver: true } : child)),
        })
    }
  }

  /** Stores the failure before it stops the actors, so that they compensate across a crash too. */
  async #fail(error: unknown): Promise<void> {
    const { run } = this.#chart
    const stored = checkpoints(run.key).get(run.turn.entries) as Checkpoint | undefined
    const started = stored?.children.filter(({ scope }) => this.#started.has(scope)) ?? []
    if (run.isInterrupted || !started.some(({ kind }) => kind === "actor")) throw error
    const children = started.map((child) => ({ ...child, isOver: true }))
    await this.#take({ checkpoint: { ...stored!, children, done: { error: storedErrorOf(error) } }, actions: [] })
  }

  async #resume(stored: Checkpoint): Promise<void> {
    const { machine, run } = this.#chart
    try {
      const snapshot = snapshotOf(machine, stored)
      checkChildren(stored, snapshot)
      run.turn.showChart(run.key, snapshot, { type: "xstate.init" })
    } catch (error) {
      run.mismatch(stored.states.at(-1)!, `is its stored state, but ${messageOf(error)}`)
      return new Promise(() => {})
    }
    this.#adopt(stored)
    // A deploy may have changed the machine, and with it the events that these states take.
    const isListening = withSignals(stored, snapshotOf(machine, stored)) === stored
    if (!isListening || !isDeepStrictEqual(chartDefinitions(run.key).get(run.turn.entries), definitionOf(machine)))
      await this.#listen(stored)
  }

  /** Stores a checkpoint that differs only in its wait for signals, and in children that have ended. */
  #listen(from: Checkpoint): Promise<void> {
    return this.#take({ checkpoint: withSignals(from, snapshotOf(this.#chart.machine, from)), actions: [] })
  }

  async #take({ checkpoint: given, actions }: Transition, event?: AnyEventObject): Promise<void> {
    const { machine, run } = this.#chart
    const isGone = ({ scope, isOver }: Child): boolean =>
      !!isOver && this.#started.get(scope)!.hasEnded && !run.hasOpenIn(scope)
    const gone = given.children.filter(isGone).map(({ scope }) => scope)
    const checkpoint = { ...given, children: given.children.filter(({ scope }) => !gone.includes(scope)) }

    function write(operation: Operation): void {
      const { turn, key } = run
      const definition = definitionOf(machine)
      const isDrawn = event && checkpoints(key).get(turn.entries)
      const item = event && {
        ...operation.newItem({ state: checkpoint.value }),
        namespace: "transition",
        tool: event.type,
        status: "completed" as const,
        success: true,
      }
      turn.write(
        checkpoints(key).set(checkpoint),
        isDrawn ? {} : chartDefinitions(key).set(definition),
        ...run.forget(gone),
        ...(item ? itemShown(turn, item) : []),
        progressMade(turn),
      )
      if (event) turn.showChart(key, snapshotOf(machine, checkpoint), event)
    }

    let acting: Promise<void> | undefined
    function start(operation: Operation): void {
      if (!acting) write(operation)
      if (actions.length === 0) return operation.succeed(undefined)
      acting ??= run.turn.stored().then(() => actions.forEach((action) => action()))
      run.work(
        operation,
        () => acting!,
        (settled) => (settled.status === "fulfilled" ? operation.succeed(undefined) : operation.fail(settled.reason)),
      )
    }

    // Which signals the chart takes depends on this transition.
    await run.call(() => ({ kind: "checkpoint", name: "transition", holdsWaits: true, start }))
    for (const scope of gone) this.#started.delete(scope)
    this.#adopt(checkpoint)
  }

  /** Stops the children that are over, and starts the new ones. */
  #adopt(checkpoint: Checkpoint): void {
    this.#checkpoint = checkpoint
    for (const child of checkpoint.children) {
      const { scope, isOver } = child
      const stop = this.#started.get(scope)?.stop ?? new AbortController()
      if (isOver) stop.abort(new DOMException("its state was left", "AbortError"))
      if (this.#started.has(scope)) continue
      const end = (event?: AnyEventObject): void => {
        started.hasEnded = true
        this.#inbox.push({ scope, event })
        this.#wake()
      }
      const ended = runChild(this.#chart, child, { id: scope, signal: stop.signal }).then(end, () => end())
      const started: Started = { stop, ended, hasEnded: false }
      this.#started.set(scope, started)
    }
  }
}

const definitions = new WeakMap<AnyStateMachine, JsonObject>()

function definitionOf(machine: AnyStateMachine): JsonObject {
  if (!definitions.has(machine)) definitions.set(machine, JSON.parse(outlineDefinitionOf(machine)) as JsonObject)
  return definitions.get(machine)!
}
