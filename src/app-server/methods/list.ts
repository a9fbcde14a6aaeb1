import { resolve } from "node:path"
import * as z from "zod"
import { InvalidCursor } from "../../protocol/errors.ts"
import { isUuid } from "../../protocol/ids.ts"
import type { ListOptions } from "../../runtime/api.ts"
import { refusal } from "../errors.ts"
import { method } from "../method.ts"
import { pageParams, threadIdParam, toWireThread } from "./shapes.ts"

const SORT_KEYS = {
  created_at: "createdAt",
  updated_at: "updatedAt",
  recency_at: "recencyAt",
  section_position: "recencyAt",
} as const
const INTERACTIVE_SOURCES = ["cli", "vscode"]
const SOURCE_KINDS = [
  ...INTERACTIVE_SOURCES,
  "exec",
  "appServer",
  "subAgent",
  "subAgentReview",
  "subAgentCompact",
  "subAgentThreadSpawn",
  "subAgentOther",
  "unknown",
]

const listParams = pageParams.extend({
  sortKey: z.enum(["created_at", "updated_at", "recency_at", "section_position"]).nullish(),
  sourceKinds: z.array(z.enum(SOURCE_KINDS)).nullish(),
  archived: z.boolean().nullish(),
})

/** A filter that we cannot apply is refused, since ignoring it would give the wrong threads. */
const unsupported = z.null("this filter is not supported").optional()

export const listThreads = method(
  listParams.extend({
    modelProviders: z.array(z.string()).nullish(),
    cwd: z.union([z.string(), z.array(z.string())]).nullish(),
    searchTerm: z.string().nullish(),
    parentThreadId: threadIdParam.nullish(),
    ancestorThreadId: unsupported,
    includedThreadIds: unsupported,
    excludedThreadIds: unsupported,
    originators: unsupported,
    sectionId: z.string().nullish(),
    projectId: z.string().nullish(),
  }),
  async (params, call) => {
    const { runtime, model } = call
    // No thread is in a section or a project.
    if ((params.sectionId ?? params.projectId) != null) return { data: [], nextCursor: null, backwardsCursor: null }
    // The children of a thread are listed whatever their source and provider.
    const children = params.parentThreadId != null
    const providers = params.modelProviders ?? (children ? [] : [model.provider])
    const page = await runtime.list({
      ...listOptions(params, children ? undefined : INTERACTIVE_SOURCES),
      // A thread that names no provider counts as one of the configured provider's.
      modelProviders: nonEmpty(providers.includes(model.provider) ? [...providers, ""] : providers),
      cwds: params.cwd == null ? undefined : [params.cwd].flat().map((cwd) => resolve(cwd)),
      title: params.searchTerm || undefined,
      parentThreadId: params.parentThreadId ?? undefined,
    })
    return { ...page, data: page.data.map((thread) => toWireThread(thread, call)) }
  },
)

export const searchThreads = method(listParams.extend({ searchTerm: z.string().trim() }), async (params, call) => {
  if (params.searchTerm === "") throw refusal("thread/search requires a non-empty searchTerm")
  const page = await call.runtime.search(params.searchTerm, listOptions(params, INTERACTIVE_SOURCES))
  return { ...page, data: page.data.map(({ thread, snippet }) => ({ thread: toWireThread(thread, call), snippet })) }
})

export const listLoadedThreads = method(pageParams, async ({ cursor, limit }, { subscriptions }) => {
  if (cursor != null && !isUuid(cursor)) throw new InvalidCursor({ cursor })
  const rest = [...(await subscriptions.loaded())].filter((id) => id > (cursor ?? "")).sort()
  const data = rest.slice(0, Math.max(limit ?? rest.length, 1))
  return { data, nextCursor: data.length < rest.length ? data.at(-1) : null }
})

function listOptions(params: z.infer<typeof listParams>, defaultSources: string[] | undefined): ListOptions {
  return {
    cursor: params.cursor,
    limit: params.limit,
    sortDirection: params.sortDirection,
    sortKey: SORT_KEYS[params.sortKey ?? "created_at"],
    archived: params.archived ?? false,
    sourceKinds: nonEmpty(params.sourceKinds) ?? defaultSources,
  }
}

const nonEmpty = (list: string[] | null | undefined): string[] | undefined => (list?.length ? list : undefined)
