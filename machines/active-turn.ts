import { assign, sendParent, sendTo, setup, type AnyActorRef } from "xstate"
import { turnErrorOf } from "../src/history/codec/turn-error.ts"
import type { TurnId } from "../src/protocol/ids.ts"
import type { TurnSubmission } from "../src/protocol/op.ts"
import type { TurnEnd, TurnPlan, TurnProgress } from "../src/protocol/open-turn.ts"
import { port, type OfSession, type SessionHandle } from "./port.ts"
import { runningTaskMachine, type TaskOutcome, type TaskRun } from "./running-task.ts"
import {
  saysCancel,
  turnStateMachine,
  type Steer,
  type SteerSettled,
  type TurnReport,
  type TurnStateActor,
} from "./turn-state.ts"
import { waitersOf, type WaiterResolved } from "./waiter.ts"

export type TurnOpening =
  /** `queue` is what is left of the queue, when the turn comes out of it. */
  { type: "new"; submission: TurnSubmission; queue?: TurnId[] } | { type: "continued"; attempts: number }

export interface TurnStart {
  session: SessionHandle
  plan: TurnPlan
  opening: TurnOpening
  progress: TurnProgress
  /** Whether the turn goes on in a later runtime if this one stops. */
  continues: boolean
  /** It gets its start and its end, and its task never runs. */
  isCancelled?: boolean
}

/** `halted` is the runtime closing: a turn that can go on elsewhere is left open. */
export type TurnAbort = { type: "turn.abort"; reason: "interrupted" | "replaced" | "halted" }
export type TurnNotice = { type: "turn.started" } | { type: "turn.parked" } | { type: "turn.unparked" } | SteerSettled

export type TurnExit =
  | { type: "ended"; end: TurnEnd; lastMessage: string | null }
  | { type: "unrecorded"; end: TurnEnd }
  | { type: "unstarted"; error: unknown }
  | { type: "suspended" }

export interface ActiveTurnContext {
  start: TurnStart
  turnState: TurnStateActor
  outcome: TaskOutcome | null
  abortReason: TurnAbort["reason"] | null
  /** The store refused something that the task wrote. Such a turn neither completes nor runs its task again. */
  refusedWrite: { error: unknown } | null
  storeError: unknown
  lastMessage: string | null
}

