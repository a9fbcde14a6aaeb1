// Params and results that several methods share.
import * as z from "zod"
import type { Thread } from "../../protocol/thread.ts"

/** Codex also takes a UUID without hyphens, in braces or as a URN. Whether it is one at all, the runtime says. */
export const threadIdParam = z
  .string()
  .transform((id) =>
    id.replace(/^urn:uuid:(.{36})$|^\{(.{36})\}$/, "$1$2").replace(/^(\w{8})(\w{4})(\w{4})(\w{4})(\w{12})$/, "$1-$2-$3-$4-$5"),
  )

export const pageParams = z.object({
  cursor: z.string().nullish(),
  limit: z.uint32().nullish(),
  sortDirection: z.enum(["asc", "desc"]).nullish(),
})

/** Adds the fields of Codex features that we do not have. */
export const toWireThread = <T extends Partial<Thread>>(thread: T): T => ({
  ...thread,
  extra: null,
  section: null,
  sectionEnteredAt: null,
  projectId: null,
})
