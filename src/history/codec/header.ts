// Reads a header as kindly as possible, since a bad one would hide the whole thread.
import * as z from "zod"
import type { SessionMeta } from "../../protocol/rollout.ts"
import { anyObject, count, text } from "./shapes/common.ts"

const id = z.guid().toLowerCase()
const lenient = <Shape extends z.ZodType>(shape: Shape) => shape.optional().catch(undefined)
const time = text.refine((value) => !Number.isNaN(Date.parse(value)))
const wholeObject = anyObject.loose()

const headerShape = z.looseObject({
  id,
  // Without these two, the records would be read by the wrong rules, or some would be missing.
  history_mode: z.enum(["legacy", "paginated"]).nullish(),
  history_base: z.object({ thread_id: id, end_ordinal_exclusive: count, end_byte_offset: count }).nullish(),
  timestamp: lenient(time),
  cwd: text.catch(""),
  originator: text.catch(""),
  cli_version: text.catch(""),
  session_id: lenient(id),
  forked_from_id: lenient(id),
  parent_thread_id: lenient(id),
  source: lenient(z.union([text, wholeObject])),
  thread_source: lenient(text),
  agent_nickname: lenient(text),
  agent_role: lenient(text),
  agent_type: lenient(text),
  agent_path: lenient(text),
  model_provider: lenient(text),
  base_instructions: lenient(z.looseObject({ text })),
  dynamic_tools: lenient(z.array(wholeObject)),
  subagent_history_start_ordinal: lenient(count),
  git: lenient(z.object({ commit_hash: lenient(text), branch: lenient(text), repository_url: lenient(text) })),
})

const lineShape = z.object({ type: z.literal("session_meta"), timestamp: lenient(time), payload: z.unknown() })

/** The header that a parsed first line holds, without optional fields of odd types, or why it is none. */
export function readHeader(record: unknown): { header: SessionMeta } | { problem: string } {
  const line = lineShape.safeParse(record).data
  if (!line) return { problem: "its type is not session_meta" }
  const { data, error } = headerShape.safeParse(line.payload)
  if (!data) return { problem: `its ${error.issues[0]!.path.join(".") || "payload"} is missing or not understood` }
  const timestamp = data.timestamp ?? line.timestamp
  if (timestamp === undefined) return { problem: "its timestamp is missing or not understood" }
  const header = { ...data, timestamp, git: data.git && withoutAbsent(data.git) }
  return { header: withoutAbsent(header) as unknown as SessionMeta }
}

const withoutAbsent = (fields: object): object =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null))
