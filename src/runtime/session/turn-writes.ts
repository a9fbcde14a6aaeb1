// What is stored at the edges of a turn.
import type { TurnStart } from "../../../machines/active-turn.ts"
import { turnContextItem } from "../../history/codec/settings-records.ts"
import type { TurnId } from "../../protocol/ids.ts"
import type { Message } from "../../protocol/op.ts"
import type { TurnEnd } from "../../protocol/open-turn.ts"
import { recoverCall } from "../../tasks/call-end.ts"
import { messageLogged } from "../../tasks/input.ts"
import {
  callsOf,
  openTurn,
  queuedTurns,
  steeringInput,
  stepSettings,
  tallyOf,
  unloggedSettings,
  unreadInput,
} from "../../tasks/journal.ts"
import { turnBegun, turnEnded } from "../../tasks/turn-records.ts"
import { TurnSpan } from "../../telemetry/spans.ts"
import { modelFor, type ServedModel } from "./models.ts"
import type { Session } from "./session.ts"
import {
  keyUse,
  settingsBrought,
  settingsChanged,
  settingsLogged,
  settingsTrusted,
  type WriteServices,
} from "./thread-writes.ts"

type With<Input> = Input & { session: Session }

/** A start or an end that is not stored ends the turn's span. */
const failSpan =
  (session: Session) =>
  (error: unknown): never => {
    session.takeTurnSpan()?.fail(error)
    throw error
  }

export async function recordStart(services: WriteServices, start: With<TurnStart>): Promise<void> {
  const { session, plan, opening, continues } = start
  const { threadId } = session
  const { turnId, model } = plan.context
  const served = modelFor(services.config, model, session.entries)
  const earlier = openTurn.get(session.entries)
  const continued = opening.type === "continued"
  const parent = continued ? earlier?.trace : opening.submission.trace
  const facts = { threadId, plan, parent, continued, provider: served?.model.provider, model: served?.name }
  session.turnSpan = new TurnSpan(facts)
  if (!continued) return recordOpening(services, { ...start, opening }, served).catch(failSpan(session))

  const entry = { ...earlier!, attempts: opening.attempts, continues, wasSuspended: false }
  await session.commit([openTurn.set(entry)], { openTurn: { id: turnId, continues } }).catch(failSpan(session))
  services.config.log("info", "turn continued", { threadId, turnId, recoveries: opening.attempts })
}

async function recordOpening(
  services: WriteServices,
  { session, plan, opening, continues }: With<TurnStart> & { opening: { type: "new" } },
  served: ServedModel | undefined,
): Promise<void> {
  const { threadId, entries, agentPath, turnSpan, clock } = session
  const { turnId, outputSchema: _, ...settings } = plan.context
  const { submission, queue } = opening
  const { op } = submission
  const entry = { ...plan, startedAtMs: clock.now(), continues, attempts: 0, trace: turnSpan?.origin }
  // Those of a queued turn were stored when it was queued.
  const changes = queue ? undefined : submission.settings
  await session.commit(
    [
      ...(changes ? settingsChanged(services, session, settings, changes) : []),
      ...turnBegun(entry, served?.model.contextWindow ?? null),
      ...(unloggedSettings.get(entries) && session.liveThread ? settingsLogged(settings) : []),
      ...settingsTrusted(services, session, settings, changes),
      { items: [turnContextItem(plan.context, served?.name ?? "")] },
      ...(op.type === "userInput" ? messageLogged({ threadId, turnId, agentPath, clock }, { ...submission, op }) : []),
      queue ? queuedTurns(submission.id).set(null) : {},
      // A change that raced with the end of the last turn was meant for that one.
      stepSettings.get(entries) ? stepSettings.set(null) : {},
    ],
    { key: keyUse(submission, turnId), openTurn: { id: turnId, continues }, queuedTurnIds: queue },
  )
}

export async function storeInput(
  services: WriteServices,
  { session, turnId, message }: With<{ turnId: TurnId; message: Message }>,
): Promise<Message> {
  const order = (unreadInput(session.entries).at(-1)?.order ?? 0) + 1
  const writes = [...settingsBrought(services, session, message), steeringInput(message.id).set({ ...message, order })]
  await session.commit(writes, { key: keyUse(message, turnId) })
  session.turnSpan?.link(message.trace)
  return message
}

export async function recordEnd(
  { config }: WriteServices,
  { session, end }: With<{ end: TurnEnd }>,
): Promise<string | null> {
  const { threadId, entries, agentPath, clock } = session
  for (const call of callsOf(entries).filter(({ patch }) => patch)) {
    await recoverCall(call).catch((error: unknown) => config.report(error, threadId))
  }
  const { usage } = tallyOf(entries)
  const { writes, lastMessage } = turnEnded({ threadId, turnId: end.turnId, entries, agentPath, clock }, end)
  const cancelWaiters = { status: "cancelled", cause: "turnEnded", atMs: clock.now() } as const
  await session.commit(writes, { openTurn: null, cancelWaiters }).catch(failSpan(session))
  session.takeTurnSpan()?.end(end, usage)
  return lastMessage
}

/** Being stopped in good order does not count against a turn's recoveries. */
export const recordSuspension = ({ session }: { session: Session }): Promise<void> =>
  session.commit([openTurn.set({ ...openTurn.get(session.entries)!, attempts: 0, wasSuspended: true })])
