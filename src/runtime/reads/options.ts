// What the reading calls accept.
import * as z from "zod"
import { parseThreadId } from "../../protocol/ids.ts"
import { parse } from "../../protocol/parse.ts"
import type { ListQuery } from "../../store/contract.ts"
import type { ListOptions } from "../api.ts"
import { Direction, Label, Metadata, pageFields } from "../shapes.ts"

const recovering = { recoverToolCalls: z.boolean().optional() }
export const History = z.strictObject({ ...recovering, format: z.enum(["object", "json"]).optional() })
export const Read = z.strictObject({ ...recovering, includeTurns: z.boolean().optional() })
const paged = { ...pageFields, sortDirection: Direction }
export const Turns = z.strictObject({ ...paged, itemsView: z.enum(["notLoaded", "summary", "full"]).nullish() })
export const Items = z.strictObject({ ...paged, turnId: z.string().nullish() })
const Names = z.array(z.string()).max(1000).optional()
const Needle = z.string().max(4096)
const List = z.strictObject({
  ...paged,
  sortKey: z.enum(["createdAt", "updatedAt", "recencyAt"]).default("createdAt"),
  archived: z.boolean().default(false),
  metadata: Metadata.optional(),
  cwds: Names,
  modelProviders: Names,
  sourceKinds: Names,
  parentThreadId: Label.optional(),
  subAgents: z.boolean().optional(),
  title: Needle.optional(),
  idPrefix: z
    .string()
    .toLowerCase()
    .regex(/^[\da-f-]{1,36}$/, "expected the beginning of an id")
    .optional(),
})

export const SearchText = Needle.trim().min(1, "must not be empty")

export function listQuery(options: ListOptions): ListQuery {
  const { sortDirection, parentThreadId, ...query } = parse(List, options, "")
  const parent = parentThreadId === undefined ? undefined : parseThreadId(parentThreadId)
  return { ...query, direction: sortDirection ?? "desc", parentThreadId: parent }
}
