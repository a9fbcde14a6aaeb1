// Values that config.toml takes from the server's environment.
import type { McpConfig, ProviderConfig } from "./config.ts"
import { warn } from "./terminal.ts"

export const headersOf = ({
  http_headers,
  env_http_headers = {},
}: ProviderConfig | McpConfig): Record<string, string> => ({
  ...http_headers,
  ...fromEnvironment(env_http_headers),
})

/** Each value names a variable. Those that are not set are left out. */
export const fromEnvironment = (variables: Record<string, string>): Record<string, string> =>
  Object.fromEntries(
    Object.entries(variables).flatMap(([key, variable]) =>
      process.env[variable] ? [[key, process.env[variable]]] : [],
    ),
  )

/** Threads can be read without it, so a missing one does not stop the server. */
export function secret(variable: string): string | undefined {
  if (!process.env[variable]) warn(`threadloom: config.toml names the variable ${variable}, which is not set`)
  return process.env[variable] || undefined
}
