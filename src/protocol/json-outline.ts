const MAX_OUTLINE_BYTES = 4096
const [QUOTE, BACKSLASH] = [0x22, 0x5c]

/**
 * A JSON object with its arrays and objects left empty, or undefined if even that is long. A message that is too
 * costly to parse still has an id to answer to.
 */
export function outlineOf(json: Uint8Array): Buffer | undefined {
  const kept: number[] = []
  let depth = 0
  let inString = false
  let escaped = false
  for (let at = 0; at < json.length; at += 1) {
    const code = json[at]!
    if (!inString && (code === 0x5d || code === 0x7d)) depth -= 1
    if (depth <= 1 && kept.push(code) > MAX_OUTLINE_BYTES) return undefined
    if (!inString && (code === 0x5b || code === 0x7b)) depth += 1
    if (code === QUOTE && !escaped) inString = !inString
    escaped = inString && !escaped && code === BACKSLASH
  }
  return Buffer.from(kept)
}
