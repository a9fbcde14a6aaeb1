// A thread's id as a person gives it: whole, or its beginning.
import { isIdPrefix, parseThreadId, type ThreadId } from "../protocol/ids.ts"
import { readFromRuntime } from "./runtime.ts"
import { locationOf, type StoreOptions } from "./store.ts"

const MAX_NAMED = 5

export async function threadIdOf(given: string, options: StoreOptions): Promise<ThreadId> {
  if (!isIdPrefix(given)) return parseThreadId(given)
  const ids = await readFromRuntime(options, async (runtime) => {
    const pages = [false, true].map((archived) => runtime.list({ idPrefix: given, archived, limit: MAX_NAMED }))
    return (await Promise.all(pages)).flatMap(({ data }) => data.map(({ id }) => id))
  })
  if (ids.length === 1) return ids[0]!
  if (ids.length === 0) throw new Error(`no thread in ${locationOf(options)} has an id that begins with ${given}`)
  throw new Error(`several ids begin with ${given}, such as:\n  ${ids.slice(0, MAX_NAMED).join("\n  ")}`)
}
