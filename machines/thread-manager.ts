import { assign, createActor, setup, type ActorRefFrom, type AnyActorRef } from "xstate"
import { Overloaded, RuntimeClosed, ThreadClosed, ThreadLeased } from "../src/protocol/errors.ts"
import type { SubmissionId, ThreadId } from "../src/protocol/ids.ts"
import type { Receipt, Submission } from "../src/protocol/op.ts"
import { outlet, steps } from "./port.ts"
import type { ThreadContext, ThreadExit, ThreadPolicy } from "./thread-context.ts"
import type { ThreadMachineEvent } from "./thread-setup.ts"
import { threadMachine, type ThreadActor } from "./thread.ts"
import type { WaiterResolved } from "./waiter.ts"

interface ManagerContext {
  policy: ThreadPolicy
  /**
   * Changed in place, and holding actors that are made by hand: XState's own `spawnChild` and `stopChild` copy all
   * children each time, which makes starting many threads quadratic.
   */
  threads: Map<ThreadId, ThreadActor>
  /** Submissions that have lost their thread to another process once. */
  outbid: WeakSet<Submission>
  drainMs: number
}

type Submit = { type: "submit"; threadId: ThreadId; submission: Submission }

type ManagerEvent =
  | Submit
  | { type: "read"; requestId: number; threadId: ThreadId }
  | { type: "resolved"; threadId: ThreadId; event: WaiterResolved }
  | { type: "handOver"; threadId: ThreadId; withinMs: number }
  | { type: "close"; drainMs: number }
  | { type: "xstate.done.actor.thread"; output: ThreadExit }
  | { type: "xstate.error.actor.thread"; error: unknown }

/** The thread is in the map before it starts, since loading looks it up. */
function startThread(self: AnyActorRef, { policy, threads }: ManagerContext, threadId: ThreadId): ThreadActor {
  const logic: typeof threadMachine = self.getSnapshot().machine.implementations.actors.thread
  const thread = createActor(logic, { id: "thread", parent: self, input: { threadId, policy } })
  threads.set(threadId, thread)
  return thread.start()
}

function leastUsedAtRest(threads: ManagerContext["threads"]): ThreadActor | undefined {
  for (const thread of threads.values()) {
    const snapshot = thread.getSnapshot()
    const rests =
      snapshot.matches({ open: { slot: "idle" } }) || snapshot.matches({ open: { slot: { active: "parked" } } })
    if (rests && snapshot.can({ type: "slot.rested" })) return thread
  }
  return undefined
}

/** XState leaves the children of a broken actor running. */
function orphansOf(broken: AnyActorRef): AnyActorRef[] {
  const children: AnyActorRef[] = Object.values(broken.getSnapshot().children ?? {})
  return children.flatMap((child) => (child.getSnapshot().status === "active" ? [child] : orphansOf(child)))
}

