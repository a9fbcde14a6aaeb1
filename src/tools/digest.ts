import { createHash } from "node:crypto"
import type { Json } from "../protocol/json.ts"

/** The journal stores this digest, so it must stay the same from one release to the next. */
export const digestOf = (value: Json | Buffer): string =>
  createHash("sha256")
    .update(Buffer.isBuffer(value) ? value : JSON.stringify(value))
    .digest("hex")
