// A client's changes to a thread's `gitInfo`. They are kept in the thread's metadata, and overrule the log's header.
import type { GitInfo, Metadata, Thread } from "../protocol/thread.ts"

const FIELDS = ["sha", "branch", "originUrl"] as const
/** The value of a field that was cleared. Without a key, the header's value would count again. */
const CLEARED = ""

const keyOf = (field: keyof GitInfo): string => `gitInfo.${field}`

export function gitInfoOf({ gitInfo, metadata }: Thread): GitInfo | null {
  const info = { sha: null, branch: null, originUrl: null, ...gitInfo }
  for (const field of FIELDS) {
    const value = metadata[keyOf(field)]
    if (value !== undefined) info[field] = value === CLEARED ? null : value
  }
  return FIELDS.some((field) => info[field] !== null) ? info : null
}

export function gitInfoAsMetadata(changes: Partial<GitInfo>): Metadata {
  const safe = { ...changes, originUrl: changes.originUrl && withoutCredentials(changes.originUrl) }
  return Object.fromEntries(
    FIELDS.filter((field) => safe[field] !== undefined).map((field) => [keyOf(field), safe[field] ?? CLEARED]),
  )
}

/** Over HTTP the user's name may itself be a token. Over SSH it is part of the address. */
function withoutCredentials(remote: string): string {
  const url = URL.canParse(remote) ? new URL(remote) : undefined
  if (!url?.username && !url?.password) return remote
  url.password = ""
  if (url.protocol !== "ssh:") url.username = ""
  return url.href
}