export const threadManagerMachine = setup({
  types: {} as { input: { policy: ThreadPolicy }; context: ManagerContext; events: ManagerEvent },
  actors: { thread: threadMachine },
  delays: { drain: ({ context }) => context.drainMs },
  guards: { allAreGone: ({ context }) => context.threads.size === 0 },
  actions: {
    reply: outlet<{ id: SubmissionId; receipt: Receipt }>(),
    refuse: outlet<{ id: SubmissionId; error: unknown }>(),
    /** Tells a read whether there is a loaded thread to lay over what is stored. */
    route: outlet<{ requestId: number; thread: ThreadContext | null }>(),
    /** Releases whatever a thread held when its machine broke. */
    abandon: outlet<{ threadId: ThreadId; error: unknown }>(),

    deliver: steps(({ context, self, enqueue }, { threadId, submission }: Submit) => {
      const { threads, policy } = context
      const needsRoom = !threads.has(threadId) && threads.size >= policy.maxLoaded
      const resting = needsRoom ? leastUsedAtRest(threads) : undefined
      if (resting) enqueue.sendTo(resting, { type: "slot.rested" })
      else if (needsRoom && !["interrupt", "shutdown"].includes(submission.op.type)) {
        return enqueue({
          type: "refuse",
          params: { id: submission.id, error: new Overloaded({ limit: policy.maxLoaded }) },
        })
      }
      const thread = threads.get(threadId) ?? startThread(self, context, threadId)
      // So the map runs from the least recently used.
      threads.delete(threadId)
      threads.set(threadId, thread)
      enqueue.sendTo(thread, { type: "submit", submission })
    }),
    routeRead: steps(({ context, enqueue }, { requestId, threadId }: { requestId: number; threadId: ThreadId }) => {
      const snapshot = context.threads.get(threadId)?.getSnapshot()
      enqueue({ type: "route", params: { requestId, thread: snapshot?.matches("open") ? snapshot.context : null } })
    }),
    pass: steps(({ context, enqueue }, { threadId, event }: { threadId: ThreadId; event: ThreadMachineEvent }) => {
      const thread = context.threads.get(threadId)
      if (thread) enqueue.sendTo(thread, event)
    }),
    askToLeave: steps(
      ({ context, enqueue }, { how, threadId }: { how: "draining" | "halting"; threadId?: ThreadId }) => {
        const threads = threadId ? [context.threads.get(threadId)] : context.threads.values()
        for (const thread of threads) if (thread) enqueue.sendTo(thread, { type: "leave", how })
      },
    ),
    /** What was sent to a thread on its way out goes to its successor, unless it was closed or could not load. */
    bury: steps(({ context, enqueue }, { threadId, reason, unanswered }: ThreadExit) => {
      context.threads.delete(threadId)
      for (const submission of unanswered) {
        const { id, op } = submission
        if (reason.type === "failed") enqueue({ type: "refuse", params: { id, error: reason.error } })
        else if (reason.type === "fenced" && context.outbid.has(submission)) {
          // Two processes that each took the thread back at once would never get as far as a commit.
          enqueue({ type: "refuse", params: { id, error: new ThreadLeased({ threadId, holder: "another process" }) } })
        } else if (reason.type !== "closed" || op.type === "load") {
          if (reason.type === "fenced") context.outbid.add(submission)
          enqueue.raise({ type: "submit", threadId, submission })
        } else if (op.type === "shutdown" || op.type === "interrupt") {
          enqueue({ type: "reply", params: { id, receipt: { turnId: null } } })
        } else enqueue({ type: "refuse", params: { id, error: new ThreadClosed({ threadId }) } })
      }
    }),
    buryBroken: steps(({ context, enqueue }, { error }: { error: unknown }) => {
      for (const [threadId, thread] of context.threads) {
        const snapshot = thread.getSnapshot()
        if (snapshot.status !== "error") continue
        context.threads.delete(threadId)
        for (const orphan of orphansOf(thread)) enqueue.sendTo(orphan, { type: "xstate.stop" })
        enqueue({ type: "abandon", params: { threadId, error } })
      }
    }),
  },
}).createMachine({
  id: "threadManager",
  description:
    "The supervisor: loads threads by id, routes submissions and reads to them, and outlives their failures.",
  context: ({ input }) => ({ policy: input.policy, threads: new Map(), outbid: new WeakSet(), drainMs: 0 }),
  on: {
    read: { actions: { type: "routeRead", params: ({ event }) => event } },
    resolved: { actions: { type: "pass", params: ({ event }) => event } },
    handOver: { actions: { type: "pass", params: ({ event }) => ({ threadId: event.threadId, event }) } },
    "xstate.done.actor.thread": { actions: { type: "bury", params: ({ event }) => event.output } },
    "xstate.error.actor.thread": { actions: { type: "buryBroken", params: ({ event }) => ({ error: event.error }) } },
  },
  initial: "running",
  states: {
    running: {
      description: "Loads a thread when a submission comes for it.",
      on: {
        submit: { actions: { type: "deliver", params: ({ event }) => event } },
        close: {
          target: "draining",
          actions: assign({ drainMs: ({ event }) => event.drainMs }),
        },
      },
    },
    draining: {
      description: "Running turns may end or park. They can still reach other threads, such as their sub-agents.",
      entry: { type: "askToLeave", params: { how: "draining" } },
      on: {
        submit: {
          actions: [
            { type: "deliver", params: ({ event }) => event },
            { type: "askToLeave", params: ({ event }) => ({ how: "draining", threadId: event.threadId }) },
          ],
        },
      },
      always: { guard: "allAreGone", target: "closed" },
      after: { drain: "halting" },
    },
    halting: {
      description: "The turns that still run are stopped, and submissions are refused.",
      entry: { type: "askToLeave", params: { how: "halting" } },
      on: {
        submit: {
          actions: { type: "refuse", params: ({ event }) => ({ id: event.submission.id, error: new RuntimeClosed() }) },
        },
      },
      always: { guard: "allAreGone", target: "closed" },
    },
    closed: {
      description: "No thread is loaded any more.",
      type: "final",
    },
  },
})

export type ManagerActor = ActorRefFrom<typeof threadManagerMachine>
