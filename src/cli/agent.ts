// The agent that `threadloom app-server` runs: its model, tools and settings, from the configuration.
import { settingsOfConfig } from "../app-server/settings.ts"
import type { Model } from "../models/model.ts"
import { responsesModel } from "../models/responses.ts"
import { providerName } from "../models/tool-name.ts"
import { messageOf } from "../protocol/errors.ts"
import type { ThreadSettings } from "../protocol/settings.ts"
import { ToolName } from "../runtime/shapes.ts"
import { webSearchTool } from "../tools/builtin/hosted.ts"
import { requestUserInputTool } from "../tools/builtin/request-user-input.ts"
import { updatePlanTool } from "../tools/builtin/update-plan.ts"
import { execCommandTool } from "../tools/exec/exec-command.ts"
import { writeStdinTool } from "../tools/exec/write-stdin.ts"
import { sealed, type Tool } from "../tools/handler.ts"
import { applyPatchTool } from "../tools/patch/apply-patch.ts"
import { subAgentTools } from "../tools/sub-agents.ts"
import { commandEnvOf } from "./command-env.ts"
import type { Config } from "./config.ts"
import { elicits, mcpSourceOf } from "./mcp-source.ts"
import { hasHostedTools, modelOptionsOf, providerOf } from "./provider.ts"
import { disabledTools, maxAgentsOf } from "./restrictions.ts"
import { warn } from "./terminal.ts"

const INSTRUCTIONS = `You are a coding agent, working in the user's folder. Look at the files before you change them, and
follow any AGENTS.md near them. Run commands with exec_command and edit with apply_patch. Keep changes to what was asked,
check them where you can, and end with a short account of what you did and what is left.`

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
  const builtIn = builtInTools(config)
  const disabled = [...disabledTools(config), ...(searches(config) ? [] : ["web_search"])]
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
    model: responsesModel(modelOptionsOf(config)),
    tools,
    mcpEntries,
    defaults: { instructions: INSTRUCTIONS, projectDocs: true, ...settingsOfConfig(config) },
    commandEnv: commandEnvOf(config.shell_environment_policy),
  }
}

/** Offered to a provider of plain functions, the search would fail every turn. */
function searches(config: Config): boolean {
  if (config.web_search !== "live" && config.web_search !== "cached") return false
  if (hasHostedTools(config)) return true
  const key = `model_providers.${config.model_provider}.functions_only`
  warn(`threadloom: web_search is off, since only OpenAI hosts it; if the provider passes it on, set ${key}=false`)
  return false
}

function builtInTools(config: Config): Record<string, Tool> {
  const allowed_domains = config.tools?.web_search?.allowed_domains
  const search = webSearchTool({
    external_web_access: config.web_search === "live" && providerOf(config).capabilities?.external_web_access !== false,
    ...(allowed_domains && { filters: { allowed_domains } }),
  })
  return {
    exec_command: execCommandTool(),
    write_stdin: writeStdinTool(),
    apply_patch: applyPatchTool(),
    update_plan: updatePlanTool(),
    request_user_input: requestUserInputTool(),
    agents: subAgentTools({ maxAgents: maxAgentsOf(config) || undefined }),
    web_search: search,
  }
}
