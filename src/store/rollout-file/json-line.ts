// One line of JSON, to a value and back.
import type { JsonObject } from "../../protocol/json.ts"

export const MAX_NESTING = 512
/** Parsing takes memory for every open bracket, so a line past this size has its nesting measured first. */
const PARSE_FIRST_BYTES = 1024 * 1024
const TOO_DEEP = `it is nested more than ${MAX_NESTING} levels deep`

/** The object, or why the line is none. A byte that is not UTF-8 becomes U+FFFD. */
export function parseObject(bytes: Buffer): JsonObject | string {
  if (bytes[0] !== 0x7b) return "it is not a JSON object"
  if (bytes.length > PARSE_FIRST_BYTES && nestsTooDeep(bytes)) return TOO_DEEP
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

function flawOf(value: unknown, depth: number): string | undefined {
  if (typeof value === "string") return isWellFormed(value) ? undefined : "it holds half of a surrogate pair"
  if (typeof value !== "object" || value === null) return undefined
  if (depth > MAX_NESTING) return TOO_DEEP
  for (const child of Array.isArray(value) ? value : Object.values(value)) {
    const flaw = flawOf(child, depth + 1)
    if (flaw !== undefined) return flaw
  }
  return undefined
}

// Node 20 has this method, though the ES2023 types do not.
const isWellFormed = (text: string): boolean => (text as string & { isWellFormed(): boolean }).isWellFormed()

export function nestsTooDeep(bytes: Buffer): boolean {
  let depth = 0
  let inString = false
  for (let at = 0; at < bytes.length && depth <= MAX_NESTING; at += 1) {
    const byte = bytes[at]
    if (byte === 0x22) inString = !inString
    else if (inString) at += Number(byte === 0x5c)
    else if (byte === 0x5b || byte === 0x7b) depth += 1
    else if (byte === 0x5d || byte === 0x7d) depth -= 1
  }
  return depth > MAX_NESTING
}
