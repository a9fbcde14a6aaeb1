// From the items of a log to a conversation that a provider accepts.
import type { TurnId } from "../../protocol/ids.ts"
import type { ContentItem, Message, ResponseItem, ToolOutput } from "../../protocol/response-item.ts"

const ID_PREFIXES: Partial<Record<string, string>> = {
  message: "msg",
  agent_message: "amsg",
  reasoning: "rs",
  local_shell_call: "lsh",
  function_call: "fc",
  function_call_output: "fco",
  custom_tool_call: "ctc",
  custom_tool_call_output: "ctco",
  tool_search_call: "tsc",
  tool_search_output: "tso",
  web_search_call: "ws",
  image_generation_call: "ig",
  compaction: "cmp",
}

/** Gives an item its turn, and an id if it has none and is of a known type. */
export function stamp<Item extends ResponseItem>(item: Item, turnId: TurnId, newId: () => string): Item {
  const prefix = ID_PREFIXES[item.type]
  const id = item.id || !prefix ? {} : { id: `${prefix}_${newId()}` }
  const metadata = { turn_id: turnId, ...item.internal_chat_message_metadata_passthrough }
  return { ...item, ...id, internal_chat_message_metadata_passthrough: metadata }
}

export const turnOf = (item: ResponseItem): string | undefined =>
  item.internal_chat_message_metadata_passthrough?.turn_id

export function message(role: "user" | "developer" | "assistant", content: string | ContentItem[]): Message {
  const type = role === "assistant" ? "output_text" : "input_text"
  return { type: "message", role, content: typeof content === "string" ? [{ type, text: content }] : content }
}

export const textOf = ({ content }: Message): string =>
  content.map((part) => ("text" in part ? part.text : "")).join("")

const CALLS = new Set(["function_call", "custom_tool_call", "tool_search_call", "local_shell_call"])
const OUTPUTS = new Set(["function_call_output", "custom_tool_call_output", "tool_search_output"])

const callIdOf = (item: ResponseItem, types: Set<string>): string | undefined =>
  (types.has(item.type) && "call_id" in item && item.call_id) || undefined

const isFromModel = (item: ResponseItem | undefined): boolean =>
  item !== undefined &&
  (item.type === "message" ? item.role === "assistant" : item.type !== "agent_message" && !OUTPUTS.has(item.type))

/** The output that answers a call of this type. */
export function outputItem(callType: string, call_id: string, output: ToolOutput): ResponseItem {
  if (callType === "custom_tool_call") return { type: "custom_tool_call_output", call_id, output }
  if (callType !== "tool_search_call") return { type: "function_call_output", call_id, output }
  return { type: "tool_search_output", call_id, status: "completed", execution: "client", tools: [] }
}

/**
 * Outputs are logged as their calls finish, and a log from elsewhere may lack some. Here every call gets exactly one
 * output, in call order, after its response. Reasoning that led to nothing is left out, since providers refuse it.
 */
export function promptItems(logged: readonly ResponseItem[]): ResponseItem[] {
  const outputs = pairOutputs(logged)
  const items: ResponseItem[] = []
  let owed: ResponseItem[] = []
  const endResponse = (): void => {
    while (items.at(-1)?.type === "reasoning") items.pop()
    items.push(...owed)
    owed = []
  }
  for (const item of logged) {
    if (!isFromModel(item)) endResponse()
    if (callIdOf(item, OUTPUTS)) continue
    items.push(item)
    const callId = callIdOf(item, CALLS)
    if (callId) owed.push(outputs.get(item) ?? outputItem(item.type, callId, "This call left no output."))
  }
  endResponse()
  return items
}

/** An output belongs to the latest call with its id, since providers use ids again. */
function pairOutputs(logged: readonly ResponseItem[]): Map<ResponseItem, ResponseItem> {
  const unanswered = new Map<string | undefined, ResponseItem>()
  const outputs = new Map<ResponseItem, ResponseItem>()
  for (const item of logged) {
    const callId = callIdOf(item, CALLS)
    if (callId) unanswered.set(callId, item)
    const answeredId = callIdOf(item, OUTPUTS)
    const call = unanswered.get(answeredId)
    if (call) outputs.set(call, item)
    unanswered.delete(answeredId)
  }
  return outputs
}
