import { createHash } from "node:crypto"

const MAX_LENGTH = 64

/** A name that providers accept. One that has to change gets a digest, so that no two names become the same. */
export function providerName(name: string): string {
  const plain = name.replace(/[^\w-]/g, "_")
  if (plain === name && name.length > 0 && name.length <= MAX_LENGTH) return name
  const digest = createHash("sha256").update(name).digest("hex").slice(0, 8)
  return `${plain.slice(0, MAX_LENGTH - digest.length - 1)}_${digest}`
}
