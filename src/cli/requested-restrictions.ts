// What a request's `config` takes from one thread. It can turn off whole tools and MCP servers. Any other restriction
// belongs to the server, so a request that would tighten it is refused.
import { isDeepStrictEqual } from "node:util"
import type { Setup } from "../app-server/setup.ts"
import { InvalidInput } from "../protocol/errors.ts"
import { commandEnvironment } from "../tools/exec/environment.ts"
import { DEFAULT_MAX_AGENTS } from "../tools/sub-agents.ts"
import type { Agent } from "./agent.ts"
import { keepsVariable } from "./command-env.ts"
import { type Config, type RequestConfig, requestConfig } from "./config.ts"
import { elicits } from "./mcp-source.ts"
import { disabledTools, maxAgentsOf, settingsInFolder, unenforcedIn } from "./restrictions.ts"

const SERVER_RESTRICTIONS = [
  "required",
  "enabled_tools",
  "disabled_tools",
  "omit_tools_from",
  "default_tools_approval_mode",
  "tools",
] as const

export const requestedRestrictions =
  (config: Config, agent: Agent): NonNullable<Setup["restrict"]> =>
  (given, cwd) => {
    const requested = requestConfig(given)
    const unenforced = unenforcedIn({ ...requested, permissions: { ...config.permissions, ...requested.permissions } })
    if (unenforced) throw new InvalidInput({ field: `config.${unenforced.key}`, problem: unenforced.problem })

    const disabledServers = [...agent.mcpEntries].filter(([name]) => requested.mcp_servers[name]?.enabled === false)
    const disabled = [...disabledTools(requested), ...disabledServers.map(([, entry]) => entry)]
    // The server has one search tool, so a thread that may not search live does not search.
    if (requested.web_search === "cached" && config.web_search === "live") disabled.push("web_search")
    const offered = Object.keys(agent.tools)
    const tools = offered.filter((name) => !disabled.includes(name))
    const key = serverWideKey(requested, config, agent, tools)
    if (key) {
      throw new InvalidInput({
        field: `config.${key}`,
        problem: "it cannot be set for one thread; set it in config.toml or with -c",
      })
    }
    const projects = { ...config.projects, ...requested.projects }
    return {
      ...(tools.length < offered.length && { tools }),
      ...(cwd !== undefined && config.approval_policy == null && settingsInFolder({ projects }, cwd)),
    }
  }

/** The first key that asks for more than the server already enforces on the thread's `tools`. */
function serverWideKey(requested: RequestConfig, config: Config, agent: Agent, tools: string[]): string | undefined {
  if (removesVariables(requested, agent)) return "shell_environment_policy"
  const maxAgents = maxAgentsOf(config) ?? DEFAULT_MAX_AGENTS
  if (tools.includes("agents") && (maxAgentsOf(requested) ?? maxAgents) < maxAgents) return "agents"
  const [wantedDomains, domains] = [requested, config].map((each) => each.tools?.web_search?.allowed_domains)
  if (tools.includes("web_search") && differs(wantedDomains, domains)) return "tools.web_search.allowed_domains"
  for (const [name, entry] of agent.mcpEntries) {
    if (!tools.includes(entry)) continue
    if (elicits(config) && !elicits(requested)) return "approval_policy.granular.mcp_elicitations"
    const [wanted, actual] = [requested.mcp_servers[name], config.mcp_servers[name]!]
    const key = SERVER_RESTRICTIONS.find((key) => restricts(wanted?.[key]) && differs(wanted?.[key], actual[key]))
    if (key) return `mcp_servers.${name}.${key}`
  }
  return undefined
}

function removesVariables({ shell_environment_policy: policy }: RequestConfig, { commandEnv }: Agent): boolean {
  const given = Object.entries(commandEnvironment(commandEnv)).filter(([, value]) => value !== undefined)
  return given.some(([name]) => !keepsVariable(policy, name, Object.hasOwn(commandEnv, name)))
}

const restricts = (value: unknown): boolean => value !== false && value !== "approve"

const differs = (wanted: unknown, actual: unknown): boolean =>
  wanted !== undefined && !isDeepStrictEqual(wanted, actual)
