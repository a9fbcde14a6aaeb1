// The arguments of a call, and the item that shows a call of a host's or a client's tool.
import { messageOf } from "../protocol/errors.ts"
import type { Json } from "../protocol/json.ts"
import type { DynamicToolContent } from "../protocol/thread-item.ts"
import type { DynamicToolCallItem } from "../protocol/turn-item.ts"
import type { ToolCall } from "./handler.ts"
import type { Shape } from "./schema.ts"

const MAX_NESTING = 64

function nestsTooDeep(value: unknown, levels: number): boolean {
  if (typeof value !== "object" || value === null) return false
  return levels === 0 || Object.values(value).some((inner) => nestsTooDeep(inner, levels - 1))
}

export function argumentsOf({ payload }: ToolCall): Json {
  if (payload.type !== "function") return payload.type === "custom" ? payload.input : payload.arguments
  try {
    const value = JSON.parse(payload.arguments.trim() || "{}") as Json
    if (nestsTooDeep(value, MAX_NESTING)) throw new Error(`they nest deeper than ${MAX_NESTING} levels`)
    return value
  } catch (cause) {
    throw new Error(`the arguments are not usable JSON: ${messageOf(cause)}`, { cause })
  }
}

export async function checked<Value>(shape: Shape<Value>, input: Json): Promise<Value> {
  const result = await shape.check(input)
  if ("problem" in result) throw new Error(`the arguments do not fit the tool's schema: ${result.problem}`)
  return result.value
}

export const callItem = ({ callId, name, namespace }: ToolCall, input: Json): DynamicToolCallItem => ({
  type: "DynamicToolCall",
  id: callId,
  namespace,
  tool: name,
  arguments: input,
  status: "in_progress",
})

export const endedCallItem = (
  item: DynamicToolCallItem,
  success: boolean,
  content: DynamicToolContent[],
): DynamicToolCallItem => ({ ...item, status: success ? "completed" : "failed", success, content_items: content })
