// What must be mended in a response while it is still text, since the client's parser would lose it.
import { isJsonObject } from "../../protocol/json.ts"
import { replaceLargeIntegers } from "../large-integers.ts"

const NULL_MEMBER = /"(?:error|_meta)"\s*:\s*null/

/**
 * In a call's result, an integer that parsing would round becomes a string. A null `error` or `_meta`, for which the
 * client would refuse the whole response, is left out. Any other text stays as it is.
 */
export function readableResponse(text: string): string {
  const exact = replaceLargeIntegers(text, (digits) => `"${digits}"`)
  if (exact === text && !NULL_MEMBER.test(text)) return text
  const message = parsed(text)
  if (!isJsonObject(message) || !isJsonObject(message.result)) return text
  // A list of tools needs the numbers in its schemas as numbers.
  const isOfCall = "content" in message.result || "structuredContent" in message.result
  const { result, error, ...envelope } = isOfCall ? (parsed(exact) as typeof message) : message
  const { _meta, ...members } = result as typeof message
  return JSON.stringify({ ...envelope, error: error ?? undefined, result: { ...members, _meta: _meta ?? undefined } })
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
