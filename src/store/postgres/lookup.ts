import { createHash } from "node:crypto"
import { encode } from "../rules/stored-text.ts"

/** Two of these fit into an index entry, which has room for about 2,700 bytes. */
const MAX_CHARACTERS = 200

/** What stands for a text in an index: its JSON, or a digest of that if it is long. */
export function lookupOf(text: string): string {
  const json = encode(text)
  return json.length <= MAX_CHARACTERS ? json : `sha256:${createHash("sha256").update(json).digest("hex")}`
}
