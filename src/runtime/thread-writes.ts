// What a thread stores outside its turns.
import type { KeyUse, SettingsChange } from "../../machines/thread-setup.ts"
import { settingsAppliedEvent, worldStateItem } from "../history/settings-records.ts"
import { turnIdOf, type ThreadId, type TurnId } from "../protocol/ids.ts"
import type { RewindOp, Submission, TurnSubmission } from "../protocol/op.ts"
import type { ThreadSettings } from "../protocol/settings.ts"
import type * as Contract from "../store/contract.ts"
import { queuedTurns, stepSettings, unloggedSettings } from "../tasks/journal.ts"
import { reported, type Write } from "../tasks/writes.ts"
import { modelFor } from "./config.ts"
import { sessionOf, type Core } from "./core.ts"
import { run } from "./stores.ts"

type OfThread = { threadId: ThreadId }

export const keyUse = ({ key }: Submission, turnId: TurnId | null): Contract.KeyUse | undefined =>
  key && { key: key.key, fingerprint: key.fingerprint, result: turnId ?? "" }

export const settingsLogged = (settings: ThreadSettings): Write[] => [
  { items: [worldStateItem(settings)] },
  unloggedSettings.set(null),
]

export const findKey = ({ stores }: Core, { threadId, key }: OfThread & { key: string }): Promise<KeyUse | undefined> =>
  run(stores.of(threadId).key(threadId, key))

export async function storeQueued(
  core: Core,
  { threadId, submission, queue }: OfThread & { submission: TurnSubmission; queue: TurnId[] },
): Promise<void> {
  const change = { key: keyUse(submission, turnIdOf(submission.id)), queuedTurnIds: queue }
  const session = await sessionOf(core, threadId).refresh()
  await session.commit([queuedTurns(submission.id).set(submission)], change)
}

export async function storeSettings(core: Core, { threadId, log, settings, step }: SettingsChange): Promise<void> {
  const session = await sessionOf(core, threadId).refresh()
  const served = modelFor(core.config, settings.model)
  const applied = settingsAppliedEvent(
    settings,
    served?.name ?? "",
    served?.model.provider ?? core.config.fallbackProvider,
  )
  await session.commit([
    ...(log === "materialized"
      ? [{ items: [applied] }, ...settingsLogged(settings)]
      : [unloggedSettings.set(settings)]),
    Object.keys(step).length > 0 ? stepSettings.set({ ...stepSettings.get(session.entries), ...step }) : {},
    { events: [{ type: "settings.updated", turnId: null, settings }] },
  ])
}

export async function storeRewind(
  core: Core,
  { threadId, submission, settings }: OfThread & { submission: Submission<RewindOp>; settings: ThreadSettings },
): Promise<void> {
  const session = await sessionOf(core, threadId).refresh()
  const { op } = submission
  const key = keyUse(submission, null)
  const rewound: Write[] = [...settingsLogged(settings), { events: [{ type: "history.rewound", turnId: null }] }]
  await (op.type === "revert"
    ? session.commit(rewound, { key, revertFrom: op.turnId as TurnId })
    : session.commit([reported({ type: "thread_rolled_back", num_turns: op.numTurns }), ...rewound], { key }))
  // The rewind has happened whether or not the log can be read back now; if not, the next turn reads it.
  session.invalidate()
  await session.refresh().catch((error: unknown) => core.config.report(error, threadId))
}
