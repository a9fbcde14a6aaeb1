// The thread machine's vocabulary: its ports, questions and verbs.
import { assign, raise, sendTo, setup } from "xstate"
import { KeyConflict, messageOf, QueueFull } from "../src/protocol/errors.ts"
import { turnIdOf, type SubmissionId, type ThreadId, type TurnId } from "../src/protocol/ids.ts"
import { opensTurn } from "../src/protocol/op.ts"
import type { ConfigureOp, Message, Receipt, RewindOp, Submission, TurnSubmission } from "../src/protocol/op.ts"
import type { TurnEnd } from "../src/protocol/open-turn.ts"
import type { ThreadSettings } from "../src/protocol/settings.ts"
import { activeTurnMachine, type TurnAbort, type TurnExit, type TurnNews } from "./active-turn.ts"
import { outlet, port, steps } from "./port.ts"
import { rule, type Ruling } from "./submission-rules.ts"
import {
  agentStatusAfter,
  canRun,
  continuedTurn,
  head,
  needsModelNow,
  newTurn,
  settingsOf,
  type LoadedThread,
  type ThreadContext,
  type ThreadExit,
  type ThreadPolicy,
} from "./thread-context.ts"
import type { Steer } from "./turn-state.ts"
import {
  freeWaiterId,
  waiterMachine,
  withoutWaiters,
  type WaiterEnded,
  type WaiterOpened,
  type WaiterResolved,
} from "./waiter.ts"

const MAX_INBOX = 512

export type ThreadInput = { threadId: ThreadId; policy: ThreadPolicy }

export type ThreadMachineEvent =
  | { type: "submit"; submission: Submission }
  /** The runtime is closing: leave once there is nothing to run, or at once. */
  | { type: "leave"; how: "draining" | "halting" }
  /** Another runner is to have the thread: leave once there is nothing to run, or when this time is up. */
  | { type: "handOver"; withinMs: number }
  /** The store says that another runtime has the thread. */
  | { type: "fenced" }
  | WaiterOpened
  | WaiterResolved
  | WaiterEnded
  | TurnNews
  | { type: "turn.unstarted"; error: unknown; fromInbox: boolean }
  | { type: "slot.filled" }
  | { type: "slot.cleared"; turnId: TurnId | null }
  | { type: "slot.rested" }
  | { type: "end.retry" }
  | { type: "end.recorded" }

export interface SettingsChange {
  threadId: ThreadId
  submission: Submission<ConfigureOp>
  log: ThreadContext["log"]
  /** Null if they stay as they are. */
  settings: ThreadSettings | null
  step: Partial<ThreadSettings>
  revokeApprovals: boolean
}

/** The first use of a key. */
export type KeyUse = { fingerprint: string; result: string }

type OfThread = { threadId: ThreadId }

const ruling = (context: ThreadContext): Ruling | undefined => context.inbox[0] && rule(context.inbox[0].op, context)

const cameFromInbox = ({ turn }: ThreadContext): boolean => turn?.opening.type === "new" && !turn.opening.queue

