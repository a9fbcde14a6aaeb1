import * as z from "zod"
import type { AgentControl } from "./handler.ts"

/** A parameter with which the model picks one of these agents. */
export function agentChoice({ named }: AgentControl, names: readonly string[]): z.ZodType<string> {
  const lines = names.map((name) => [name, named.get(name)?.description ?? []].flat().join(": "))
  return z.enum(names).describe(lines.join("\n"))
}
