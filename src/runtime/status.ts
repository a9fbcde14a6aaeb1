// Gathers what history/status.ts needs to say how a thread stands.
import { liveTurnId, type StatusFacts } from "../history/status.ts"
import type { ThreadId } from "../protocol/ids.ts"
import type { Activity } from "../store/contract.ts"
import type { Core } from "./core.ts"
import { run } from "./stores.ts"

export type ThreadFacts = StatusFacts & Activity

export async function statusFacts(
  { stores, supervisor, watch, config }: Core,
  threadId: ThreadId,
): Promise<ThreadFacts> {
  const before = supervisor.context(threadId)?.agentStatus
  const activity = await run(stores.of(threadId).activity(threadId))
  const after = supervisor.context(threadId)?.agentStatus
  return {
    ...activity,
    // A turn that ended while the store was answering is still open in that answer.
    agentStatus: (activity.openTurn && before?.type === "running" ? before : after) ?? null,
    watched: watch.status(threadId),
    continuesCutOffTurns: config.recovery === "continue" && config.model !== undefined,
  }
}

export const isLive = (facts: StatusFacts): boolean => liveTurnId(facts) !== null
