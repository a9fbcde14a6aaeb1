// The conversation as an AI SDK prompt. Versions 3 and 4 of its specification differ here only in how files travel.
import type { JsonObject } from "../protocol/json.ts"
import type { ContentItem, ResponseItem, ToolOutput, ToolOutputItem } from "../protocol/response-item.ts"
import { withoutAgentMessage } from "./agent-message.ts"
import { argumentsOf, flatName, TOOL_SEARCH } from "./ai-sdk-tools.ts"
import type { ModelRequest } from "./model.ts"

export type Version = "v3" | "v4"

type Part = { type: string } & Record<string, unknown>
type Role = "user" | "assistant" | "tool"

export function promptOf({ instructions, input }: ModelRequest, version: Version): object[] {
  const system = instructions ? [instructions] : []
  const messages: { role: Role; content: Part[] }[] = []
  const toolNames = new Map<unknown, string>()

  function add(role: Role, parts: Part[]): void {
    if (messages.at(-1)?.role === role) messages.at(-1)!.content.push(...parts)
    else if (parts.length > 0) messages.push({ role, content: parts })
  }
  function addOutput(toolCallId: unknown, output: ToolOutput): void {
    const toolName = toolNames.get(toolCallId)
    if (toolName) add("tool", [{ type: "tool-result", toolCallId, toolName, output: outputOf(output, version) }])
  }

  for (const item of input.map(withoutAgentMessage)) {
    // What a provider attached to an item, such as a signature, goes back to it.
    const providerOptions = (item as ResponseItem & { provider_metadata?: JsonObject }).provider_metadata
    const addCall = (toolCallId: unknown, toolName: string, input: unknown): void => {
      toolNames.set(toolCallId, toolName)
      add("assistant", [{ type: "tool-call", toolCallId, toolName, input, providerOptions }])
    }
    switch (item.type) {
      case "message": {
        const parts = item.content.flatMap((part) => partOf(part, version))
        // Most providers take system text only at the start.
        if (item.role === "assistant")
          add(
            "assistant",
            parts.map((part) => ({ ...part, providerOptions })),
          )
        else if (item.role === "user" || messages.length > 0) add("user", parts)
        else system.push(...parts.flatMap(({ text }) => (typeof text === "string" ? [text] : [])))
        break
      }
      case "reasoning": {
        const text = item.summary.map((part) => part.text).join("")
        if (providerOptions) add("assistant", [{ type: "reasoning", text, providerOptions }])
        break
      }
      case "function_call":
        addCall(item.call_id, flatName(item.name, item.namespace), argumentsOf(item.arguments))
        break
      case "custom_tool_call":
        addCall(item.call_id, flatName(item.name, item.namespace), { input: item.input })
        break
      case "tool_search_call":
        if (item.execution === "client") addCall(item.call_id, TOOL_SEARCH, item.arguments)
        break
      case "function_call_output":
      case "custom_tool_call_output":
        addOutput(item.call_id, item.output)
        break
      case "tool_search_output":
        addOutput(item.call_id, item.tools.length > 0 ? "The tools that were found are now on offer." : "None found.")
        break
      default: // The rest means something only to the Responses API.
    }
  }
  return [
    ...(system.length > 0 ? [{ role: "system", content: system.join("\n\n") }] : []),
    // Providers refuse reasoning that no message or call follows, as after an interrupt.
    ...messages.filter(({ content }) => content.some(({ type }) => type !== "reasoning")),
  ]
}

function partOf(part: ContentItem | ToolOutputItem, version: Version): Part[] {
  if ("text" in part) return part.text === "" ? [] : [{ type: "text", text: part.text }]
  if (part.type !== "input_image" && part.type !== "input_audio") return []
  const [url, anyType] = part.type === "input_image" ? [part.image_url, "image/*"] : [part.audio_url, "audio/*"]
  if (url === undefined) return []
  const [prefix, mediaType = anyType] = /^data:([^;,]+)[^,]*;base64,/.exec(url) ?? []
  const data = prefix ? url.slice(prefix.length) : new URL(url)
  if (version === "v3") return [{ type: "file", mediaType, data }]
  return [{ type: "file", mediaType, data: prefix ? { type: "data", data } : { type: "url", url: data } }]
}

function outputOf(output: ToolOutput, version: Version): Part {
  if (typeof output === "string") return { type: "text", value: output }
  const parts = output.flatMap((part) => partOf(part, version))
  return { type: "content", value: version === "v3" ? parts.map(asResultOfVersion3) : parts }
}

function asResultOfVersion3(part: Part): Part {
  if (part.type !== "file") return part
  const kind = String(part.mediaType).startsWith("image/") ? "image" : "file"
  return part.data instanceof URL ? { type: `${kind}-url`, url: part.data.href } : { ...part, type: `${kind}-data` }
}
