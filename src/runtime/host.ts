// What takes the runtime in which a thread is loaded, or is to be. Arguments, results and events are all JSON, so a
// cluster can pass them between nodes.
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import type { Receipt, Submission } from "../protocol/op.ts"
import type { ThreadEvent } from "../protocol/thread-event.ts"
import type { Lease, Resolved } from "../store/contract.ts"
import { checkRunnable } from "./admission.ts"
import { carryOn } from "./answers.ts"
import type { EventsOptions, ThreadState } from "./api.ts"
import type { Core } from "./core.ts"
import { deliver, stateOf } from "./delivery.ts"
import { allEvents, threadEvents } from "./follow.ts"
import { archive, remove, resume } from "./housekeeping.ts"
import { forkThread, startThread, type Fork, type Start } from "./new-thread.ts"
import { takeUp } from "./patrol.ts"
import type { Standing } from "./status.ts"
import { run } from "./stores.ts"
import { turnEvents } from "./turn-handle.ts"

export interface HostCalls {
  /** These two give the thread's id, which is an earlier thread's if the key has been used. */
  start(threadId: ThreadId, start: Start): Promise<ThreadId>
  fork(threadId: ThreadId, fork: Fork): Promise<ThreadId>
  resume(threadId: ThreadId): Promise<void>
  submit(threadId: ThreadId, submission: Omit<Submission, "id">): Promise<Receipt>
  /** Undefined if the thread left again as soon as it was loaded. */
  state(threadId: ThreadId): Promise<ThreadState | undefined>
  archive(threadId: ThreadId): Promise<void>
  delete(threadId: ThreadId): Promise<void>
  /** Passes on the resolution of a waiter, which is already stored. */
  carryOn(threadId: ThreadId, resolved: Resolved): Promise<void>
  /** Loads a thread that has work to do. False if that is not possible now. */
  takeUp(threadId: ThreadId): Promise<boolean>
}

export interface Host extends HostCalls {
  loaded(): Promise<ThreadId[]>
  threadEvents(threadId: ThreadId, options: EventsOptions): AsyncIterableIterator<ThreadEvent>
  turnEvents(threadId: ThreadId, turnId: TurnId, signal?: AbortSignal): AsyncIterableIterator<ThreadEvent>
  allEvents(signal?: AbortSignal): AsyncIterableIterator<ThreadEvent>
}

/** Where threads run. */
export interface Placement {
  readonly host: Host
  /** Whether others tell a thread's host of the events that they store. If not, it has to look for them. */
  readonly isToldOfEvents: boolean
  /** Makes this runtime the writer of a thread that it is loading. */
  lease(threadId: ThreadId): Promise<Lease>
  /** The thread is no longer loaded here, or has failed to load. */
  unloaded(threadId: ThreadId): void
  /** How the thread stands in the other process that holds it, if that process can be asked. */
  askHolder(threadId: ThreadId): Promise<Standing | undefined>
  /** Called once the runtime's threads have left and its streams have ended. */
  close(): Promise<void>
}

/** Every thread runs in the runtime that is asked for it. */
export const standalone = (core: Core): Placement => ({
  host: {
    start: (threadId, start) => startThread(core, threadId, start),
    fork: (threadId, fork) => forkThread(core, threadId, fork),
    resume: (threadId) => resume(core, threadId),
    async submit(threadId, submission) {
      checkRunnable(core.config, submission)
      return deliver(core, threadId, submission)
    },
    state: (threadId) => stateOf(core, threadId),
    archive: (threadId) => archive(core, threadId),
    delete: (threadId) => remove(core, threadId),
    carryOn: (_, resolved) => carryOn(core, resolved),
    takeUp: (threadId) => takeUp(core, threadId),
    loaded: () => Promise.resolve([...core.sessions.keys()]),
    threadEvents: (threadId, options) => threadEvents(core, threadId, options),
    turnEvents: (threadId, turnId, signal) => turnEvents(core, threadId, turnId, signal),
    allEvents: (signal) => allEvents(core, signal),
  },
  isToldOfEvents: false,
  lease: (threadId) => run(core.stores.of(threadId).acquire(threadId)),
  unloaded: () => {},
  askHolder: () => Promise.resolve(undefined),
  close: () => Promise.resolve(),
})
