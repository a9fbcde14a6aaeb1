// Which model serves a thread. A name that is not among the runtime's `models` is passed to the default model. So a
// thread remembers the names that `models` has served, and a deploy that removes one sends nothing to another provider.
import { ORIGINATOR, type SessionMeta } from "../../protocol/rollout.ts"
import { namedModels, type Entries } from "../../tasks/journal.ts"
import type { ServedModel } from "../../tasks/running-turn.ts"
import type { Write } from "../../tasks/writes.ts"
import type { Config } from "../config.ts"
import type { Restored } from "./restored.ts"

type Models = Pick<Config, "model" | "models">

/** Undefined if the runtime has no model, or has lost the one that the setting names. */
export function modelFor({ model, models }: Models, setting: string | null, entries: Entries): ServedModel | undefined {
  const named = setting === null ? undefined : models.get(setting)
  if (named) return { model: named, name: named.name }
  if (setting !== null && namedModels.get(entries)?.[setting] === true) return undefined
  return model && { model, name: setting ?? model.name }
}

/** Notes whether the setting is one of `models`. A name that once was stays so. */
export function modelNoted({ models }: Models, setting: string | null, entries: Entries): Write {
  const known = namedModels.get(entries)
  if (setting === null) return {}
  const isNamed = models.has(setting) || known?.[setting] === true
  return known?.[setting] === isNamed ? {} : namedModels.set({ ...known, [setting]: isNamed })
}

/**
 * For a thread that has no such note, because it was stored by release 0.1.0 or came as a rollout. Its setting named one
 * of `models` if the log shows that another model answered for it, or that it began with another provider.
 */
export function modelInferred(
  { model }: Models,
  setting: string | null,
  entries: Entries,
  header: SessionMeta,
  { ownSettings, servedModel }: Restored,
): Write | undefined {
  const known = namedModels.get(entries)
  if (!model || setting === null || known?.[setting] !== undefined) return undefined
  const { originator, model_provider: provider } = header
  const wasNamed =
    (ownSettings.model === setting && !!servedModel && servedModel !== setting) ||
    (originator === ORIGINATOR && provider !== model.provider && setting !== model.name)
  return wasNamed ? namedModels.set({ ...known, [setting]: true }) : undefined
}
