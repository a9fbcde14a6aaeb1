// One line of JSON, to a value and back.
import { isAscii } from "node:buffer"
import { getHeapStatistics } from "node:v8"
import { excessOf, MESSAGE_LIMITS } from "../../protocol/json-limits.ts"
import type { JsonObject } from "../../protocol/json.ts"

/** A line up to this size cannot hold too many values, and its nesting is cheaper to measure once it is parsed. */
const PARSE_FIRST_BYTES = MESSAGE_LIMITS.values

/** The object, or why the line is none. A byte that is not UTF-8 becomes U+FFFD. */
export function parseObject(bytes: Buffer): JsonObject | string {
  if (bytes[0] !== 0x7b) return "it is not a JSON object"
  if (bytes.length > PARSE_FIRST_BYTES) {
    const excess = excessOf(bytes, MESSAGE_LIMITS)
    if (excess !== undefined) return `it ${excess}`
    requireHeapFor(bytes)
  }
  let value: JsonObject
  try {
    value = JSON.parse(bytes.toString()) as JsonObject
  } catch {
    return "it is not valid JSON"
  }
  return flawOf(value, 1) ?? value
}

/** One line each. Half of a surrogate pair becomes U+FFFD, since a reader would skip the line that held it. */
export function encodeLines(values: readonly object[]): Buffer {
  const text = values.map((value) => `${JSON.stringify(value)}\n`).join("")
  // JSON.stringify writes a surrogate as an escape only when it stands alone.
  return Buffer.from(text.replace(/\\\\|\\ud[89a-f]../g, (escape) => (escape === "\\\\" ? escape : "\ufffd")))
}

/**
 * A line is in the heap as text, as a value, and as text again for whoever reads it. One character that is not ASCII
 * can double a string. Such a line is not damaged, so it is not skipped: its thread fails, in this process only.
 */
function requireHeapFor(bytes: Buffer): void {
  if (bytes.length * (isAscii(bytes) ? 4 : 6) <= getHeapStatistics().heap_size_limit) return
  const message = `a line of ${Math.ceil(bytes.length / 2 ** 20)} MB needs a larger heap: raise --max-old-space-size`
  throw Object.assign(new Error(message), { code: "ERR_LINE_EXCEEDS_HEAP" })
}

function flawOf(value: unknown, depth: number): string | undefined {
  if (typeof value === "string") return isWellFormed(value) ? undefined : "it holds half of a surrogate pair"
  if (typeof value !== "object" || value === null) return undefined
  if (depth > MESSAGE_LIMITS.nesting) return `it is nested more than ${MESSAGE_LIMITS.nesting} levels deep`
  for (const child of Array.isArray(value) ? value : Object.values(value)) {
    const flaw = flawOf(child, depth + 1)
    if (flaw !== undefined) return flaw
  }
  return undefined
}

// Node 20 has this method, though the ES2023 types do not.
const isWellFormed = (text: string): boolean => (text as string & { isWellFormed(): boolean }).isWellFormed()
