// A namespace's description, which for an MCP server holds its instructions.
import type { FunctionSpec, ToolSpec } from "./model.ts"

export const defaultDescription = (namespace: string): string => `Tools of ${namespace}.`

/** The tools, for a provider that has no namespaces. The first one carries the namespace's description. */
export function describedTools({ name, description, tools }: Extract<ToolSpec, { type: "namespace" }>): FunctionSpec[] {
  const [first, ...others] = tools
  if (!first || !description || description === defaultDescription(name)) return tools
  return [{ ...first, description: `${first.description}\n\nFor all tools of ${name}:\n${description}` }, ...others]
}
