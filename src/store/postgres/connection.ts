// How to reach a store's database with the driver.
import type { PgPoolConfig } from "@effect/sql-pg/PgClient"
import * as Redacted from "effect/Redacted"
import type { Place } from "./place.ts"

/** For `PgClient.layer` or `PgConnection.make`. Bare table names are those of the schema, which a store's `open` makes. */
export function clientConfig({ url, schema }: Place): PgPoolConfig {
  const { password, searchParams } = new URL(url)
  const fromEnvironment = password || searchParams.has("password") ? undefined : process.env.PGPASSWORD
  return {
    url: Redacted.make(url),
    password: fromEnvironment ? Redacted.make(fromEnvironment) : undefined,
    applicationName: searchParams.get("application_name") ?? "threadloom",
    keepAlive: 5000,
    startupParameters: { search_path: `"${schema}"` },
  }
}
