// The agent that `threadloom app-server` runs: its model, tools and settings, from the configuration.
import { settingsOfConfig } from "../app-server/settings.ts"
import type { Model } from "../models/model.ts"
import { accountHeaders } from "../models/openai-account.ts"
import { responsesModel } from "../models/responses.ts"
import { messageOf } from "../protocol/errors.ts"
import type { ThreadSettings } from "../protocol/settings.ts"
import { approvalRequirementOf } from "../tools/builtin/approval-rule.ts"
import { webSearchTool } from "../tools/builtin/hosted.ts"
import { requestUserInputTool } from "../tools/builtin/request-user-input.ts"
import { updatePlanTool } from "../tools/builtin/update-plan.ts"
import { execCommandTool } from "../tools/exec/exec-command.ts"
import type { Tool } from "../tools/handler.ts"
import { mcpServer } from "../tools/mcp/mcp-server.ts"
import { applyPatchTool } from "../tools/patch/apply-patch.ts"
import { subAgentTools } from "../tools/sub-agents.ts"
import type { Config, McpConfig, ProviderConfig } from "./config.ts"
import { warn } from "./terminal.ts"

const DEFAULT_MODEL = "gpt-5.5"

const INSTRUCTIONS = `You are a coding agent, working in the user's folder. Look at the files before you change them, and
follow any AGENTS.md there. Run commands with exec_command and edit with apply_patch. Keep changes to what was asked,
check them where you can, and end with a short account of what you did and what is left.`

const LOCAL_PROVIDERS = new Map<string, ProviderConfig>([
  ["ollama", { base_url: "http://localhost:11434/v1" }],
  ["lmstudio", { base_url: "http://localhost:1234/v1" }],
])

interface Agent {
  model: Model
  tools: Record<string, Tool>
  defaults: Partial<ThreadSettings>
  commandEnv: Record<string, string> | undefined
}

export function agentOf(config: Config): Agent {
  const tools: Record<string, Tool> = {
    exec_command: execCommandTool(),
    apply_patch: applyPatchTool(),
    update_plan: updatePlanTool(),
    request_user_input: requestUserInputTool(),
    agents: subAgentTools(),
  }
  if (config.web_search === "live" || config.web_search === "cached") {
    tools.web_search = webSearchTool({ external_web_access: config.web_search === "live" })
  }
  for (const [name, server] of Object.entries(config.mcp_servers)) {
    try {
      if (!server.enabled) continue
      if (Object.hasOwn(tools, name)) throw new Error("a built-in tool has this name")
      tools[name] = mcpServerOf(server)
    } catch (error) {
      throw new Error(`mcp_servers.${name}: ${messageOf(error)}`)
    }
  }
  return {
    model: modelOf(config),
    tools,
    defaults: { instructions: INSTRUCTIONS, ...settingsOfConfig(config) },
    commandEnv: config.shell_environment_policy?.set,
  }
}

function modelOf(config: Config): Model {
  const name = config.model_provider
  const openAI: ProviderConfig = { base_url: config.openai_base_url, requires_openai_auth: true }
  const builtIn = name === "openai" ? openAI : LOCAL_PROVIDERS.get(name)
  const provider = Object.hasOwn(config.model_providers, name) ? config.model_providers[name] : builtIn
  if (!provider) throw new Error(`model_provider is "${name}", but config.toml has no [model_providers.${name}]`)
  if ((provider.wire_api ?? "responses") !== "responses") {
    throw new Error(`model_providers.${name}.wire_api: only "responses" is spoken`)
  }
  const isOpenAI = name === "openai" || provider.requires_openai_auth
  if (!isOpenAI && provider.base_url === undefined) throw new Error(`model_providers.${name} has no base_url`)
  if (provider.base_url !== undefined && !/^https?:\/\/\S/i.test(provider.base_url)) {
    throw new Error(`model_providers.${name}.base_url: expected an http or https URL`)
  }
  const { request_max_retries: forRequests, stream_max_retries: forStreams } = provider
  // `openai_base_url` is the file's spelling of OPENAI_BASE_URL, so it gets the account's ids too.
  const account = provider === openAI ? accountHeaders() : {}
  return responsesModel({
    model: config.model ?? DEFAULT_MODEL,
    provider: name,
    baseURL: provider.base_url,
    apiKey: keyOf(provider, name),
    headers: { ...account, ...headersOf(provider) },
    query: provider.query_params,
    contextWindow: config.model_context_window,
    maxRetries: (forRequests ?? forStreams) === undefined ? undefined : Math.max(forRequests ?? 0, forStreams ?? 0),
    stallMs: provider.stream_idle_timeout_ms,
  })
}

/** OpenAI's key goes to another server only if the provider's table asks for it. Its name alone does not. */
function keyOf(provider: ProviderConfig, name: string): string | null | undefined {
  if (provider.env_key !== undefined) return secret(provider.env_key) ?? null
  if (provider.experimental_bearer_token !== undefined) return provider.experimental_bearer_token
  if (provider.requires_openai_auth) return process.env.OPENAI_API_KEY
  return name === "openai" ? undefined : null
}

export function mcpServerOf(server: McpConfig): Tool {
  const { url, command = "", args, cwd, default_tools_approval_mode: approval } = server
  const token = server.bearer_token_env_var && secret(server.bearer_token_env_var)
  const passedOn = fromEnvironment(Object.fromEntries(server.env_vars.map((name) => [name, name])))
  const toMs = (seconds: number | undefined): number | undefined => seconds && Math.ceil(seconds * 1000)
  return mcpServer({
    ...(url === undefined
      ? { command, args, cwd, env: { ...passedOn, ...server.env } }
      : { url, headers: { ...headersOf(server), ...(token && { authorization: `Bearer ${token}` }) } }),
    tools: server.enabled_tools,
    withoutTools: server.disabled_tools,
    needsApproval: ({ readOnly, settings }) =>
      approval === "prompt" || (approval !== "approve" && !readOnly && approvalRequirementOf(settings) !== "none"),
    startupTimeoutMs: toMs(server.startup_timeout_sec) ?? server.startup_timeout_ms,
    callTimeoutMs: toMs(server.tool_timeout_sec),
  })
}

const headersOf = ({ http_headers, env_http_headers = {} }: ProviderConfig | McpConfig): Record<string, string> => ({
  ...http_headers,
  ...fromEnvironment(env_http_headers),
})

/** Each value names a variable. Those that are not set are left out. */
const fromEnvironment = (variables: Record<string, string>): Record<string, string> =>
  Object.fromEntries(
    Object.entries(variables).flatMap(([key, variable]) =>
      process.env[variable] ? [[key, process.env[variable]]] : [],
    ),
  )

/** Threads can be read without it, so a missing one does not stop the server. */
function secret(variable: string): string | undefined {
  if (!process.env[variable]) warn(`threadloom: config.toml names the variable ${variable}, which is not set`)
  return process.env[variable] || undefined
}
