// How to reach a store's database with the driver.
import type { PgPoolConfig } from "@effect/sql-pg/PgClient"
import * as Redacted from "effect/Redacted"
import type { PostgresLocation } from "./location.ts"
import { PreferTls } from "./prefer-tls.ts"

const KEEP_ALIVE_MS = 5000

/** For `PgClient.layer` or `PgConnection.make`. Bare table names are those of the schema, which a store's `open` makes. */
export function clientConfig({ url, schema }: PostgresLocation): PgPoolConfig {
  const { password, searchParams } = new URL(url)
  const fromEnvironment = password || searchParams.has("password") ? undefined : process.env.PGPASSWORD
  return {
    url: Redacted.make(url),
    password: fromEnvironment ? Redacted.make(fromEnvironment) : undefined,
    applicationName: searchParams.get("application_name") ?? "threadloom",
    keepAlive: KEEP_ALIVE_MS,
    startupParameters: { search_path: `"${schema}"` },
    ...transportOf(new URL(url)),
  }
}

/** The driver sees to any `sslmode` that is given, and to Unix sockets. It reads the URL by the same rules. */
function transportOf({ hostname, port, searchParams }: URL): PgPoolConfig | undefined {
  const given = (name: string): string | undefined => searchParams.getAll(name).at(-1)
  const host = given("host") ?? (decodeURIComponent(hostname.replace(/^\[(.*)\]$/, "$1")) || "localhost")
  if (given("sslmode") !== undefined || host.startsWith("/")) return undefined
  return { ssl: false, stream: () => new PreferTls(host, Number(given("port") ?? (port || 5432)), KEEP_ALIVE_MS) }
}
