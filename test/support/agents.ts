// Models that play a tree of agents. They answer from the request alone, so any process can carry them on.
import type { ModelRequest } from "../../src/index.ts"

/** The message that began a sub-agent's conversation. */
export function taskOf({ input: [first] }: ModelRequest) {
  return first?.type === "agent_message" && first.content[0]?.type === "input_text" ? first.content[0].text : undefined
}

/** A workflow's sub-agent gets its task as a user's message, so it is told apart by the text. */
export const isChild = ({ input: [first] }: ModelRequest) => JSON.stringify(first).includes('"text":"Child"')

export const outputsOf = ({ input }: ModelRequest) =>
  input.flatMap((item) =>
    item.type === "function_call_output" && typeof item.output === "string" ? [item.output] : [],
  )

export const spawnedIn = (request: ModelRequest) =>
  outputsOf(request).flatMap((output) => /^\{"id":"(.*)"\}$/.exec(output)?.[1] ?? [])

/** Spawns one agent, waits for it, and says what the wait gave. */
export function delegate(request: ModelRequest, message: string) {
  const outputs = outputsOf(request)
  if (outputs.length === 0) return { tool: "spawn_agent", input: { message } }
  return outputs.length === 1 ? { tool: "wait_agent", input: { ids: spawnedIn(request) } } : outputs.at(-1)!
}
