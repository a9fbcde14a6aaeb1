// Metadata as PostgreSQL finds it: each pair as the JSON of the whole has it, "name":"value".
import { createHash } from "node:crypto"
import type { Metadata } from "../../protocol/thread.ts"
import { encode } from "../rules/stored-text.ts"
import { sql, type Sql } from "./sql.ts"

const pairsOf = (metadata: Metadata): string[] =>
  Object.entries(metadata).map(([name, value]) => `${encode(name)}:${encode(value)}`)

/** Stored, so they must not change without a migration. */
export const digestsOf = (metadata: Metadata): string[] =>
  pairsOf(metadata).map((pair) => createHash("sha256").update(pair).digest("hex"))

/** Conditions on the column `metadata`. PostgreSQL cannot parse JSON that holds NUL, but a quote inside a string is escaped. */
export const hasPairs = (metadata: Metadata): Sql[] =>
  pairsOf(metadata).map(
    (pair) => sql`strpos(',' || substr(metadata, 2, length(metadata) - 2) || ',', ${`,${pair},`}) > 0`,
  )
