// What a thread stores outside its turns.
import { isDeepStrictEqual } from "node:util"
import { settingsOf } from "../../machines/thread-context.ts"
import type { KeyUse, SettingsChange } from "../../machines/thread-setup.ts"
import { accessOf } from "../history/access.ts"
import { settingsAppliedEvent, worldStateItem } from "../history/settings-records.ts"
import { turnIdOf, type ThreadId, type TurnId } from "../protocol/ids.ts"
import type { RewindOp, Submission, TurnSubmission } from "../protocol/op.ts"
import type { ThreadSettings } from "../protocol/settings.ts"
import type * as Contract from "../store/contract.ts"
import { queuedTurns, stepSettings, unloggedSettings, type Entries } from "../tasks/journal.ts"
import { grantedAccess } from "../tasks/settings-entries.ts"
import { reported, type Write } from "../tasks/writes.ts"
import { checkAttachments } from "./attachments.ts"
import { sessionOf, type Core } from "./core.ts"
import { modelFor, modelNoted } from "./models.ts"
import type { Session } from "./session.ts"
import { run } from "./stores.ts"

type OfThread = { threadId: ThreadId }

export const keyUse = ({ key }: Submission, turnId: TurnId | null): Contract.KeyUse | undefined =>
  key && { key: key.key, fingerprint: key.fingerprint, result: turnId ?? "" }

export const settingsLogged = (settings: ThreadSettings): Write[] => [
  { items: [worldStateItem(settings)] },
  unloggedSettings.set(null),
]

/** What a thread's settings count as having been given by the host, from now on. */
export function settingsTrusted({ config }: Core, { entries }: Session, settings: ThreadSettings): Write[] {
  const access = accessOf(settings)
  return [
    isDeepStrictEqual(grantedAccess.get(entries), access) ? {} : grantedAccess.set(access),
    modelNoted(config, settings.model, entries),
  ]
}

export function settingsChanged(core: Core, session: Session, settings: ThreadSettings, isLogged: boolean): Write[] {
  const served = modelFor(core.config, settings.model, session.entries)
  const provider = served?.model.provider ?? core.config.fallbackProvider
  const applied = settingsAppliedEvent(settings, served?.name ?? "", provider)
  return [
    ...(isLogged ? [{ items: [applied] }, ...settingsLogged(settings)] : [unloggedSettings.set(settings)]),
    ...settingsTrusted(core, session, settings),
    { events: [{ type: "settings.updated", turnId: null, settings }] },
  ]
}

/** For a message that steers a turn or is queued. */
export function settingsBrought(core: Core, session: Session, { settings }: Submission): Write[] {
  const thread = core.supervisor.context(session.threadId)
  if (!settings || !thread) return []
  return settingsChanged(core, session, { ...settingsOf(thread), ...settings }, thread.log === "materialized")
}

export const approvalsRevoked = (entries: Entries): Write => ({
  entries: Object.fromEntries([...entries.keys()].filter(isSessionApproval).map((name) => [name, null])),
})

export const isSessionApproval = (name: string): boolean => /^(approved|grant)\//.test(name)

/** Gives the first use of the submission's key. Without one, it throws if the submission's files may not be attached. */
export async function checkSubmission(
  { stores }: Core,
  { threadId, submission, cwd }: OfThread & { submission: Submission; cwd: string },
): Promise<KeyUse | undefined> {
  const earlier = submission.key && (await run(stores.of(threadId).key(threadId, submission.key.key)))
  if (!earlier) checkAttachments(submission, cwd)
  return earlier
}

export async function storeQueued(
  core: Core,
  { threadId, submission, queue }: OfThread & { submission: TurnSubmission; queue: TurnId[] },
): Promise<void> {
  const change = { key: keyUse(submission, turnIdOf(submission.id)), queuedTurnIds: queue }
  const session = await sessionOf(core, threadId).refresh()
  const writes = [...settingsBrought(core, session, submission), queuedTurns(submission.id).set(submission)]
  await session.commit(writes, change)
}

export async function storeSettings(core: Core, change: SettingsChange): Promise<void> {
  const { threadId, submission, log, settings, step, revokeApprovals } = change
  const session = await sessionOf(core, threadId).refresh()
  const { entries } = session
  if (!settings && ![...entries.keys()].some(isSessionApproval)) return
  const writes = [
    ...(settings ? settingsChanged(core, session, settings, log === "materialized") : []),
    Object.keys(step).length > 0 ? stepSettings.set({ ...stepSettings.get(entries), ...step }) : {},
    revokeApprovals ? approvalsRevoked(entries) : {},
  ]
  await session.commit(writes, { key: keyUse(submission, null) })
}

export async function storeRewind(
  core: Core,
  { threadId, submission, settings }: OfThread & { submission: Submission<RewindOp>; settings: ThreadSettings },
): Promise<void> {
  const session = await sessionOf(core, threadId).refresh()
  const { op } = submission
  const key = keyUse(submission, null)
  const rewound: Write[] = [
    ...settingsLogged(settings),
    ...settingsTrusted(core, session, settings),
    { events: [{ type: "history.rewound", turnId: null }] },
  ]
  await (op.type === "revert"
    ? session.commit(rewound, { key, revertFrom: op.turnId as TurnId })
    : session.commit([reported({ type: "thread_rolled_back", num_turns: op.numTurns }), ...rewound], { key }))
  // The rewind has happened whether or not the log can be read back now; if not, the next turn reads it.
  session.invalidate()
  await session.refresh().catch((error: unknown) => core.config.report(error, threadId))
}

/** Closing a thread ends what was accepted or granted for the session. */
export async function endSession(core: Core, { threadId }: OfThread): Promise<void> {
  const session = await sessionOf(core, threadId).refresh()
  if ([...session.entries.keys()].some(isSessionApproval)) await session.commit([approvalsRevoked(session.entries)])
}
