// What an MCP server returned, as the model sees it and as it is stored.
import type { CallToolResult } from "@modelcontextprotocol/client"
import { excessOf, VALUE_LIMITS } from "../../protocol/json-limits.ts"
import type { ToolOutput, ToolOutputItem } from "../../protocol/response-item.ts"
import type { CallToolResult as StoredResult } from "../../protocol/turn-item.ts"
import { ClippedText } from "../exec/clipped-text.ts"

const MAX_TEXT_CHARS = 100_000
/** An image that a provider refuses would fail every later request of the thread. */
const IMAGE_TYPES = new Set(["image/png", "image/jpeg", "image/gif", "image/webp"])

export const clipped = (text: string): string => new ClippedText(MAX_TEXT_CHARS).append(text).toString()

/** A result that is too deep to be part of a record is kept as its JSON text. */
export function storedResult(result: CallToolResult): StoredResult {
  const text = JSON.stringify(result)
  return excessOf(text, VALUE_LIMITS) ? { content: [{ type: "text", text }] } : (result as StoredResult)
}

export function outputOf({ content, structuredContent, isError }: CallToolResult): ToolOutput {
  const texts: string[] = []
  const images: ToolOutputItem[] = []
  for (const part of content) {
    if (part.type === "text") texts.push(part.text)
    else if (part.type === "image" && IMAGE_TYPES.has(part.mimeType)) {
      images.push({ type: "input_image", image_url: `data:${part.mimeType};base64,${part.data}` })
    } else if (part.type === "image" || part.type === "audio") texts.push(`[${part.mimeType} content left out]`)
    else if (part.type === "resource_link") texts.push(`${part.name}: ${part.uri}`)
    else
      texts.push(`${part.resource.uri}:\n${"text" in part.resource ? part.resource.text : "[binary content left out]"}`)
  }
  if (structuredContent != null) {
    const json = JSON.stringify(structuredContent)
    // Servers are asked to repeat structured content as text, and many do.
    if (!texts.map(withoutSpace).includes(withoutSpace(json))) texts.push(json)
  }
  if (isError) texts.unshift("The tool reported an error.")
  const text = clipped(texts.join("\n"))
  if (images.length === 0) return text
  return text === "" ? images : [{ type: "input_text", text }, ...images]
}

const withoutSpace = (text: string): string => text.replace(/\s/g, "")
