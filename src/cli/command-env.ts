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

/**
 * The runtime's `commandEnv`, where undefined removes a variable. A policy never adds to what commands inherit. As in
 * Codex, `set` overrules `inherit` and the excluded patterns, but not the included ones.
 */
export function commandEnvOf(policy: z.infer<typeof environmentPolicy> = {}): Record<string, string | undefined> {
  const { inherit = "all", filters = {}, set = {} } = policy
  const filtered = (action: string): string[] => Object.keys(filters).filter((pattern) => filters[pattern] === action)
  const excluded = [...(policy.exclude ?? []), ...filtered("exclude")]
  const included = [...(policy.include_only ?? []), ...filtered("include")]
  const isInherited = (name: string): boolean =>
    (inherit === "all" || (inherit === "core" && CORE.includes(name))) && !matchesAny(name, excluded)
  const isKept = (name: string): boolean =>
    (Object.hasOwn(set, name) || isInherited(name)) && (included.length === 0 || matchesAny(name, included))
  const removed = Object.keys(commandEnvironment(set)).filter((name) => !isKept(name))
  return { ...set, ...Object.fromEntries(removed.map((name) => [name, undefined])) }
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
