// Where a PostgreSQL store is. This module needs no driver.
import { InvalidInput } from "../../protocol/errors.ts"

export interface PostgresLocation {
  /** May hold a password: show `describeLocation` instead. */
  url: string
  /** Of lower-case letters, digits and underscores. */
  schema: string
}

const SCHEMA_NAME = /^(?!pg_)[a-z_][a-z0-9_]{0,62}$/

const isPostgresUrl = (text: string): boolean => /^postgres(ql)?:\/\//i.test(text)

export function parseLocation(url: string, schema?: string): PostgresLocation {
  const parsed = typeof url === "string" && isPostgresUrl(url) && URL.canParse(url) ? new URL(url) : undefined
  // An @ after the host means that a bare /, ? or # in the password has made the rest of it look like something else.
  if (!parsed || `${parsed.pathname}${parsed.search}${parsed.hash}`.includes("@")) {
    const problem = "expected postgres://user:password@host:port/database, with special characters percent-encoded"
    throw new InvalidInput({ field: "url", problem })
  }
  schema ??= parsed.searchParams.get("schema") ?? "threadloom"
  if (typeof schema === "string" && SCHEMA_NAME.test(schema)) return { url, schema }
  const problem = "expected up to 63 lower-case letters, digits and underscores, not beginning with a digit or pg_"
  throw new InvalidInput({ field: "schema", problem })
}

/** As in libpq, the last one counts. */
export const parameterOf = (url: URL, name: string): string | undefined => url.searchParams.getAll(name).at(-1)

/** Without the password, wherever the URL has it. */
export function describeLocation({ url, schema }: PostgresLocation): string {
  const { protocol, username, host, pathname } = new URL(url)
  return `${protocol}//${username && `${username}@`}${host}${pathname}?schema=${schema}`
}
