// The agent that `threadloom app-server` runs: its model, tools and settings, from the configuration.
import { settingsOfConfig } from "../app-server/settings.ts"
import type { Model } from "../models/model.ts"
import { accountHeaders } from "../models/openai-account.ts"
import { responsesModel } from "../models/responses.ts"
import { providerName } from "../models/tool-name.ts"
import { messageOf } from "../protocol/errors.ts"
import type { ThreadSettings } from "../protocol/settings.ts"
import { ToolName } from "../runtime/shapes.ts"
import { webSearchTool } from "../tools/builtin/hosted.ts"
import { requestUserInputTool } from "../tools/builtin/request-user-input.ts"
import { updatePlanTool } from "../tools/builtin/update-plan.ts"
import { execCommandTool } from "../tools/exec/exec-command.ts"
import { sealed, type Tool } from "../tools/handler.ts"
import { applyPatchTool } from "../tools/patch/apply-patch.ts"
import { subAgentTools } from "../tools/sub-agents.ts"
import { commandEnvOf } from "./command-env.ts"
import { headersOf, secret } from "./config-values.ts"
import type { Config, ProviderConfig } from "./config.ts"
import { elicits, mcpSourceOf } from "./mcp-source.ts"
import { disabledTools, maxAgentsOf } from "./restrictions.ts"

const DEFAULT_MODEL = "gpt-5.5"

const INSTRUCTIONS = `You are a coding agent, working in the user's folder. Look at the files before you change them, and
follow any AGENTS.md there. Run commands with exec_command and edit with apply_patch. Keep changes to what was asked,
check them where you can, and end with a short account of what you did and what is left.`

const LOCAL_PROVIDERS = new Map<string, ProviderConfig>([
  ["ollama", { base_url: "http://localhost:11434/v1" }],
  ["lmstudio", { base_url: "http://localhost:1234/v1" }],
])

export interface Agent {
  model: Model
  tools: Record<string, Tool>
  /** The name in `tools` of each MCP server. */
  mcpEntries: ReadonlyMap<string, string>
  defaults: Partial<ThreadSettings>
  commandEnv: Record<string, string | undefined>
}

/** The entry of the runtime's `tools` for the MCP servers that requests name. */
export const REQUESTED_MCP = "requested_mcp_servers"

export function agentOf(config: Config): Agent {
  const provider = providerOf(config)
  const builtIn = builtInTools(config, provider)
  const searches = config.web_search === "live" || config.web_search === "cached"
  const disabled = [...disabledTools(config), ...(searches ? [] : ["web_search"])]
  const tools = Object.fromEntries(Object.entries(builtIn).filter(([name]) => !disabled.includes(name)))
  const mcpEntries = new Map<string, string>()
  const taken = new Set([...Object.keys(builtIn), REQUESTED_MCP])
  for (const [name, server] of Object.entries(config.mcp_servers)) {
    if (!server.enabled) continue
    // A server may have any name, since its tools have a namespace of their own.
    let entry = name
    while (taken.has(entry) || !ToolName.safeParse(entry).success) entry = providerName(`mcp__${entry}`)
    taken.add(entry)
    mcpEntries.set(name, entry)
    try {
      tools[entry] = sealed(mcpSourceOf(name, server, elicits(config)))
    } catch (error) {
      throw new Error(`mcp_servers.${name}: ${messageOf(error)}`)
    }
  }
  return {
    model: modelOf(config, provider),
    tools,
    mcpEntries,
    defaults: { instructions: INSTRUCTIONS, ...settingsOfConfig(config) },
    commandEnv: commandEnvOf(config.shell_environment_policy),
  }
}

function builtInTools(config: Config, provider: ProviderConfig): Record<string, Tool> {
  const allowed_domains = config.tools?.web_search?.allowed_domains
  const search = webSearchTool({
    external_web_access: config.web_search === "live" && provider.capabilities?.external_web_access !== false,
    ...(allowed_domains && { filters: { allowed_domains } }),
  })
  return {
    exec_command: execCommandTool(),
    apply_patch: applyPatchTool(),
    update_plan: updatePlanTool(),
    request_user_input: requestUserInputTool(),
    agents: subAgentTools({ maxAgents: maxAgentsOf(config) || undefined }),
    web_search: search,
  }
}

function providerOf({ model_provider: name, model_providers, openai_base_url }: Config): ProviderConfig {
  const openAI: ProviderConfig = { base_url: openai_base_url, requires_openai_auth: true }
  const builtIn = name === "openai" ? openAI : LOCAL_PROVIDERS.get(name)
  const provider = Object.hasOwn(model_providers, name) ? model_providers[name] : builtIn
  if (!provider) throw new Error(`model_provider is "${name}", but config.toml has no [model_providers.${name}]`)
  return provider
}

function modelOf(config: Config, provider: ProviderConfig): Model {
  const name = config.model_provider
  if ((provider.wire_api ?? "responses") !== "responses") {
    throw new Error(`model_providers.${name}.wire_api: only "responses" is spoken`)
  }
  const isOpenAI = name === "openai" || provider.requires_openai_auth
  if (!isOpenAI && provider.base_url === undefined) throw new Error(`model_providers.${name} has no base_url`)
  if (provider.base_url !== undefined && !/^https?:\/\/\S/i.test(provider.base_url)) {
    throw new Error(`model_providers.${name}.base_url: expected an http or https URL`)
  }
  if (
    isOpenAI &&
    config.forced_login_method === "chatgpt" &&
    provider.env_key === undefined &&
    process.env.OPENAI_API_KEY
  ) {
    throw new Error(
      'forced_login_method: "chatgpt" forbids OPENAI_API_KEY, and there is no sign-in; to use the key, set it to "api"',
    )
  }
  const { request_max_retries: forRequests, stream_max_retries: forStreams } = provider
  // `openai_base_url` is the file's spelling of OPENAI_BASE_URL, so it gets the account's ids too.
  const account = name === "openai" && !Object.hasOwn(config.model_providers, name) ? accountHeaders() : {}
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
