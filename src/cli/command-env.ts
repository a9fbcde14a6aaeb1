// The variables that commands get under `shell_environment_policy`.
import * as z from "zod"
import { commandEnvironment } from "../tools/exec/environment.ts"

const patterns = z.array(z.string()).optional()

export const environmentPolicy = z.object({
  inherit: z.enum(["all", "core", "none"]).optional(),
  exclude: patterns,
  include_only: patterns,
  filters: z.record(z.string(), z.enum(["include", "exclude"])).optional(),
  set: z.record(z.string(), z.string()).optional(),
})

const CORE = ["PATH", "SHELL", "TMPDIR", "TEMP", "TMP", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "USER"]

type Policy = z.infer<typeof environmentPolicy>

/** The runtime's `commandEnv`, where undefined removes a variable. A policy never adds to what commands inherit. */
export function commandEnvOf(policy: Policy = {}): Record<string, string | undefined> {
  const { set = {} } = policy
  const names = Object.keys(commandEnvironment(set))
  const removed = names.filter((name) => !keepsVariable(policy, name, Object.hasOwn(set, name)))
  return { ...set, ...Object.fromEntries(removed.map((name) => [name, undefined])) }
}

/** As in Codex, `set` overrules `inherit` and the excluded patterns, but not the included ones. */
export function keepsVariable(policy: Policy | undefined, name: string, isSet: boolean): boolean {
  const { inherit = "all", filters = {}, exclude = [], include_only = [] } = policy ?? {}
  const filtered = (action: string): string[] => Object.keys(filters).filter((pattern) => filters[pattern] === action)
  const included = [...include_only, ...filtered("include")]
  if (included.length > 0 && !matchesAny(name, included)) return false
  const isInherited = inherit === "all" || (inherit === "core" && CORE.includes(name))
  return isSet || (isInherited && !matchesAny(name, [...exclude, ...filtered("exclude")]))
}

/** `*` stands for any text and `?` for one character. Case does not count. */
const matchesAny = (name: string, patterns: readonly string[]): boolean =>
  patterns.some((pattern) => {
    const source = pattern
      .replace(/[^\w*?]/g, "\\$&")
      .replaceAll("?", ".")
      .replace(/\*+/g, ".*")
    return new RegExp(`^${source}$`, "i").test(name)
  })
