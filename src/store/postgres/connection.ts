// How to reach a store's database with the driver.
import type { PgPoolConfig } from "@effect/sql-pg/PgClient"
import * as Redacted from "effect/Redacted"
import { parameterOf } from "./location.ts"
import { PreferTls } from "./prefer-tls.ts"
import { tlsOf } from "./tls.ts"

const KEEP_ALIVE_MS = 5000

/** For `PgClient.layer` or `PgConnection.make`. It has no start-up parameter that a pooler would refuse or drop. */
export function clientConfig(url: string): PgPoolConfig {
  const { password, searchParams } = new URL(url)
  const fromEnvironment = password || searchParams.has("password") ? undefined : process.env.PGPASSWORD
  // The driver refuses a mode that it does not know, though `ssl` overrides it.
  const forDriver = url.replace(/(?<=[?&]sslmode=)no-verify\b/g, "require")
  return {
    url: Redacted.make(forDriver),
    password: fromEnvironment ? Redacted.make(fromEnvironment) : undefined,
    applicationName: searchParams.get("application_name") ?? "threadloom",
    keepAlive: KEEP_ALIVE_MS,
    ...transportOf(new URL(url)),
  }
}

/** The driver finds the host and the port in the URL by the same rules. As in libpq, a Unix socket has no TLS. */
function transportOf(url: URL): PgPoolConfig {
  const host = parameterOf(url, "host") ?? (decodeURIComponent(url.hostname.replace(/^\[(.*)\]$/, "$1")) || "localhost")
  const tls = host.startsWith("/") ? undefined : tlsOf(url)
  if (!tls?.isOptional) return { ssl: tls?.options ?? false }
  const port = Number(parameterOf(url, "port") ?? (url.port || 5432))
  return { ssl: false, stream: () => new PreferTls(host, port, KEEP_ALIVE_MS, tls.options) }
}
