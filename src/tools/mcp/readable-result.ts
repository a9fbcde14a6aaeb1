// The client refuses a whole result for one part that it does not know. The call has run by then, and a model that is
// told of a failure makes it again.
import { isSpecType } from "@modelcontextprotocol/client"
import { isJsonObject, type Json, type JsonObject } from "../../protocol/json.ts"

/** A part that fails its check is slow to check, so those after this many become one text. */
const MAX_CHECKED_PARTS = 1000

/** A result that the client accepts, with whatever is off the protocol turned into text. */
export function readableResult(result: JsonObject): JsonObject {
  if (result.resultType === "input_required") return result
  const { content, structuredContent, isError, ...rest } = result
  const parts = readableParts([content ?? []].flat() as Json[])
  // Structured content had to be an object until the protocol that has a `resultType`.
  const isStructured = isJsonObject(structuredContent) || (structuredContent != null && "resultType" in result)
  return {
    ...rest,
    content: isStructured || structuredContent == null ? parts : [...parts, asText(structuredContent)],
    ...(isStructured && { structuredContent }),
    ...(isError != null && { isError: Boolean(isError) }),
  }
}

function readableParts(parts: Json[]): Json[] {
  if (parts.every(isSpecType.ContentBlock)) return parts
  const checked = parts.slice(0, MAX_CHECKED_PARTS).map((part) => (isSpecType.ContentBlock(part) ? part : asText(part)))
  return parts.length > MAX_CHECKED_PARTS ? [...checked, asText(parts.slice(MAX_CHECKED_PARTS))] : checked
}

function asText(value: Json): JsonObject {
  const text = isJsonObject(value) && value.type === "text" ? value.text : value
  return { type: "text", text: typeof text === "string" ? text : JSON.stringify(value) }
}
