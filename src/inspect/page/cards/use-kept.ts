import { useState } from "react"

export interface Kept<Entry> {
  id: string
  /** As it was when it came. */
  entry: Entry
  /** Undefined once the server no longer lists it. */
  now: Entry | undefined
}

/**
 * A list in which nothing moves or changes: new entries join at the end, and one that is gone stays until it is cleared.
 * Once all are gone, `mayDrop` is asked whether they should go by themselves.
 */
export function useKept<Entry>(
  listed: readonly Entry[],
  idOf: (entry: Entry) => string,
  mayDrop?: (haveSuccessors: boolean) => boolean,
): [kept: Kept<Entry>[], clear: (() => void) | undefined] {
  const [seen, setSeen] = useState<ReadonlyMap<string, Entry>>(new Map())
  const present = new Map(listed.map((entry) => [idOf(entry), entry]))
  const added = [...present].filter(([id]) => !seen.has(id))
  const staying = [...seen].filter(([id]) => present.has(id))
  if (seen.size > 0 && staying.length === 0 && mayDrop?.(added.length > 0)) setSeen(new Map(added))
  else if (added.length > 0) setSeen(new Map([...seen, ...added]))

  const kept = [...seen].map(([id, entry]) => ({ id, entry, now: present.get(id) }))
  return [kept, staying.length < seen.size ? () => setSeen(new Map(staying)) : undefined]
}
