// From the items of a log to a conversation that a provider accepts.
import type { TurnId } from "../../protocol/ids.ts"
import type { ContentItem, Message, ResponseItem, ToolOutput, ToolOutputItem } from "../../protocol/response-item.ts"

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

type Part = ContentItem | ToolOutputItem
type Medium = Extract<Part, { type: "input_image" | "input_audio" }>

/** The parts of a message, or of an output that is more than text. */
export function partsOf(item: ResponseItem): readonly Part[] {
  if (item.type === "message" || item.type === "agent_message") return item.content
  return "output" in item && Array.isArray(item.output) ? item.output : []
}

export const isMedium = (part: Part): part is Medium => part.type === "input_image" || part.type === "input_audio"
export const urlOf = (part: Medium): string | undefined =>
  part.type === "input_image" ? part.image_url : part.audio_url

/** Tells the model that it is not shown something. */
export const leftOut = (what: string): { type: "input_text"; text: string } => ({
  type: "input_text",
  text: `[${what} was left out here, since the model's provider does not accept it.]`,
})

const CALLS = new Set(["function_call", "custom_tool_call", "tool_search_call", "local_shell_call"])
const OUTPUTS = new Set(["function_call_output", "custom_tool_call_output", "tool_search_output"])

export const isCall = ({ type }: ResponseItem): boolean => CALLS.has(type)
export const isOutput = ({ type }: ResponseItem): boolean => OUTPUTS.has(type)

/** The id that joins a call and its output. */
export const callIdOf = (item: ResponseItem): string | undefined =>
  ((isCall(item) || isOutput(item)) && "call_id" in item && item.call_id) || undefined

export const isFromModel = (item: ResponseItem | undefined): boolean =>
  item !== undefined &&
  (item.type === "message" ? item.role === "assistant" : item.type !== "agent_message" && !isOutput(item))

export const SUMMARY_PREFACE = "The earlier part of this conversation was replaced by this summary. Carry on from it."

export const isSummary = (item: ResponseItem): boolean =>
  item.type === "message" && item.role === "user" && textOf(item).startsWith(SUMMARY_PREFACE)

/** A summary that only the provider's account that made it can read. */
export const isSealedCompaction = (item: ResponseItem): boolean =>
  item.type.includes("compaction") && "encrypted_content" in item && !!item.encrypted_content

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
    const callId = callIdOf(item)
    if (callId && isOutput(item)) continue
    items.push(item)
    if (callId) owed.push(outputs.get(item) ?? outputItem(item.type, callId, "This call left no output."))
  }
  endResponse()
  return items
}

/** An output belongs to the latest call with its id, since providers use ids again. */
function pairOutputs(logged: readonly ResponseItem[]): Map<ResponseItem, ResponseItem> {
  const unanswered = new Map<string, ResponseItem>()
  const outputs = new Map<ResponseItem, ResponseItem>()
  for (const item of logged) {
    const callId = callIdOf(item)
    if (!callId) continue
    const call = unanswered.get(callId)
    if (isCall(item)) unanswered.set(callId, item)
    else if (call) {
      outputs.set(call, item)
      unanswered.delete(callId)
    }
  }
  return outputs
}
