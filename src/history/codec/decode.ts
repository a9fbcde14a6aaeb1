// The only way to look inside a record that was read. It is known, unknown (say, from a later release), or damaged.
import * as z from "zod"
import type { RolloutItem, RolloutRecord } from "../../protocol/rollout.ts"
import { eventShape } from "./shapes/events.ts"
import { payloadShape } from "./shapes/records.ts"
import { responseItemShape } from "./shapes/response-items.ts"
import { turnItemShape } from "./shapes/turn-items.ts"

/** An unknown record has neither field. */
type Decoded = { item: RolloutItem; problem?: undefined } | { item?: undefined; problem?: string }

type Tagged = { type: string; kind?: unknown; item: Tagged }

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
  let payload = record.payload as Tagged
  let rejection = reject(type, payloadShape(type), payload)
  if (type === "response_item") rejection ??= reject(payload.type, responseItemShape(payload.type), payload)
  if (type === "event_msg" && !rejection) {
    const alias = EVENT_ALIASES.get(payload.type)
    if (alias) payload = { ...payload, type: alias }
    rejection = reject(payload.type, eventShape(payload.type), payload)
    if (payload.type === "item_completed") rejection ??= rejectTurnItem(payload.item)
  }
  return rejection ?? { item: { type, payload } as RolloutItem }
}

function rejectTurnItem(item: Tagged): Decoded | undefined {
  const name = item.type === "Extension" && typeof item.kind === "string" ? `Extension ${item.kind}` : item.type
  return item.type.includes(" ") ? {} : reject(`${name} item`, turnItemShape(name), item)
}

function reject(name: string, shape: z.ZodType | undefined, value: unknown): Decoded | undefined {
  if (!shape) return {}
  if (z.validate(shape, value, WITHOUT_JIT)) return undefined
  const issue = shape.safeParse(value).error!.issues[0]!
  const field = issue.path.join(".").slice(0, 100) || "payload"
  return { problem: `its ${name} has a bad ${field} (${issue.message.replace("Invalid input: ", "").slice(0, 200)})` }
}
