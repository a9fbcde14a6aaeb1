// The keys of Codex's configuration that take something from the agent. Each is obeyed or refused.
import { sep } from "node:path"
import * as z from "zod"
import type { ThreadSettings } from "../protocol/settings.ts"
import { bounded } from "../runtime/shapes.ts"
import { environmentPolicy } from "./command-env.ts"

/** The limits of each table that is read, such as `mcp_servers`. */
export const TABLE_LIMITS = { nesting: 64, values: 10_000, bytes: 2 ** 20 }

/** Measured first, since zod overflows the stack on very many wrong members. */
export const tableOf = <Value>(value: z.ZodType<Value>) => bounded(z.record(z.string(), value), TABLE_LIMITS)
const section = <Shape extends z.ZodRawShape>(shape: Shape) => bounded(z.object(shape), TABLE_LIMITS).optional()

const flag = z.boolean().optional()
const count = z.uint32().optional()
/** `name = true` is short for `name.enabled = true`. */
const toggle = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z
    .preprocess(
      (enabled) => (typeof enabled === "boolean" ? { enabled } : enabled),
      z.object({ enabled: flag, ...shape }),
    )
    .optional()

const hookGroups = z.array(z.object({ hooks: z.array(z.object({ async: flag })).default([]) })).optional()

export const restrictions = z.object({
  agents: section({ enabled: flag, max_depth: count, max_threads: count, max_concurrent_threads_per_session: count }),
  default_permissions: z.string().optional(),
  features: section({
    shell_tool: flag,
    unified_exec: flag,
    multi_agent: flag,
    collab: flag,
    multi_agent_v2: toggle({ max_concurrent_threads_per_session: count }),
    hooks: flag,
    codex_hooks: flag,
    network_proxy: toggle({ domains: z.unknown().optional(), unix_sockets: z.unknown().optional() }),
    rollout_budget: toggle({}),
  }),
  // These can stop a prompt, a request or a call, or withhold its result.
  hooks: section({
    UserPromptSubmit: hookGroups,
    PreModelRequest: hookGroups,
    PreToolUse: hookGroups,
    PermissionRequest: hookGroups,
    PostToolUse: hookGroups,
  }),
  permissions: tableOf(z.unknown()).optional(),
  projects: tableOf(z.object({ trust_level: z.string().optional() })).optional(),
  shell_environment_policy: bounded(environmentPolicy, TABLE_LIMITS).optional(),
  tools: section({
    update_plan: toggle({}),
    experimental_request_user_input: toggle({}),
    web_search: toggle({ allowed_domains: z.array(z.string()).optional() }),
  }),
  web_search: z.string().optional(),
})

type Restrictions = z.infer<typeof restrictions>

export function maxAgentsOf({ agents, features }: Restrictions): number | undefined {
  const limits = [
    agents?.max_threads,
    agents?.max_concurrent_threads_per_session,
    features?.multi_agent_v2?.max_concurrent_threads_per_session,
  ].filter((limit) => limit !== undefined)
  return limits.length > 0 ? Math.min(...limits) : undefined
}

/** The built-in tools that are turned off, by their names in the runtime's `tools`. */
export function disabledTools(config: Restrictions): string[] {
  const { agents, features, tools } = config
  const hasAgents = agents?.enabled !== false && (features?.multi_agent ?? features?.collab) !== false
  const isEnabled = {
    exec_command: features?.shell_tool,
    write_stdin: features?.shell_tool !== false && features?.unified_exec,
    update_plan: tools?.update_plan?.enabled,
    request_user_input: tools?.experimental_request_user_input?.enabled,
    web_search: config.web_search !== "disabled" && tools?.web_search?.enabled,
    agents:
      (hasAgents || features?.multi_agent_v2?.enabled === true) && agents?.max_depth !== 0 && maxAgentsOf(config) !== 0,
  }
  return Object.entries(isEnabled).flatMap(([name, enabled]) => (enabled === false ? [name] : []))
}

/** As in Codex, an untrusted folder changes the default approval policy. The nearest entry above `cwd` counts. */
export function settingsInFolder({ projects = {} }: Restrictions, cwd: string): Partial<ThreadSettings> {
  const withSlash = (folder: string): string => (folder.endsWith(sep) ? folder : folder + sep)
  const [nearest] = Object.keys(projects)
    .filter((folder) => projects[folder]!.trust_level && withSlash(cwd).startsWith(withSlash(folder)))
    .sort((a, b) => b.length - a.length)
  return nearest !== undefined && projects[nearest]!.trust_level === "untrusted" ? { approvalPolicy: "untrusted" } : {}
}

interface Unenforced {
  key: string
  problem: string
}

export function checkEnforced(config: Restrictions): void {
  const unenforced = unenforcedIn(config)
  if (unenforced) throw new Error(`${unenforced.key} in config.toml or -c: ${unenforced.problem}`)
}

/** The first restriction that nothing here can enforce. */
export function unenforcedIn(config: Restrictions): Unenforced | undefined {
  const { features, hooks = {} } = config
  const gate = Object.entries(hooks).find(([, groups]) =>
    groups?.some((group) => group.hooks.some((hook) => !hook.async)),
  )
  if (gate && (features?.hooks ?? features?.codex_hooks) !== false) {
    return {
      key: `hooks.${gate[0]}`,
      problem: "hooks are not run, and this one can stop the agent; to do without them, set features.hooks=false",
    }
  }
  if (features?.rollout_budget?.enabled) {
    return { key: "features.rollout_budget", problem: "a token budget is not enforced; to do without, set it to false" }
  }
  if (features?.network_proxy?.enabled && denies(features.network_proxy)) {
    return {
      key: "features.network_proxy",
      problem: "the sandbox gives all of the network or none; to do without, set it to false",
    }
  }
  return unenforcedProfile(config)
}

/** Approval stands in for what a profile does not grant. What it denies, no approval may allow. */
function unenforcedProfile({ default_permissions, permissions = {} }: Restrictions): Unenforced | undefined {
  const seen = new Set<string>()
  let name: unknown = default_permissions
  while (typeof name === "string" && !name.startsWith(":") && !seen.has(name)) {
    seen.add(name)
    if (!Object.hasOwn(permissions, name))
      return { key: "default_permissions", problem: `there is no [permissions.${name}]` }
    const { filesystem, network, extends: parent } = Object(permissions[name]) as Record<string, unknown>
    if (denies([filesystem, network])) {
      const problem = `what permissions.${name} denies is not enforced; to do without, set it to ":workspace"`
      return { key: "default_permissions", problem }
    }
    name = parent
  }
  return undefined
}

/** "none" is the older spelling. */
const denies = (rules: unknown): boolean =>
  typeof rules === "object" && rules !== null ? Object.values(rules).some(denies) : rules === "deny" || rules === "none"
