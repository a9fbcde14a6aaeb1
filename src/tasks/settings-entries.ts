// The journal's entries that say how far a thread's settings can be trusted.
import type { Access } from "../history/access.ts"
import type { Json } from "../protocol/json.ts"
import type { Entries } from "./journal.ts"
import type { Write } from "./writes.ts"

const entry = <Value>(name: string) => ({
  get: (entries: Entries): Value | undefined => entries.get(name) as Value | undefined,
  set: (value: Value | null): Write => ({ entries: { [name]: value as Json } }),
})

/** What the host has given the thread. For the rest, the runtime's defaults are the most that it gets. */
export const grantedAccess = entry<Partial<Access>>("access")
/** For each `model` setting that the thread has had, whether it named one of the runtime's `models`. */
export const namedModels = entry<Record<string, boolean>>("namedModels")
