// What a thread is waiting for, in one line.
import { describeOperation } from "../../../history/projection/operation-text.ts"
import type { ThreadItem } from "../../../protocol/thread-item.ts"
import type { Waiter } from "../../../protocol/waiter.ts"
import { subjectOf } from "../../console/waiter-text.ts"
import type { ActorView, ShownThread } from "../../console/wire.ts"
import type { View } from "./view.ts"

export interface Waiting {
  tone: "asking" | "working" | "resting" | "failed"
  text: string
  sinceMs: number | null
  /** The deadline of the wait that it names. */
  untilMs?: number | null
}

/** States that say more than the transcript does, the most telling first. */
export const STATES: Record<string, string> = {
  "thread.open.slot.unrecorded": "the store to take the turn's end, which it refused",
  "thread.open.commits.reconciling": "the store to say whether a commit was stored",
  "thread.open.loop.handingOver": "the turn to stop, so that another runtime can take the thread",
  "thread.open.loop.closing": "the thread's sub-agents to close",
  "thread.open.loop.reloading": "the model's context to be read again after a rewind",
  "runningTask.working.cancelling": "the cancelled task to stop",
  "activeTurn.cleaningUp": "the task's abort hook",
  "activeTurn.recording": "the store to take the turn's end",
  "activeTurn.starting": "the store to take the turn's start",
  "thread.recovering": "the store to take the end of a turn that a crash cut off",
  "thread.loading": "the thread to load",
  "thread.unloading": "the thread to release its lease and connections",
}

export const flattened = (actor: ActorView | null): ActorView[] =>
  actor ? [actor, ...actor.children.flatMap(flattened)] : []

export function waitingOf(thread: ShownThread, view: View, waiters: readonly Waiter[]): Waiting {
  const waiting = (tone: Waiting["tone"], what: string, sinceMs: number | null): Waiting => ({
    tone,
    text: `Waiting for ${what}`,
    sinceMs,
  })
  for (const [state, what] of Object.entries(STATES)) {
    const actor = flattened(view.actors).find(({ states }) => states.includes(state))
    if (actor) return waiting("working", what, actor.sinceMs)
  }
  const turn = view.turns?.at(-1)
  const { lastTurn } = thread
  if (lastTurn?.status === "stranded")
    return waiting("failed", `a deploy: ${lastTurn.error?.message ?? "it is stranded"}`, lastTurn.updatedAtMs)
  if (turn?.isUnended) return waiting("working", "the program that writes this turn", thread.updatedAt * 1000)
  // A timer or a signal is named only when nothing has been asked and no step is running beside it.
  const item = turn?.items.findLast((each) => each.id in view.running && operationOf(each)?.status !== "waiting")
  const isStepRunning = item && (item.type === "commandExecution" || operationOf(item)?.verb === "Step")
  const named = waiters.length > 0 || !isStepRunning ? [...waiters, ...view.waits] : []
  const [waiter, ...others] = named
  if (waiter) {
    const more = others.length > 0 ? ` and ${others.length} more` : ""
    const tone = waiters.length > 0 ? "asking" : waiter.kind === "agents" ? "working" : "resting"
    return { ...waiting(tone, subjectOf(waiter) + more, waiter.createdAtMs), untilMs: waiter.deadlineAtMs }
  }
  if (turn?.status === "inProgress") {
    if (item) return waiting("working", workOf(item), view.running[item.id]!)
    return waiting("working", "the model or task", view.movedAtMs ?? (turn.startedAt && turn.startedAt * 1000))
  }
  const sinceMs = (turn?.completedAt ?? thread.updatedAt) * 1000
  if (thread.archived) return { tone: "resting", text: "Archived", sinceMs: null }
  if (turn?.status === "failed") return waiting("failed", "a message after a failed turn", sinceMs)
  return waiting("resting", "a message", sinceMs)
}

const operationOf = (item: ThreadItem) => (item.type === "dynamicToolCall" ? describeOperation(item) : undefined)

function workOf(item: ThreadItem): string {
  const operation = operationOf(item)
  if (operation) return `the ${operation.verb.toLowerCase()} ${operation.subject}`
  if ("tool" in item) return `the tool ${item.tool}`
  if (item.type === "commandExecution") return `the command ${item.command}`
  return item.type === "fileChange" ? "a file change" : "the model"
}
