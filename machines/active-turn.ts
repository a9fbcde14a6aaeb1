import { and, assign, not, sendParent, sendTo, setup, type AnyActorRef } from "xstate"
import { turnErrorOf } from "../src/history/codec/turn-error.ts"
import type { TurnId } from "../src/protocol/ids.ts"
import type { TurnSubmission } from "../src/protocol/op.ts"
import type { Interruption, TurnEnd, TurnPlan, TurnProgress } from "../src/protocol/open-turn.ts"
import { outlet, port, type OfSession, type SessionHandle } from "./port.ts"
import { runningTaskMachine, type TaskOutcome, type TaskRun } from "./running-task.ts"
import {
  saysCancel,
  turnStateMachine,
  type Steer,
  type SteerSettled,
  type TurnDrain,
  type TurnReport,
  type TurnStateActor,
  type WorkflowsChanged,
} from "./turn-state.ts"
import { waitersOf, type WaiterResolved } from "./waiter.ts"

export type TurnOpening =
  { type: "new"; submission: TurnSubmission; wasQueued: boolean } | { type: "continued"; attempts: number }

export interface TurnStart {
  session: SessionHandle
  plan: TurnPlan
  opening: TurnOpening
  progress: TurnProgress
  /** Whether the turn goes on in a later runtime if this one stops. */
  continues: boolean
  /** It gets its start and its end, and its task never runs. */
  isCancelled?: boolean
  /** Why its task must not run here. */
  strandedBy?: unknown
  /** Whether the thread is already being handed over. */
  isDraining?: boolean
}

/**
 * `halted` is the runtime closing: a turn that can go on elsewhere is left open. `closed` is the thread closing, which
 * waits for no compensation.
 */
export type TurnAbort = { type: "turn.abort"; reason: Interruption | "closed" | "halted" }
export type TurnNotice =
  | { type: "turn.started" }
  | { type: "turn.parked" }
  | { type: "turn.unparked" }
  | { type: "turn.stranded" }
  /** An interrupt is stored. */
  | { type: "turn.compensating" }
  | WorkflowsChanged
  | SteerSettled

export interface RecordedEnd {
  lastMessage: string | null
  /** The run that `continueAsNew` has queued. */
  next?: TurnSubmission
}

export type TurnExit =
  | ({ type: "ended"; end: TurnEnd } & RecordedEnd)
  | { type: "unrecorded"; end: TurnEnd }
  | { type: "unstarted"; error: unknown }
  | { type: "suspended" }

export interface ActiveTurnContext {
  start: TurnStart
  turnState: TurnStateActor
  outcome: TaskOutcome | null
  /** Why the task is stopped for good. */
  abortReason: TurnAbort["reason"] | null
  /** Why the turn's workflows compensate. `isNew` unless it was stored before the turn was loaded. */
  interruption: { reason: Interruption; isStored: boolean; isNew: boolean } | null
  /** The store refused something that the task wrote. Such a turn neither completes nor runs its task again. */
  refusedWrite: { error: unknown } | null
  storeError: unknown
  recorded: RecordedEnd
}

function endOf({ start, outcome, abortReason, interruption, refusedWrite }: ActiveTurnContext): TurnEnd {
  const { turnId } = start.plan.context
  const reason = abortReason ?? interruption?.reason
  if (reason) return { turnId, status: "interrupted", reason: reason === "halted" ? "interrupted" : reason }
  const failure = refusedWrite ?? (outcome?.type === "failed" ? outcome : null)
  return failure ? { turnId, status: "failed", error: turnErrorOf(failure.error) } : { turnId, status: "completed" }
}

const hasWorkflow = ({ turnState }: ActiveTurnContext): boolean => turnState.getSnapshot().context.hasWorkflow === true

const strandingOf = ({ start, outcome }: ActiveTurnContext): unknown =>
  outcome?.type === "stranded" ? outcome.error : start.strandedBy

const ofSession = ({ context }: { context: ActiveTurnContext }): OfSession => ({ session: context.start.session })
const errorOf = ({ event }: { event: { error: unknown } }): unknown => event.error

const interruptOf = ({ context }: { context: ActiveTurnContext }): OfSession & { reason: Interruption } => ({
  session: context.start.session,
  reason: context.interruption?.reason ?? "interrupted",
})

/** A turn whose end cannot be stored has failed, for that reason unless it already had one. */
function unrecordedEndOf(context: ActiveTurnContext): TurnEnd {
  const end = endOf(context)
  return end.status === "failed"
    ? end
    : { turnId: end.turnId, status: "failed", error: turnErrorOf(context.storeError) }
}

type WriteRefused = { type: "write.refused"; error: unknown }