function endOf({ start, outcome, abortReason, refusedWrite }: ActiveTurnContext): TurnEnd {
  const { turnId } = start.plan.context
  if (abortReason)
    return { turnId, status: "interrupted", reason: abortReason === "replaced" ? "replaced" : "interrupted" }
  const failure = refusedWrite ?? (outcome?.type === "failed" ? outcome : null)
  return failure ? { turnId, status: "failed", error: turnErrorOf(failure.error) } : { turnId, status: "completed" }
}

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
    events: TurnAbort | Steer | SteerSettled | TurnReport | WaiterResolved | WriteRefused
    output: TurnExit
  },
  actors: {
    turnState: turnStateMachine,
    runningTask: runningTaskMachine,
    recordStart: port<void, TurnStart>("recordStart"),
    runAbortHook: port<void, TaskRun>("runAbortHook"),
    /** Gives the turn's last agent message. */
    recordEnd: port<string | null, OfSession & { end: TurnEnd }>("recordEnd"),
    recordSuspension: port<void, OfSession>("recordSuspension"),
  },
  delays: { grace: 1000 },
  guards: {
    wasCancelled: ({ event }) => event.type === "turn.report" && event.wasCancelled,
    hasAnswers: ({ event }) => event.type === "turn.report" && event.hasAnswers,
    hasWorkLeft: ({ context: { outcome, refusedWrite }, event }) =>
      event.type === "turn.report" &&
      !refusedWrite &&
      ((outcome?.type === "done" && event.hasInput) || (outcome?.type === "parked" && event.hasAnswers)),
    neverRuns: ({ context }) => context.start.isCancelled === true,
    wasCancelledMeanwhile: ({ context }) => waitersOf(context.turnState.getSnapshot().context.waiters).some(saysCancel),
    isAborting: ({ context }) => context.abortReason !== null,
    onlyWaits: ({ context }) => context.outcome?.type === "parked" && !context.refusedWrite,
    goesOnElsewhere: ({ context: { abortReason, start, turnState } }) =>
      abortReason === "halted" &&
      (start.continues || waitersOf(turnState.getSnapshot().context.waiters).some(({ waiter }) => waiter.durable)),
  },
  actions: {
    tell: sendParent((_, notice: TurnNotice) => notice),
    tellStarted: sendParent((): TurnNotice => ({ type: "turn.started" })),
    passToThread: sendParent(({ event }) => event),
    passToTurnState: sendTo("turnState", ({ event }) => event),
    askForReport: sendTo("turnState", { type: "report.wanted" }),
    cancelTask: sendTo("runningTask", { type: "task.cancel" }),
    keepOutcome: assign((_, outcome: TaskOutcome) => ({ outcome })),
    keepAbortReason: assign(({ event }) => ({
      abortReason: event.type === "turn.abort" ? event.reason : "interrupted",
    })),
  },
}).createMachine({
  id: "activeTurn",
  description: "The thread's one slot: a turn from its stored start to its stored end.",
  context: ({ input, spawn }) => ({
    start: input,
    turnState: spawn("turnState", {
      id: "turnState",
      input: { session: input.session, turnId: input.plan.context.turnId, progress: input.progress },
    }),
    outcome: null,
    abortReason: null,
    refusedWrite: null,
    storeError: null,
    lastMessage: null,
  }),
  output: ({ event }) => (event as unknown as { output: TurnExit }).output,
  on: {
    "waiter.resolved": { actions: "passToTurnState" },
    "write.refused": { actions: assign({ refusedWrite: ({ event }) => ({ error: event.error }) }) },
    "steer.*": { actions: "passToThread" },
  },
  initial: "starting",
  states: {
    starting: {
      description: "Stores the turn's start, with its input.",
      invoke: {
        src: "recordStart",
        input: ({ context }) => context.start,
        onDone: [
          { guard: "neverRuns", target: "recording", actions: ["keepAbortReason", "tellStarted"] },
          { guard: "wasCancelledMeanwhile", target: "cleaningUp", actions: ["keepAbortReason", "tellStarted"] },
          { target: "occupied", actions: "tellStarted" },
        ],
        onError: { target: "unstarted", actions: assign({ storeError: ({ event }) => event.error }) },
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
          { target: "settling", actions: { type: "keepOutcome", params: ({ event }) => event.output } },
        ],
      },
      initial: "running",
      states: {
        running: {
          description: "The task is at work, and the turn can be steered.",
          on: {
            steer: { actions: "passToTurnState" },
            "turn.abort": { target: "aborting", actions: "keepAbortReason" },
            "turn.report": { guard: "wasCancelled", target: "aborting", actions: "keepAbortReason" },
          },
        },
        aborting: {
          description: "The task has been told to stop.",
          entry: "cancelTask",
        },
      },
    },
    settling: {
      description: "The task has returned. Input or an answer that came in the meantime sets it going again.",
      entry: "askForReport",
      on: {
        "turn.report": [
          { guard: "wasCancelled", target: "cleaningUp", actions: "keepAbortReason" },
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
        "turn.abort": { target: "cleaningUp", actions: "keepAbortReason" },
        "turn.report": [
          { guard: "wasCancelled", target: "cleaningUp", actions: "keepAbortReason" },
          { guard: "hasAnswers", target: "occupied" },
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
        onDone: { target: "ended", actions: assign({ lastMessage: ({ event }) => event.output }) },
        onError: { target: "unrecorded", actions: assign({ storeError: ({ event }) => event.error }) },
      },
    },
    suspending: {
      description: "The runtime is closing, and the turn stays open for the next one.",
      invoke: {
        src: "recordSuspension",
        input: ({ context }) => ({ session: context.start.session }),
        onDone: "suspended",
        onError: "suspended",
      },
    },
    ended: {
      description: "The end is stored.",
      type: "final",
      output: ({ context }): TurnExit => ({ type: "ended", end: endOf(context), lastMessage: context.lastMessage }),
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
