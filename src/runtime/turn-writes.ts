// What is stored at the edges of a turn.
import type { TurnStart } from "../../machines/active-turn.ts"
import { turnContextItem } from "../history/settings-records.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import type { Message } from "../protocol/op.ts"
import type { TurnEnd } from "../protocol/open-turn.ts"
import { messageLogged } from "../tasks/input.ts"
import { openTurn, queuedTurns, steeringInput, stepSettings, unloggedSettings } from "../tasks/journal.ts"
import { turnBegun, turnEnded } from "../tasks/turn-records.ts"
import { wakeParent } from "./agents.ts"
import { modelFor } from "./config.ts"
import { sessionOf, type Core } from "./core.ts"
import { keyUse, settingsLogged } from "./thread-writes.ts"

export async function recordStart(core: Core, { threadId, plan, opening, continues }: TurnStart): Promise<void> {
  const session = await sessionOf(core, threadId).refresh()
  const { entries, agentPath } = session
  const { turnId, outputSchema: _, ...settings } = plan.context
  const open = { id: turnId, continues }

  if (opening.type === "continued") {
    const entry = { ...openTurn.get(entries)!, attempts: opening.attempts, continues, wasSuspended: false }
    await session.commit([openTurn.set(entry)], { openTurn: open })
    return
  }
  session.lostWork = undefined
  const { submission, queue } = opening
  const { op } = submission
  const served = modelFor(core.config, settings.model)
  const entry = { ...plan, startedAtMs: Date.now(), continues, attempts: 0 }
  await session.commit(
    [
      ...turnBegun(entry, served?.model.contextWindow ?? null),
      ...(unloggedSettings.get(entries) && session.liveThread ? settingsLogged(settings) : []),
      { items: [turnContextItem(plan.context, served?.name ?? "")] },
      ...(op.type === "userInput" ? messageLogged({ threadId, turnId, agentPath }, { ...submission, op }) : []),
      queue ? queuedTurns(submission.id).set(null) : {},
      // A change that raced with the end of the last turn was meant for that one.
      stepSettings.get(entries) ? stepSettings.set(null) : {},
    ],
    { key: keyUse(submission, turnId), openTurn: open, queuedTurnIds: queue },
  )
}

export function showActive({ watch, sessions }: Core, threadId: ThreadId): void {
  watch.tell(threadId)?.turnStarted()
  sessions.get(threadId)?.tellUntold()
}

export async function storeInput(
  core: Core,
  { threadId, turnId, message }: { threadId: ThreadId; turnId: TurnId; message: Message },
): Promise<Message> {
  const session = await sessionOf(core, threadId).refresh()
  await session.commit([steeringInput(message.id).set(message)], { key: keyUse(message, turnId) })
  return message
}

export async function recordEnd(
  core: Core,
  { threadId, end }: { threadId: ThreadId; end: TurnEnd },
): Promise<string | null> {
  const session = await sessionOf(core, threadId).refresh()
  const { entries, agentPath, lostWork } = session
  if (lostWork && end.status === "completed") throw lostWork.error
  const { writes, lastMessage } = turnEnded({ threadId, turnId: end.turnId, entries, agentPath }, end)
  const cancelWaiters = { status: "cancelled", cause: "turnEnded", atMs: Date.now() } as const
  await session.commit(writes, { openTurn: null, cancelWaiters })
  return lastMessage
}

/** Being stopped in good order does not count against a turn's recoveries. */
export async function recordSuspension(core: Core, { threadId }: { threadId: ThreadId }): Promise<void> {
  const session = await sessionOf(core, threadId).refresh()
  await session.commit([openTurn.set({ ...openTurn.get(session.entries)!, attempts: 0, wasSuspended: true })])
}

export function showRest(core: Core, threadId: ThreadId, end: TurnEnd | null): void {
  const { watch, hub } = core
  const session = sessionOf(core, threadId)
  const wasFailed = watch.status(threadId).type === "systemError"
  watch.tell(threadId)?.rested({ failed: end?.status === "failed" })
  if (end?.status === "failed" && !wasFailed) {
    hub.show(threadId, { type: "error", turnId: end.turnId, error: end.error, willRetry: false })
  }
  session.tellUntold()
  if (end) wakeParent(core, session)
}