const runOf = ({
  context: { start, turnState },
  self,
}: {
  context: ActiveTurnContext
  self: AnyActorRef
}): TaskRun => ({
  session: start.session,
  plan: start.plan,
  turnState,
  onWriteRefused(error) {
    if (self.getSnapshot().status === "active") self.send({ type: "write.refused", error } satisfies WriteRefused)
  },
})

export const activeTurnMachine = setup({
  types: {} as {
    input: TurnStart
    context: ActiveTurnContext
    events: TurnAbort | TurnDrain | WorkflowsChanged | Steer | SteerSettled | TurnReport | WaiterResolved | WriteRefused
    output: TurnExit
  },
  actors: {
    turnState: turnStateMachine,
    runningTask: runningTaskMachine,
    recordStart: port<void, TurnStart>("recordStart"),
    runAbortHook: port<void, TaskRun>("runAbortHook"),
    recordInterrupt: port<void, OfSession & { reason: Interruption }>("recordInterrupt"),
    recordEnd: port<RecordedEnd, OfSession & { end: TurnEnd }>("recordEnd"),
    awaitCommits: port<void, OfSession>("awaitCommits"),
    recordSuspension: port<void, OfSession>("recordSuspension"),
  },
  delays: { grace: 1000 },
  guards: {
    wasCancelled: ({ context, event }) => event.type === "turn.report" && event.wasCancelled && !context.interruption,
    hasAnswers: ({ event }) => event.type === "turn.report" && event.hasAnswers,
    hasWorkLeft: ({ context: { outcome, refusedWrite, interruption }, event }) =>
      event.type === "turn.report" &&
      !refusedWrite &&
      ((outcome?.type === "done" && event.hasInput && !interruption) ||
        (outcome?.type === "parked" && event.hasAnswers)),
    neverRuns: ({ context }) => context.start.isCancelled === true,
    wasCancelledMeanwhile: ({ context }) =>
      !context.interruption && waitersOf(context.turnState.getSnapshot().context.waiters).some(saysCancel),
    /** A workflow is asked to compensate, unless its thread or its runtime is closing. */
    compensates: ({ context, event }) =>
      hasWorkflow(context) && !(event.type === "turn.abort" && ["closed", "halted"].includes(event.reason)),
    isAborting: ({ context }) => context.abortReason !== null,
    isCompensating: ({ context }) => context.interruption?.isStored === true,
    owesInterrupt: ({ context }) => context.interruption?.isStored === false,
    wasInterruptedHere: ({ context }) => context.interruption?.isNew === true,
    isStranded: ({ context }) => strandingOf(context) !== undefined,
    isPaused: ({ context }) => context.outcome?.type === "paused",
    onlyWaits: ({ context }) => context.outcome?.type === "parked" && !context.refusedWrite,
    /** A store's failure ends neither a workflow nor its agent: the turn goes on from what is stored, as after a crash. */
    outlivesStoreFailure: ({ context }) =>
      (hasWorkflow(context) || !!context.start.plan.isForWorkflow) && !context.abortReason && !strandingOf(context),
    writeWasRefused: ({ context }) => context.refusedWrite !== null,
    goesOnElsewhere: ({ context }) =>
      context.abortReason === "halted" &&
      (context.start.continues ||
        hasWorkflow(context) ||
        waitersOf(context.turnState.getSnapshot().context.waiters).some(({ waiter }) => waiter.durable)),
  },
  actions: {
    showStranded: outlet<OfSession & { turnId: TurnId; error: unknown }>(),
    showStoreFailure: outlet<OfSession & { error: unknown }>(),
    tell: sendParent((_, notice: TurnNotice) => notice),
    tellStarted: sendParent((): TurnNotice => ({ type: "turn.started" })),
    tellCompensating: sendParent((): TurnNotice => ({ type: "turn.compensating" })),
    passToThread: sendParent(({ event }) => event),
    passToTurnState: sendTo("turnState", ({ event }) => event),
    askForReport: sendTo("turnState", { type: "report.wanted" }),
    cancelTask: sendTo("runningTask", { type: "task.cancel" }),
    keepOutcome: assign((_, outcome: TaskOutcome) => ({ outcome })),
    keepStoreError: assign((_, storeError: unknown) => ({ storeError })),
    keepAbortReason: assign(({ event }) => ({
      abortReason: event.type === "turn.abort" ? event.reason : "interrupted",
    })),
    keepInterruption: assign(({ context: { interruption }, event }) => {
      const reason = event.type === "turn.abort" && event.reason === "replaced" ? "replaced" : "interrupted"
      return { interruption: { reason, isStored: false, ...interruption, isNew: true } as const }
    }),
    markInterruptStored: assign(({ context: { interruption } }) => ({
      interruption: interruption && { ...interruption, isStored: true },
    })),
  },
}).createMachine({
  id: "activeTurn",
  description: "The thread's one slot: a turn from its stored start to its stored end.",
  context: ({ input, spawn }) => ({
    start: input,
    turnState: spawn("turnState", {
      id: "turnState",
      input: {
        session: input.session,
        turnId: input.plan.context.turnId,
        progress: input.progress,
        isDraining: input.isDraining,
      },
    }),
    outcome: null,
    abortReason: null,
    interruption: input.progress.interruption
      ? { reason: input.progress.interruption, isStored: true, isNew: false }
      : null,
    refusedWrite: null,
    storeError: null,
    recorded: { lastMessage: null },
  }),
  output: ({ event }) => (event as unknown as { output: TurnExit }).output,
  on: {
    "waiter.resolved": { actions: "passToTurnState" },
    "write.refused": { actions: assign({ refusedWrite: ({ event }) => ({ error: event.error }) }) },
    "steer.*": { actions: "passToThread" },
    "turn.workflows": { actions: "passToThread" },
    "turn.drain": { actions: "passToTurnState" },
  },
  initial: "starting",
  states: {
    starting: {
      description: "Stores the turn's start, with its input.",
      invoke: {
        src: "recordStart",
        input: ({ context }) => context.start,
        onDone: [
          { guard: "neverRuns", target: "recording", actions: [assign({ abortReason: "closed" }), "tellStarted"] },
          { guard: "isStranded", target: "stranded", actions: "tellStarted" },
          {
            guard: and(["wasCancelledMeanwhile", "compensates"]),
            target: "interrupted",
            actions: ["keepInterruption", "tellStarted"],
          },
          { guard: "wasCancelledMeanwhile", target: "cleaningUp", actions: ["keepAbortReason", "tellStarted"] },
          { target: "occupied", actions: "tellStarted" },
        ],
        onError: { target: "unstarted", actions: { type: "keepStoreError", params: errorOf } },
      },
    },
    occupied: {
      description: "A task runs the turn.",
      invoke: {
        id: "runningTask",
        src: "runningTask",
        input: runOf,
        onDone: [
          { guard: "isAborting", target: "cleaningUp" },
          { guard: "owesInterrupt", target: "interrupted" },
          { target: "settling", actions: { type: "keepOutcome", params: ({ event }) => event.output } },
        ],
      },
      initial: "running",
      states: {
        running: {
          description: "The task is at work, and the turn can be steered.",
          always: { guard: "isCompensating", target: "compensating" },
          on: {
            steer: { actions: "passToTurnState" },
            "turn.abort": [
              { guard: "compensates", target: "interrupting", actions: "keepInterruption" },
              { target: "aborting", actions: "keepAbortReason" },
            ],
            "turn.report": [
              { guard: and(["wasCancelled", "compensates"]), target: "interrupting", actions: "keepInterruption" },
              { guard: "wasCancelled", target: "aborting", actions: "keepAbortReason" },
            ],
          },
        },
        interrupting: {
          description:
            "The interrupt of a workflow is on its way to the store, and the running steps have been told to stop.",
          entry: "cancelTask",
          invoke: { src: "recordInterrupt", input: interruptOf, onError: {} },
          on: { "turn.abort": { guard: not("compensates"), actions: "keepAbortReason" } },
        },
        compensating: {
          description: "The workflows run their cleanup steps, for as long as those take.",
          on: {
            "turn.abort": [
              { guard: "compensates", actions: ["keepInterruption", "tellCompensating"] },
              { target: "aborting", actions: "keepAbortReason" },
            ],
          },
        },
        aborting: {
          description: "The task has been told to stop.",
          entry: "cancelTask",
        },
      },
    },
    interrupted: {
      description: "No task runs. Once the interrupt is stored, the turn's workflows run again to compensate.",
      always: { guard: and(["writeWasRefused", "outlivesStoreFailure"]), target: "cutOff" },
      invoke: {
        src: "recordInterrupt",
        input: interruptOf,
        onDone: { target: "occupied", actions: ["markInterruptStored", "tellCompensating"] },
        onError: { target: "cutOff", actions: { type: "keepStoreError", params: errorOf } },
      },
      on: { "turn.abort": { guard: not("compensates"), target: "cleaningUp", actions: "keepAbortReason" } },
    },
    settling: {
      description: "The task has returned. Input or an answer that came in the meantime sets it going again.",
      entry: "askForReport",
      on: {
        "turn.report": [
          { guard: and(["writeWasRefused", "outlivesStoreFailure"]), target: "cutOff" },
          { guard: and(["isStranded", "wasInterruptedHere"]), target: "recording" },
          { guard: "isStranded", target: "stranding" },
          { guard: and(["wasCancelled", "compensates"]), target: "interrupted", actions: "keepInterruption" },
          { guard: "wasCancelled", target: "cleaningUp", actions: "keepAbortReason" },
          { guard: "isPaused", target: "suspending" },
          { guard: "hasWorkLeft", target: "occupied" },
          { guard: "onlyWaits", target: "parked", actions: { type: "tell", params: { type: "turn.parked" } } },
          { target: "recording" },
        ],
      },
    },
    parked: {
      description: "There is no task: the turn only waits, and may be unloaded.",
      exit: { type: "tell", params: { type: "turn.unparked" } },
      on: {
        steer: { actions: "passToTurnState" },
        "turn.abort": [
          { guard: "compensates", target: "interrupted", actions: "keepInterruption" },
          { target: "cleaningUp", actions: "keepAbortReason" },
        ],
        "turn.report": [
          { guard: and(["wasCancelled", "compensates"]), target: "interrupted", actions: "keepInterruption" },
          { guard: "wasCancelled", target: "cleaningUp", actions: "keepAbortReason" },
          { guard: "hasAnswers", target: "occupied" },
        ],
      },
    },
    stranding: {
      description: "Stores that no crash has cut the turn off, so that being stranded costs it no recovery.",
      invoke: { src: "recordSuspension", input: ofSession, onDone: "stranded", onError: "stranded" },
      on: {
        steer: { actions: "passToTurnState" },
        "turn.abort": { target: "cleaningUp", actions: "keepAbortReason" },
      },
    },
    stranded: {
      description: "This runtime cannot continue the turn's workflow. It stays open, and an interrupt ends it at once.",
      entry: [
        {
          type: "showStranded",
          params: ({ context }) => ({
            ...ofSession({ context }),
            turnId: context.start.plan.context.turnId,
            error: strandingOf(context),
          }),
        },
        { type: "tell", params: { type: "turn.stranded" } },
      ],
      exit: { type: "tell", params: { type: "turn.unparked" } },
      on: {
        steer: { actions: "passToTurnState" },
        "turn.abort": [
          { guard: ({ event }) => event.reason === "halted", target: "suspended" },
          { target: "recording", actions: "keepAbortReason" },
        ],
      },
    },
    cleaningUp: {
      description: "The task's abort hook runs, for one more grace period at most.",
      always: { guard: "goesOnElsewhere", target: "suspending" },
      invoke: { src: "runAbortHook", input: runOf, onDone: "recording", onError: "recording" },
      after: { grace: "recording" },
    },
    recording: {
      description: "The outcome is settled: nothing can abandon this write.",
      invoke: {
        src: "recordEnd",
        input: ({ context }) => ({ session: context.start.session, end: endOf(context) }),
        onDone: { target: "ended", actions: assign({ recorded: ({ event }) => event.output }) },
        onError: [
          { guard: "outlivesStoreFailure", target: "cutOff", actions: { type: "keepStoreError", params: errorOf } },
          { target: "unrecorded", actions: { type: "keepStoreError", params: errorOf } },
        ],
      },
    },
    suspending: {
      description: "The runtime is closing, and the turn stays open for the next one.",
      invoke: {
        src: "recordSuspension",
        input: ofSession,
        onDone: "suspended",
        onError: "suspended",
      },
    },
    cutOff: {
      description:
        "The store has refused a write of a turn with a workflow. The next load continues it from what is stored.",
      entry: {
        type: "showStoreFailure",
        params: ({ context }) => ({
          ...ofSession({ context }),
          error: context.refusedWrite?.error ?? context.storeError,
        }),
      },
      // Not at once: the thread must first hear whether a steering message was stored, or it would pass it on again.
      invoke: { src: "awaitCommits", input: ofSession, onDone: "suspended" },
    },
    ended: {
      description: "The end is stored.",
      type: "final",
      output: ({ context }): TurnExit => ({ type: "ended", end: endOf(context), ...context.recorded }),
    },
    unrecorded: {
      type: "final",
      description: "The store refused the end. The thread offers it to the store again.",
      output: ({ context }): TurnExit => ({ type: "unrecorded", end: unrecordedEndOf(context) }),
    },
    unstarted: {
      description: "The store refused the start, so there was no turn.",
      type: "final",
      output: ({ context }): TurnExit => ({ type: "unstarted", error: context.storeError }),
    },
    suspended: {
      description: "The turn has left this runtime without an end.",
      type: "final",
      output: (): TurnExit => ({ type: "suspended" }),
    },
  },
})
