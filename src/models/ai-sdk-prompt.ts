// A fitted context as an AI SDK prompt. Versions 3 and 4 of its specification differ here only in how files travel.
import { isFromModel, isMedium, urlOf } from "../history/context/prompt.ts"
import type { JsonObject } from "../protocol/json.ts"
import type { ContentItem, FunctionCallOutput, ResponseItem, ToolOutputItem } from "../protocol/response-item.ts"
import type { Fitted } from "./fit/fit.ts"
import { dataOf } from "./fit/parts.ts"

export type Version = "v3" | "v4"

/** What a provider of AI SDK 6 or 7 returns, such as `anthropic("claude-sonnet-4-5")`. */
export interface AiSdkLanguageModel {
  readonly specificationVersion: Version
  readonly provider: string
  readonly modelId: string
  doStream(options: never): PromiseLike<unknown>
}

type Part = { type: string } & Record<string, unknown>
type Role = "user" | "assistant" | "tool"

/** Most providers take system text only at the start. Later, it goes as the user's. */
const systemCount = (fitted: readonly Fitted[]): number =>
  fitted.findIndex(({ item }) => item.type !== "message" || item.role === "user" || item.role === "assistant")

export function promptOf(instructions: string | null, fitted: readonly Fitted[], version: Version): object[] {
  const system = instructions?.trim() ? [instructions.toWellFormed()] : []
  const messages: { role: Role; content: Part[] }[] = []
  const toolNames = new Map<unknown, string>()
  const firstMessage = systemCount(fitted)

  function add(role: Role, parts: Part[]): void {
    if (messages.at(-1)?.role === role) messages.at(-1)!.content.push(...parts)
    else messages.push({ role, content: parts })
  }

  for (const [at, { item }] of fitted.entries()) {
    // What a provider attached to an item, such as a signature, goes back to it.
    const providerOptions = (item as ResponseItem & { provider_metadata?: JsonObject }).provider_metadata
    if (item.type === "message") {
      const parts = item.content.map((part) => ({ ...partOf(part, version), providerOptions }))
      if (at >= firstMessage) add(item.role === "assistant" ? "assistant" : "user", parts)
      else system.push(...item.content.flatMap((part) => ("text" in part ? part.text : [])))
    } else if (item.type === "reasoning") {
      add("assistant", [{ type: "reasoning", text: item.summary.map(({ text }) => text).join(""), providerOptions }])
    } else if (item.type === "function_call") {
      const { call_id: toolCallId, name: toolName } = item
      toolNames.set(toolCallId, toolName)
      add("assistant", [
        { type: "tool-call", toolCallId, toolName, input: JSON.parse(item.arguments), providerOptions },
      ])
    } else if (item.type === "function_call_output" && toolNames.has(item.call_id)) {
      const { call_id: toolCallId } = item
      const output = outputOf(item, version)
      add("tool", [{ type: "tool-result", toolCallId, toolName: toolNames.get(toolCallId), output }])
    }
  }
  return [...(system.length > 0 ? [{ role: "system", content: system.join("\n\n") }] : []), ...messages]
}

/** The items of each message as Anthropic, Bedrock and Gemini count them: the user's and the model's by turns. */
export function messagesByTurns(fitted: readonly Fitted[]): Fitted[][] {
  const messages: Fitted[][] = []
  for (const each of fitted.slice(systemCount(fitted))) {
    const last = messages.at(-1)
    if (last && isFromModel(last[0]!.item) === isFromModel(each.item)) last.push(each)
    else messages.push([each])
  }
  return messages
}

function partOf(part: ContentItem | ToolOutputItem, version: Version): Part {
  if (!isMedium(part)) return { type: "text", text: (part as { text: string }).text }
  const url = urlOf(part)!
  const inline = dataOf(url)
  const mediaType = inline?.mediaType || (part.type === "input_image" ? "image/*" : "audio/*")
  const data = inline?.data ?? new URL(url)
  if (version === "v3") return { type: "file", mediaType, data }
  return { type: "file", mediaType, data: inline ? { type: "data", data } : { type: "url", url: data } }
}

function outputOf(item: FunctionCallOutput, version: Version): Part {
  const { output, internal_chat_message_metadata_passthrough: own } = item
  const parts =
    typeof output === "string" ? [{ type: "text", text: output }] : output.map((part) => partOf(part, version))
  // The SDK's errors hold only text. A picture is worth more to the model than the mark.
  if (own?.failed && parts.every(({ type }) => type === "text")) {
    return { type: "error-text", value: parts.map(({ text }) => text).join("\n") }
  }
  if (typeof output === "string") return { type: "text", value: output }
  return { type: "content", value: version === "v3" ? parts.map(asResultOfVersion3) : parts }
}

function asResultOfVersion3(part: Part): Part {
  if (part.type !== "file") return part
  const kind = String(part.mediaType).startsWith("image/") ? "image" : "file"
  return part.data instanceof URL ? { type: `${kind}-url`, url: part.data.href } : { ...part, type: `${kind}-data` }
}
