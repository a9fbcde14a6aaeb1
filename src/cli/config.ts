// The home's config.toml. Keys that are not named here or in restrictions.ts are ignored, so Codex's own file will do.
import { join } from "node:path"
import { parse } from "smol-toml"
import * as z from "zod"
import { configSettings } from "../app-server/settings.ts"
import { InvalidInput, messageOf } from "../protocol/errors.ts"
import { parse as checked } from "../protocol/parse.ts"
import { bounded } from "../runtime/shapes.ts"
import { restrictions, TABLE_LIMITS, tableOf } from "./restrictions.ts"
import { readSmallFile } from "./small-file.ts"

type Table = Record<string, unknown>

const MAX_KEY_PARTS = 16
/** Each is a process or a connection. */
const MAX_REQUESTED_SERVERS = 64

const strings = z.record(z.string(), z.string()).optional()

const provider = z.object({
  base_url: z.string().optional(),
  query_params: strings,
  wire_api: z.string().optional(),
  env_key: z.string().optional(),
  experimental_bearer_token: z.string().optional(),
  requires_openai_auth: z.boolean().optional(),
  http_headers: strings,
  env_http_headers: strings,
  request_max_retries: z.uint32().optional(),
  stream_max_retries: z.uint32().optional(),
  stream_idle_timeout_ms: z.int().positive().optional(),
  functions_only: z.boolean().optional(),
  body: z.record(z.string(), z.json()).optional(),
  omit_from_body: z.array(z.string()).optional(),
  capabilities: z.object({ external_web_access: z.boolean().optional() }).optional(),
})

const approvalMode = z.enum(["auto", "prompt", "writes", "approve"]).optional()

const mcpServer = z.object({
  enabled: z.boolean().default(true),
  required: z.boolean().optional(),
  environment_id: z.string().optional(),
  experimental_environment: z.string().optional(),
  command: z.string().optional(),
  args: z.array(z.string()).optional(),
  cwd: z.string().optional(),
  env: strings,
  env_vars: z.array(z.union([z.string(), z.object({ name: z.string() }).transform(({ name }) => name)])).default([]),
  url: z.string().optional(),
  bearer_token_env_var: z.string().optional(),
  http_headers: strings,
  env_http_headers: strings,
  enabled_tools: z.array(z.string()).optional(),
  disabled_tools: z.array(z.string()).optional(),
  omit_tools_from: z.array(z.string()).optional(),
  default_tools_approval_mode: approvalMode,
  tools: z.record(z.string(), z.object({ approval_mode: approvalMode, enabled: z.boolean().optional() })).optional(),
  startup_timeout_sec: z.number().positive().optional(),
  startup_timeout_ms: z.int().positive().optional(),
  tool_timeout_sec: z.number().positive().optional(),
})

const requestSchema = restrictions.extend({
  approval_policy: configSettings.shape.approval_policy,
  mcp_servers: tableOf(mcpServer).default({}),
  // Ignoring it could send a thread to another provider, or with fewer approvals, than its user chose.
  profile: z.never("profiles are not read; move the profile's keys to the top level").optional(),
})

const configSchema = configSettings.extend({
  ...requestSchema.shape,
  forced_login_method: z.string().optional(),
  model_provider: z.string().min(1).default("openai"),
  model_context_window: z.int().positive().optional(),
  openai_base_url: z.url({ protocol: /^https?$/ }).optional(),
  model_providers: tableOf(provider).default({}),
})

export type Config = z.infer<typeof configSchema>
export type RequestConfig = z.infer<typeof requestSchema>
export type ProviderConfig = z.infer<typeof provider>
export type McpConfig = z.infer<typeof mcpServer>

/** `overrides` are those of `-c`. */
export async function readConfig(home: string, overrides: readonly string[] = []): Promise<Config> {
  const file = join(home, "config.toml")
  const table = await readTable(file)
  for (const override of overrides) setOverride(table, override)
  const { data, error } = configSchema.safeParse(table)
  if (data) return data
  const { path, message } = error.issues[0]!
  throw new Error(`${path.join(".")} in ${file}${overrides.length > 0 ? " or -c" : ""}: ${message}`)
}

/** What a request's `config` says of MCP servers and of restrictions. Its keys are dotted like those of `-c`. */
export function requestConfig(config: object): RequestConfig {
  const table: Table = {}
  const entries = Object.entries(config).filter(
    ([key, value]) => value !== null && Object.hasOwn(requestSchema.shape, key.split(".", 1)[0]!),
  )
  const servers = entries.filter(([key]) => key.startsWith("mcp_servers"))
  checked(bounded(z.unknown(), TABLE_LIMITS), Object.fromEntries(servers), "config.mcp_servers")
  // A later key may reach into the value of an earlier one, which is the caller's.
  for (const [key, value] of structuredClone(entries)) setValue(table, key, value)
  if (Object.keys(Object(table.mcp_servers)).length > MAX_REQUESTED_SERVERS) {
    throw new InvalidInput({
      field: "config.mcp_servers",
      problem: `expected at most ${MAX_REQUESTED_SERVERS} servers`,
    })
  }
  return checked(requestSchema, table, "config")
}

async function readTable(file: string): Promise<Table> {
  try {
    return parse(await readSmallFile(file), { integersAsBigInt: "asNeeded" })
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return {}
    throw new Error(`${file}: ${messageOf(error)}`)
  }
}

function setOverride(table: Table, override: string): void {
  const [, key, value] = /^([^=]+)=(.*)$/s.exec(override) ?? []
  if (key === undefined || value === undefined) throw new Error(`-c takes key=value, not ${JSON.stringify(override)}`)
  setValue(table, key.trim(), valueOf(value.trim()))
}

/** Follows a table's own fields only, so that no key reaches a prototype. */
function setValue(table: Table, dottedKey: string, value: unknown): void {
  const parts = dottedKey.split(".", MAX_KEY_PARTS + 1)
  if (parts.length > MAX_KEY_PARTS) {
    const problem = `${dottedKey.slice(0, 80)}… has more than ${MAX_KEY_PARTS} parts`
    throw new InvalidInput({ field: "config key", problem })
  }
  if (parts.includes("__proto__")) return
  const last = parts.pop()!
  for (const part of parts) {
    const inner = Object.hasOwn(table, part) && table[part]
    table = (inner && typeof inner === "object" && !Array.isArray(inner) ? inner : (table[part] = {})) as Table
  }
  table[last] = value
}

/** What is not TOML is a string, so that `-c model=gpt-5.5` needs no quotes. */
function valueOf(text: string): unknown {
  try {
    return parse(`value = ${text}`).value
  } catch {
    return text
  }
}
