// What is stored at the edges of a turn.
import type { TurnStart } from "../../machines/active-turn.ts"
import { turnContextItem } from "../history/settings-records.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import type { Message } from "../protocol/op.ts"
import type { TurnEnd } from "../protocol/open-turn.ts"
import { recoverCall } from "../tasks/call-end.ts"
import { messageLogged } from "../tasks/input.ts"
import {
  callsOf,
  openTurn,
  queuedTurns,
  steeringInput,
  stepSettings,
  tallyOf,
  unloggedSettings,
} from "../tasks/journal.ts"
import { turnBegun, turnEnded } from "../tasks/turn-records.ts"
import { TurnSpan } from "../telemetry/spans.ts"
import { wakeParent } from "./agents.ts"
import { sessionOf, type Core } from "./core.ts"
import { modelFor, type ServedModel } from "./models.ts"
import type { Session } from "./session.ts"
import { keyUse, settingsBrought, settingsChanged, settingsLogged, settingsTrusted } from "./thread-writes.ts"

/** A start or an end that is not stored ends the turn's span. */
const failSpan =
  (session: Session) =>
  (error: unknown): never => {
    session.takeTurnSpan()?.fail(error)
    throw error
  }

export async function recordStart(core: Core, start: TurnStart): Promise<void> {
  const { threadId, plan, opening, continues } = start
  const session = await sessionOf(core, threadId).refresh()
  const { turnId, model } = plan.context
  const served = modelFor(core.config, model, session.entries)
  const earlier = openTurn.get(session.entries)
  const continued = opening.type === "continued"
  const parent = continued ? earlier?.trace : opening.submission.trace
  const facts = { threadId, plan, parent, continued, provider: served?.model.provider, model: served?.name }
  session.turnSpan = new TurnSpan(facts)
  if (!continued) return recordOpening(core, session, { ...start, opening }, served).catch(failSpan(session))

  const entry = { ...earlier!, attempts: opening.attempts, continues, wasSuspended: false }
  await session.commit([openTurn.set(entry)], { openTurn: { id: turnId, continues } }).catch(failSpan(session))
  core.config.log("info", "turn continued", { threadId, turnId, recoveries: opening.attempts })
}

async function recordOpening(
  core: Core,
  session: Session,
  { threadId, plan, opening, continues }: TurnStart & { opening: { type: "new" } },
  served: ServedModel | undefined,
): Promise<void> {
  const { entries, agentPath, turnSpan } = session
  const { turnId, outputSchema: _, ...settings } = plan.context
  const { submission, queue } = opening
  const { op } = submission
  const entry = { ...plan, startedAtMs: Date.now(), continues, attempts: 0, trace: turnSpan?.origin }
  // Those of a queued turn were stored when it was queued.
  const bringsSettings = submission.settings !== undefined && !queue
  session.lostWork = undefined
  await session.commit(
    [
      ...(bringsSettings ? settingsChanged(core, session, settings, session.liveThread?.materialized === true) : []),
      ...turnBegun(entry, served?.model.contextWindow ?? null),
      ...(unloggedSettings.get(entries) && session.liveThread ? settingsLogged(settings) : []),
      ...settingsTrusted(core, session, settings),
      { items: [turnContextItem(plan.context, served?.name ?? "")] },
      ...(op.type === "userInput" ? messageLogged({ threadId, turnId, agentPath }, { ...submission, op }) : []),
      queue ? queuedTurns(submission.id).set(null) : {},
      // A change that raced with the end of the last turn was meant for that one.
      stepSettings.get(entries) ? stepSettings.set(null) : {},
    ],
    { key: keyUse(submission, turnId), openTurn: { id: turnId, continues }, queuedTurnIds: queue },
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
  await session.commit([...settingsBrought(core, session, message), steeringInput(message.id).set(message)], {
    key: keyUse(message, turnId),
  })
  session.turnSpan?.link(message.trace)
  return message
}

export async function recordEnd(
  core: Core,
  { threadId, end }: { threadId: ThreadId; end: TurnEnd },
): Promise<string | null> {
  const session = sessionOf(core, threadId)
  const { entries, agentPath, lostWork } = await session.refresh().catch(failSpan(session))
  if (lostWork && end.status === "completed") failSpan(session)(lostWork.error)
  for (const call of callsOf(entries))
    await recoverCall(call).catch((error: unknown) => core.config.report(error, threadId))
  const { usage } = tallyOf(entries)
  const { writes, lastMessage } = turnEnded({ threadId, turnId: end.turnId, entries, agentPath }, end)
  const cancelWaiters = { status: "cancelled", cause: "turnEnded", atMs: Date.now() } as const
  await session.commit(writes, { openTurn: null, cancelWaiters }).catch(failSpan(session))
  session.takeTurnSpan()?.end(end, usage)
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
