// The only way to look inside a record that was read. It is known, unknown (say, from a later release), or damaged.
import * as z from "zod"
import type { RolloutItem, RolloutRecord } from "../../protocol/rollout.ts"
import { eventShape } from "./shapes/events.ts"
import { payloadShape } from "./shapes/records.ts"
import { responseItemShape } from "./shapes/response-items.ts"
import { turnItemShape } from "./shapes/turn-items.ts"
import { withoutUnknownParts } from "./unknown-parts.ts"

/** An unknown record has neither field. */
type Decoded = { item: RolloutItem; problem?: undefined } | { item?: undefined; problem?: string }

type Tagged = { type: string; kind?: unknown; item: Tagged }
type Read = { value?: Tagged; problem?: string }

const EVENT_ALIASES = new Map([
  ["turn_started", "task_started"],
  ["turn_complete", "task_complete"],
])

/** `shapesOf` compiles a shape once that pays. Zod would make code for each of its objects at the first use. */
const WITHOUT_JIT = { jitless: true }

export function decodeRecord(record: RolloutRecord): Decoded {
  const { type, timestamp } = record
  if (typeof type !== "string") return { problem: "it has no type" }
  if (typeof timestamp !== "string") return { problem: "it has no timestamp" }
  let read = readAs(type, payloadShape(type), record.payload as Tagged)
  if (read.value && type === "response_item")
    read = readAs(read.value.type, responseItemShape(read.value.type), read.value)
  if (read.value && type === "event_msg") read = readEvent(read.value)
  return read.value ? { item: { type, payload: read.value } as RolloutItem } : read
}

function readEvent(event: Tagged): Read {
  const type = EVENT_ALIASES.get(event.type) ?? event.type
  const read = readAs(type, eventShape(type), type === event.type ? event : { ...event, type })
  if (!read.value || type !== "item_completed") return read
  const item = readTurnItem(event.item)
  if (!item.value) return item
  return item.value === event.item ? read : { value: { ...event, item: item.value } }
}

function readTurnItem(item: Tagged): Read {
  const name = item.type === "Extension" && typeof item.kind === "string" ? `Extension ${item.kind}` : item.type
  return item.type.includes(" ") ? {} : readAs(`${name} item`, turnItemShape(name), item)
}

/** Gives the value itself, unless it has unknown parts. */
function readAs(name: string, shape: z.ZodType | undefined, value: Tagged): Read {
  if (!shape) return {}
  if (z.validate(shape, value, WITHOUT_JIT)) return { value }
  const { issues } = shape.safeParse(value).error!
  const known = withoutUnknownParts(value, issues)
  if (z.validate(shape, known, WITHOUT_JIT)) return { value: known }
  const issue = issues[0]!
  const field = issue.path.join(".").slice(0, 100) || "payload"
  return { problem: `its ${name} has a bad ${field} (${issue.message.replace("Invalid input: ", "").slice(0, 200)})` }
}
