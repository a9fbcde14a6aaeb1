// Gathers what history/status.ts needs to say how a thread stands.
import { liveTurnId, type StatusFacts } from "../history/status.ts"
import type { SessionId, ThreadId, TurnId } from "../protocol/ids.ts"
import type { Activity } from "../store/contract.ts"
import type { Core } from "./core.ts"
import { run } from "./stores.ts"

export async function statusFacts(
  { stores, supervisor, watch }: Core,
  threadId: ThreadId,
): Promise<StatusFacts & Activity> {
  const before = supervisor.context(threadId)?.agentStatus
  const activity = await run(stores.of(threadId).activity(threadId))
  const after = supervisor.context(threadId)?.agentStatus
  return {
    ...activity,
    // A turn that ended while the store was answering is still open in that answer.
    agentStatus: (activity.openTurn && before?.type === "running" ? before : after) ?? null,
    watched: watch.status(threadId),
  }
}

export interface Standing {
  facts: StatusFacts
  /** What only the loaded thread knows. */
  loaded: { path: string | null; sessionId: SessionId | undefined } | null
}

export async function standingHere(core: Core, threadId: ThreadId): Promise<Standing> {
  const session = (await core.supervisor.route(threadId)) ? core.sessions.get(threadId) : undefined
  const loaded = session ? { path: session.lease.path, sessionId: session.header.session_id } : null
  return { facts: await statusFacts(core, threadId), loaded }
}

/** The process that holds a thread knows best. When it cannot be asked, the journal has to do. */
export async function standingOf(core: Core, threadId: ThreadId): Promise<Standing> {
  const here = await standingHere(core, threadId)
  return (here.facts.holder === "other" && (await core.placement.askHolder(threadId))) || here
}

export const liveTurnOf = async (core: Core, threadId: ThreadId): Promise<TurnId | null> =>
  liveTurnId((await standingOf(core, threadId)).facts)

export const isLive = (facts: StatusFacts): boolean => liveTurnId(facts) !== null
