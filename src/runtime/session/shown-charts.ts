// For inspectors, a statechart is an actor below its `runningTask`. That actor only repeats the states that it is given.
import {
  createActor,
  type AnyActorRef,
  type AnyEventObject,
  type AnyMachineSnapshot,
  type AnyStateMachine,
} from "xstate"

export class ShownCharts {
  readonly #parent: AnyActorRef
  readonly #charts = new Map<string | number, { actor: AnyActorRef; snapshot: AnyMachineSnapshot }>()

  constructor(parent: AnyActorRef) {
    this.#parent = parent
  }

  show(run: string | number, snapshot: AnyMachineSnapshot, event: AnyEventObject): void {
    const known = this.#charts.get(run)
    if (known) return Object.assign(known, { snapshot }).actor.send(event)
    const latest = (): AnyMachineSnapshot => this.#charts.get(run)?.snapshot ?? snapshot
    const inert = { getInitialSnapshot: latest, transition: latest, start() {} }
    const logic = Object.assign(Object.create(snapshot.machine) as AnyStateMachine, inert)
    const actor = createActor(logic, { id: snapshot.machine.id, parent: this.#parent })
    this.#charts.set(run, { actor, snapshot })
    actor.start()
  }

  /** Their last snapshots stay active, so a viewer keeps a parked chart lit. */
  stop(): void {
    for (const { actor } of this.#charts.values()) actor.send({ type: "xstate.stop" })
  }
}
