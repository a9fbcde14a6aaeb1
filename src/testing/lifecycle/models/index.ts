// The specification of a thread's lifecycle. It speaks only of what a caller can see, and knows nothing of machines/.
import type { Model } from "../notation.ts"
import type { ThreadKind } from "../simulation.ts"
import { badHook, heeded, ignored } from "./cancellation.ts"
import { history } from "./history.ts"
import { continuedAfterRestart, interruptedByRestart, twoProcesses } from "./restarts.ts"
import { failingStore, lostReplies, slowStore } from "./store.ts"
import { turns } from "./turns.ts"
import { askedOutsideTurn, parked, twoCalls, waiting, WAITER_KINDS } from "./waiters.ts"
import { workflowAsTask, workflowAsTool } from "./workflows.ts"

export function modelsOf(kind: ThreadKind): Model[] {
  const ofAnyThread = [
    turns(kind),
    history(kind),
    ...WAITER_KINDS.map((waiter) => waiting(kind, waiter)),
    twoCalls(kind),
    askedOutsideTurn(kind),
    ...(["tool", "task"] as const).flatMap((worker) => [heeded(kind, worker), ignored(kind, worker)]),
    badHook(kind),
    slowStore(kind),
  ]
  if (kind === "ephemeral") return ofAnyThread
  return [
    ...ofAnyThread,
    failingStore(kind),
    lostReplies(kind),
    ...WAITER_KINDS.flatMap((waiter) => (waiter === "elicitation" ? [] : [parked(kind, waiter)])),
    interruptedByRestart(kind),
    continuedAfterRestart(kind),
    twoProcesses(kind),
    workflowAsTask(kind),
    workflowAsTool(kind),
  ]
}
