// What a listing can select threads by.
import type { SessionSource } from "../../protocol/thread.ts"
import type { ListQuery, StoredThread } from "../contract.ts"
import { encode } from "./stored-text.ts"

const SORT_KEYS: readonly string[] = ["createdAt", "updatedAt", "recencyAt"]

export function sortKeyOf({ sortKey }: ListQuery): ListQuery["sortKey"] {
  if (SORT_KEYS.includes(sortKey)) return sortKey
  throw new Error(`${encode(sortKey)} is no sort key`)
}

/** What a page cursor of threads is bound to. */
export const listingName = (query: ListQuery): string => `threads ${query.sortKey}`

// A facet is a set of threads that a store keeps in order, so that a page of it costs the same among any number.
const facet = (archived: boolean, ...parts: string[]): string => encode([Number(archived), ...parts])

export function facetsOf({ archived, metadata, cwd, parentThreadId }: StoredThread): string[] {
  const chosen = { archived, metadata, cwds: [cwd], parentThreadId: parentThreadId ?? undefined }
  return [facet(archived), ...narrowFacets(chosen)]
}

/** Each thread that the query selects is in all of these. */
export function facetsFor(query: ListQuery): string[] {
  const facets = narrowFacets(query)
  return facets.length > 0 ? facets : [facet(query.archived)]
}

function narrowFacets(query: Pick<ListQuery, "archived" | "metadata" | "cwds" | "parentThreadId">): string[] {
  const { archived, metadata = {}, cwds, parentThreadId } = query
  return [
    ...Object.entries(metadata).map(([name, value]) => facet(archived, "metadata", name, value)),
    ...(cwds?.length === 1 ? [facet(archived, "cwd", ...cwds)] : []),
    ...(parentThreadId ? [facet(archived, "parent", parentThreadId)] : []),
  ]
}

/** The `ThreadSourceKind` names that select a thread from this source. */
export function sourceKindsOf(source: SessionSource): string[] {
  if (typeof source === "string") return [source]
  const agent = source.subAgent
  if (agent === undefined) return []
  if (agent === "review") return ["subAgent", "subAgentReview"]
  if (agent === "compact") return ["subAgent", "subAgentCompact"]
  if (typeof agent !== "object" || agent === null) return ["subAgent"]
  return ["subAgent", "thread_spawn" in agent ? "subAgentThreadSpawn" : "subAgentOther"]
}
