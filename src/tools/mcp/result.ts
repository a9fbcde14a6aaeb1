// What an MCP server returned, as the model sees it.
import type { CallToolResult } from "@modelcontextprotocol/client"
import type { ToolOutput, ToolOutputItem } from "../../protocol/response-item.ts"
import { ClippedText } from "../exec/clipped-text.ts"

const MAX_TEXT_CHARS = 100_000
/** An image that a provider refuses would fail every later request of the thread. */
const IMAGE_TYPES = new Set(["image/png", "image/jpeg", "image/gif", "image/webp"])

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
  if (structuredContent != null && !texts.some((text) => spells(text, structuredContent))) {
    texts.push(JSON.stringify(structuredContent))
  }
  if (isError) texts.unshift("The tool reported an error.")
  const text = new ClippedText(MAX_TEXT_CHARS).append(texts.join("\n")).toString()
  if (images.length === 0) return text
  return text === "" ? images : [{ type: "input_text", text }, ...images]
}

/** Servers are asked to repeat structured content as text, and many do. */
const spells = (text: string, value: unknown): boolean =>
  text.replace(/\s/g, "") === JSON.stringify(value).replace(/\s/g, "")
