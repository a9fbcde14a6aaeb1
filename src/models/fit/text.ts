// Providers refuse half of a surrogate pair, as a text has it when it was cut in the middle of an emoji.
import { excessOf, VALUE_LIMITS } from "../../protocol/json-limits.ts"
import { isJsonObject, type JsonObject } from "../../protocol/json.ts"

/** The value with U+FFFD for each such half. A value that has none is returned as it is. */
export const wellFormed = <Value>(value: Value): Value => (isWellFormed(value) ? value : (mended(value) as Value))

function isWellFormed(value: unknown): boolean {
  if (typeof value === "string") return value.isWellFormed()
  if (Array.isArray(value)) return value.every(isWellFormed)
  if (isJsonObject(value))
    for (const name in value) if (!name.isWellFormed() || !isWellFormed(value[name])) return false
  return true
}

function mended(value: unknown): unknown {
  if (typeof value === "string") return value.toWellFormed()
  if (Array.isArray(value)) return value.map(mended)
  if (!isJsonObject(value)) return value
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name.toWellFormed(), mended(inner)]))
}

/** Undefined unless the text is a JSON object. */
export function objectIn(text: string): JsonObject | undefined {
  try {
    const value: unknown = excessOf(text, VALUE_LIMITS) ? undefined : JSON.parse(text)
    return isJsonObject(value) ? value : undefined
  } catch {
    return undefined
  }
}

/** Providers parse the arguments of earlier calls, and insist on an object even where the model wrote none. */
export function fitArguments(text: string): string {
  if (!text?.trim()) return "{}"
  const value = objectIn(text)
  if (!value) return JSON.stringify({ unreadable: text })
  return isWellFormed(value) ? text : JSON.stringify(mended(value))
}