export const threadSetup = setup({
  types: {} as { input: ThreadInput; context: ThreadContext; events: ThreadMachineEvent; output: ThreadExit },
  actors: {
    activeTurn: activeTurnMachine,
    waiter: waiterMachine,
    load: port<LoadedThread, OfThread>("load"),
    checkSubmission: port<KeyUse | undefined, OfThread & { submission: Submission; cwd: string }>("checkSubmission"),
    endSession: port<void, OfThread>("endSession"),
    recordEnd: port<string | null, OfThread & { end: TurnEnd }>("recordEnd"),
    storeQueued: port<void, OfThread & { submission: TurnSubmission; queue: TurnId[] }>("storeQueued"),
    storeSettings: port<void, SettingsChange>("storeSettings"),
    storeRewind: port<void, OfThread & { submission: Submission<RewindOp>; settings: ThreadSettings }>("storeRewind"),
    release: port<void, OfThread & { closedBy: Submission | null }>("release"),
  },
  delays: { idle: 60_000, retry: 1000 },
  guards: {
    hasTurn: ({ context }) => context.turn !== null,
    slotIsEmpty: ({ context }) => context.turn === null,
    owesEnd: ({ context }) => context.owedEnd !== null,
    inboxIsFull: ({ context, event }) =>
      // Stopping a turn must stay possible when the inbox is full of input for it.
      event.type === "submit" &&
      context.inbox.length >= MAX_INBOX * (["interrupt", "shutdown"].includes(event.submission.op.type) ? 2 : 1),
    headMust: ({ context }, action: Ruling["action"]) => ruling(context)?.action === action,
    /** An interrupt or a close, too, is not acknowledged before the turn's end is stored. */
    headAwaitsOwedEnd: ({ context }) =>
      context.owedEnd !== null &&
      context.inbox.length > 0 &&
      head(context).op.type !== "load" &&
      ruling(context)?.action !== "refuse",
    headIsUnchecked: ({
      context: {
        inbox: [first],
        checked,
      },
    }) => !!(first?.key ?? first?.fileChecks) && checked !== first.id,
    /** An interrupt or a close needs no model: it stops the turn before its task has begun. */
    lacksModel: ({ context }) =>
      !context.policy.hasModel &&
      needsModelNow(context.turn) &&
      !(ruling(context)?.action === "stop" && !opensTurn(head(context))),
    queueIsDue: ({ context }) =>
      context.queue.length > 0 &&
      !context.turn &&
      !context.owedEnd &&
      // Closing a thread gives each queued turn its start and its end.
      (ruling(context)?.action === "close" || (canRun(context, context.queue[0]!) && !context.leaving)),
    replacementIsDue: ({ context }) => !context.owedEnd && ruling(context)?.action === "start",
    endWasRefused: (_, exit: TurnExit) => exit.type === "unrecorded",
    callerIsWaiting: ({ event }) => event.type === "turn.unstarted" && event.fromInbox,
    interruptIsDone: ({ context }) => head(context).op.type === "interrupt" && !context.owedEnd,
    turnCameFromInbox: ({ context }) => cameFromInbox(context),
    mustHalt: ({ context }) => context.leaving === "halting" && context.turn !== null,
    isLeaving: ({ context }) => context.leaving !== null,
    mayUnload: ({ context }) => context.log !== "ephemeral" && Object.keys(context.waiters).length === 0,
  },
  actions: {
    reply: outlet<{ id: SubmissionId; receipt: Receipt }>(),
    refuse: outlet<{ id: SubmissionId; error: unknown }>(),
    showActive: outlet<OfThread>(),
    /** The slot is clear. `end` is how its turn ended, if it had one. */
    showRest: outlet<OfThread & { end: TurnEnd | null }>(),

    admit: assign(({ context }, submission: Submission) => ({ inbox: [...context.inbox, submission] })),
    turnAway: steps(({ context: { threadId }, enqueue }, { id }: Submission) => {
      const error = new QueueFull({ threadId, queue: "submissions", limit: MAX_INBOX })
      enqueue({ type: "refuse", params: { id, error } })
    }),
    replyToHead: steps(({ context, enqueue }, turnId: TurnId | null) => {
      enqueue({ type: "reply", params: { id: head(context).id, receipt: { turnId } } })
      enqueue.assign({ inbox: context.inbox.slice(1) })
    }),
    acceptHead: steps(({ context, enqueue }, turnId: TurnId | null) => {
      const { settings } = head(context)
      if (settings) enqueue.assign({ settings: { ...settingsOf(context), ...settings } })
      enqueue({ type: "replyToHead", params: turnId })
    }),
    refuseHead: steps(({ context, enqueue }, error: unknown) => {
      enqueue({ type: "refuse", params: { id: head(context).id, error } })
      enqueue.assign({ inbox: context.inbox.slice(1) })
    }),
    applyKey: steps(({ context, enqueue }, use: KeyUse | undefined) => {
      const { id, key } = head(context)
      if (!use || !key) return enqueue.assign({ checked: id })
      if (use.fingerprint !== key.fingerprint) enqueue({ type: "refuse", params: { id, error: new KeyConflict(key) } })
      else enqueue({ type: "reply", params: { id, receipt: { turnId: (use.result as TurnId) || null } } })
      enqueue.assign({ inbox: context.inbox.slice(1) })
    }),

    keepLoaded: assign(({ context }, { unfinished, openTurnId, ...loaded }: LoadedThread) => {
      const turn = continuedTurn(context, unfinished)
      const lost = !turn && openTurnId
      return { ...loaded, turn, owedEnd: lost ? { turnId: lost, status: "interrupted", reason: "lost" } : null }
    }),
    takeFromInbox: assign(({ context }) => ({ turn: newTurn(context, head<TurnSubmission>(context)) })),
    takeFromQueue: assign(({ context }) => {
      const [next, ...queue] = context.queue
      const left = queue.map(({ id }) => turnIdOf(id))
      const isCancelled = ruling(context)?.action === "close"
      return { queue, turn: next ? { ...newTurn(context, next, left), isCancelled } : null }
    }),
    fillSlot: raise({ type: "slot.filled" }),
    markRunning: assign({ agentStatus: { type: "running" } }),
    beginTurn: steps(({ context: { threadId, log }, enqueue }) => {
      if (log === "draft") enqueue.assign({ log: "materialized" })
      enqueue({ type: "showActive", params: { threadId } })
    }),
    /** The slot is cleared first, and only then is anyone told. */
    endTurn: steps(({ context, enqueue }, exit: TurnExit) => {
      enqueue.assign({ turn: null })
      if (exit.type === "unstarted") {
        enqueue.assign({ agentStatus: { type: "errored", message: messageOf(exit.error) } })
        return enqueue.raise({ type: "turn.unstarted", error: exit.error, fromInbox: cameFromInbox(context) })
      }
      if (exit.type !== "suspended") {
        const { end } = exit
        const agentStatus = agentStatusAfter(end, exit.type === "ended" ? exit.lastMessage : null)
        enqueue.assign({ agentStatus, owedEnd: exit.type === "unrecorded" ? end : null })
        enqueue({ type: "showRest", params: { threadId: context.threadId, end } })
      }
      enqueue.raise({ type: "slot.cleared", turnId: context.turn?.plan.context.turnId ?? null })
    }),
    settleOwedEnd: steps(({ context: { threadId, owedEnd: end }, enqueue }) => {
      if (end) enqueue.assign({ owedEnd: null, agentStatus: agentStatusAfter(end, null) })
      enqueue({ type: "showRest", params: { threadId, end } })
    }),
    enqueueHead: assign(({ context }) => ({ queue: [...context.queue, head<TurnSubmission>(context)] })),
    applySettings: assign(({ context }) => ({
      settings: { ...settingsOf(context), ...head<Submission<ConfigureOp>>(context).op.settings },
    })),
    steerTurn: sendTo("activeTurn", ({ context }): Steer => ({ type: "steer", message: head<Message>(context) })),
    abortTurn: sendTo("activeTurn", (_, reason: TurnAbort["reason"]): TurnAbort => ({ type: "turn.abort", reason })),
    beginLeaving: assign(({ context }, how: "draining" | "halting") => ({
      leaving: context.leaving === "halting" ? "halting" : how,
    })),
    haltAfter: steps(({ enqueue }, delay: number) =>
      enqueue.raise({ type: "leave", how: "halting" }, { delay, id: "halt" }),
    ),
    keepExit: assign((_, exit: ThreadExit["reason"]) => ({ exit })),
    markShutDown: assign({ turn: null, agentStatus: { type: "shutdown" } }),

    spawnWaiter: assign(({ context: { waiters }, spawn }, { waiter }: WaiterOpened) => ({
      waiters: {
        ...waiters,
        [waiter.id]: spawn("waiter", { id: freeWaiterId(waiters), input: { waiter, resolution: null } }),
      },
    })),
    dropWaiter: steps(({ context: { waiters }, enqueue }, { waiterId }: WaiterEnded) => {
      if (waiters[waiterId]) enqueue.stopChild(waiters[waiterId])
      enqueue.assign({ waiters: withoutWaiters(waiters, [waiterId]) })
    }),
    passResolution: steps(({ context, enqueue }, event: WaiterResolved) => {
      const to = context.waiters[event.waiterId] ?? (context.turn && "activeTurn")
      if (to) enqueue.sendTo(to, event)
    }),
  },
})
