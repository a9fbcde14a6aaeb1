// Gives the machines their I/O.
import { fromPromise, type PromiseActorLogic } from "xstate"
import { activeTurnMachine } from "../../machines/active-turn.ts"
import { runningTaskMachine } from "../../machines/running-task.ts"
import { threadManagerMachine } from "../../machines/thread-manager.ts"
import { threadMachine } from "../../machines/thread.ts"
import { turnStateMachine } from "../../machines/turn-state.ts"
import { timeLeftMs, waiterMachine } from "../../machines/waiter.ts"
import type { SubmissionId } from "../protocol/ids.ts"
import type { Receipt } from "../protocol/op.ts"
import type { Core } from "./core.ts"
import { abandon, load, release } from "./loading.ts"
import { runAbortHook, runTask } from "./task-run.ts"
import { checkSubmission, endSession, storeQueued, storeRewind, storeSettings } from "./thread-writes.ts"
import { recordEnd, recordStart, recordSuspension, showActive, showRest, storeInput } from "./turn-writes.ts"
import { expire } from "./waiters.ts"

export function wire(core: Core): typeof threadManagerMachine {
  const { config, clock, supervisor, watch, sessions } = core
  const port = <Input, Output>(
    work: (core: Core, input: Input, stopped: AbortSignal) => Promise<Output>,
  ): PromiseActorLogic<Output, Input> => fromPromise(({ input, signal }) => work(core, input, signal))
  const delays = { grace: config.graceMs }
  const replies = {
    reply: (_: unknown, { id, receipt }: { id: SubmissionId; receipt: Receipt }) => supervisor.reply(id, receipt),
    refuse: (_: unknown, { id, error }: { id: SubmissionId; error: unknown }) => supervisor.refuse(id, error),
  }

  const waiter = waiterMachine.provide({
    actors: { expire: port(expire) },
    delays: { untilDeadline: ({ context }) => timeLeftMs(context.waiter, clock.now()) },
  })
  const turnState = turnStateMachine.provide({
    actors: { waiter, storeInput: port(storeInput) },
    actions: { showFlags: (_, { threadId, flags }) => watch.tell(threadId)?.waitersChanged({ flags }) },
  })
  const runningTask = runningTaskMachine.provide({
    actors: { runTask: port(runTask) },
    actions: { signalCancellation: (_, { threadId }) => sessions.get(threadId)?.cancellation?.abort() },
    delays,
  })
  const activeTurn = activeTurnMachine.provide({
    actors: {
      turnState,
      runningTask,
      recordStart: port(recordStart),
      runAbortHook: port(runAbortHook),
      recordEnd: port(recordEnd),
      recordSuspension: port(recordSuspension),
    },
    delays,
  })
  const thread = threadMachine.provide({
    actors: {
      activeTurn,
      waiter,
      load: port(load),
      checkSubmission: port(checkSubmission),
      endSession: port(endSession),
      recordEnd: port(recordEnd),
      storeQueued: port(storeQueued),
      storeSettings: port(storeSettings),
      storeRewind: port(storeRewind),
      release: port(release),
    },
    actions: {
      ...replies,
      showActive: (_, { threadId }) => showActive(core, threadId),
      showRest: (_, { threadId, end }) => showRest(core, threadId, end),
    },
    // A runtime that cannot run a turn must not stand in the way of one that can.
    delays: { idle: config.model ? config.idleMs : Math.min(config.idleMs, 10) },
  })
  return threadManagerMachine.provide({
    actors: { thread },
    actions: {
      ...replies,
      route: (_, { requestId, thread }) => supervisor.routed(requestId, thread),
      abandon: (_, { threadId, error }) => abandon(core, threadId, error),
    },
  })
}
