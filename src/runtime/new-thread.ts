// Starting and forking threads.
import * as z from "zod"
import manifest from "../../package.json" with { type: "json" }
import { accessOf, type Access } from "../history/access.ts"
import { KeyConflict, ThreadEphemeral, ThreadNotMaterialized } from "../protocol/errors.ts"
import { sessionIdOfRoot, type ThreadId, type TurnId } from "../protocol/ids.ts"
import type { Json } from "../protocol/json.ts"
import { parse } from "../protocol/parse.ts"
import { ORIGINATOR, type SessionMeta } from "../protocol/rollout.ts"
import type { ThreadSettings } from "../protocol/settings.ts"
import type { HistoryMode } from "../protocol/thread.ts"
import type { Created, KeyUse } from "../store/contract.ts"
import { parentOf } from "../store/rules/prune.ts"
import { entriesOf, unloggedSettings, type Entries } from "../tasks/journal.ts"
import { grantedAccess, namedModels } from "../tasks/settings-entries.ts"
import { checkToolNames, fingerprintOf } from "./admission.ts"
import type { ForkOptions, StartOptions } from "./api.ts"
import type { Core } from "./core.ts"
import { modelFor, modelNoted } from "./models.ts"
import { accessGranted } from "./restored.ts"
import { AnyObject, bounded, definedOf, Label, Metadata, settingFields } from "./shapes.ts"
import { run } from "./stores.ts"

const common = { ...settingFields, key: Label, metadata: Metadata, threadSource: Label }
const StartFields = z
  .strictObject({
    ...common,
    historyMode: z.enum(["legacy", "paginated"]),
    ephemeral: z.boolean(),
    source: z.union([Label, AnyObject]),
  })
  .partial()
const ForkFields = z.strictObject({ ...common, lastTurnId: Label }).partial()

export type Start = z.output<typeof StartFields>
export type Fork = z.output<typeof ForkFields> & { sourceId: ThreadId }

export const parseStart = (options: StartOptions): Start => definedOf(parse(bounded(StartFields), options, ""))
export const parseFork = (sourceId: ThreadId, options: ForkOptions): Fork => ({
  ...definedOf(parse(bounded(ForkFields), options, "")),
  sourceId,
})

export function newHeader(
  { config }: Core,
  id: ThreadId,
  settings: ThreadSettings,
  historyMode: HistoryMode,
): SessionMeta {
  return {
    id,
    session_id: sessionIdOfRoot(id),
    timestamp: new Date().toISOString(),
    cwd: settings.cwd,
    originator: ORIGINATOR,
    cli_version: manifest.version,
    source: "mcp",
    model_provider: modelFor(config, settings.model, new Map())?.model.provider ?? config.fallbackProvider,
    ...(settings.instructions === null ? {} : { base_instructions: { text: settings.instructions } }),
    history_mode: historyMode,
  }
}

/** The first entries of a thread. `source` has those of the thread that it is forked or spawned from. */
export function firstEntries(
  { config }: Core,
  settings: Partial<ThreadSettings>,
  access: Partial<Access>,
  source: Entries = new Map(),
): Record<string, Json> {
  const known = namedModels.get(source)
  return {
    ...unloggedSettings.set(settings).entries,
    ...grantedAccess.set(access).entries,
    ...(known && namedModels.set(known).entries),
    ...modelNoted(config, settings.model ?? null, source).entries,
  }
}

/** Loads a thread that has just been made, and says that it is there. */
export async function announce({ watch, supervisor, hub }: Core, threadId: ThreadId): Promise<void> {
  watch.add(threadId, "resting")
  await supervisor.submit(threadId, { op: { type: "load" } })
  hub.show(threadId, { type: "thread.started", turnId: null })
}

export async function startThread(core: Core, id: ThreadId, { key, ...given }: Start): Promise<ThreadId> {
  const { metadata = {}, historyMode = "paginated", ephemeral, source, threadSource, ...chosen } = given
  checkToolNames(core.config, chosen)
  const settings = { ...core.config.defaults, ...chosen }
  const header = {
    ...newHeader(core, id, settings, historyMode),
    ...definedOf({ source, thread_source: threadSource }),
  }
  const use = keyUseOf(key, ["start", given], id)
  const store = ephemeral ? await core.stores.addEphemeral(id) : core.stores.main
  const created = await run(
    store.create({ header, metadata, entries: firstEntries(core, settings, accessOf(settings)), key: use }),
  )
  if ("earlier" in created) core.stores.forgetEphemeral(id)
  return settle(core, id, created, use)
}

export async function forkThread(core: Core, id: ThreadId, { key, sourceId, ...given }: Fork): Promise<ThreadId> {
  const { metadata, lastTurnId, threadSource, ...chosen } = given
  checkToolNames(core.config, chosen)
  const store = core.stores.main
  const use = keyUseOf(key, ["fork", sourceId, given], id)
  // The first result stands even if the source has since been deleted.
  const earlier = key === undefined ? undefined : await run(store.key(null, key))
  if (earlier) return settle(core, id, { earlier }, use)

  if (core.stores.isEphemeral(sourceId)) throw new ThreadEphemeral({ threadId: sourceId })
  await core.sessions.get(sourceId)?.flushed()
  const source = await run(store.journal(sourceId))
  if (!source.materialized) throw new ThreadNotMaterialized({ threadId: sourceId })
  const { cwd, base_instructions, dynamic_tools, history_mode = "legacy" } = source.header
  const header: SessionMeta = {
    ...newHeader(core, id, { ...core.config.defaults, instructions: null, cwd, ...chosen }, history_mode),
    forked_from_id: sourceId,
    ...definedOf({
      base_instructions,
      dynamic_tools,
      thread_source: threadSource,
      source: parentOf(source.header) ? undefined : source.header.source,
    }),
  }
  const inherited = entriesOf(source)
  const access = { ...(await accessGranted(store, source)), ...accessOf(chosen) }
  const entries = firstEntries(core, { ...unloggedSettings.get(inherited), ...chosen }, access, inherited)
  const draft = {
    header,
    metadata: parse(Metadata, { ...source.metadata, ...metadata }, "metadata"),
    entries,
    key: use,
  }
  return settle(core, id, await run(store.fork(sourceId, draft, lastTurnId as TurnId | undefined)), use)
}

const keyUseOf = (key: string | undefined, input: unknown, result: ThreadId): KeyUse | undefined =>
  key === undefined ? undefined : { key, fingerprint: fingerprintOf(input), result }

async function settle(core: Core, id: ThreadId, created: Created, use: KeyUse | undefined): Promise<ThreadId> {
  if ("lease" in created) return announce(core, id).then(() => id)
  if (created.earlier.fingerprint !== use?.fingerprint) throw new KeyConflict({ key: created.earlier.key })
  return created.earlier.result as ThreadId
}
