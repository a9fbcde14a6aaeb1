// Agents that spawn without end, at 100 tokens a response.
import { expect } from "vitest"
import { subAgentTools } from "../../src/index.ts"

export const BUDGET = { tokens: 3000 }
export const tools = { agents: subAgentTools({ maxDepth: 1000, maxAgents: 1000 }) }
export const SPAWNING = [{ tool: "spawn_agent", input: { message: "Go" } }, { usage: { inputTokens: 100 } }]

/** Waits until no thread of the store has a turn open, and gives each thread's result. */
export async function resultsOfTree(runtime, rootId) {
  const [{ id }] = (await runtime.turns(rootId)).data
  const result = await runtime.turn(rootId, id).result()
  const children = (await runtime.list({ parentThreadId: rootId, limit: 100 })).data
  return [result, ...(await Promise.all(children.map((child) => resultsOfTree(runtime, child.id)))).flat()]
}

/** Each agent may have one request on its way when the budget runs out. */
export function expectStopped(results) {
  const spent = results.reduce((sum, { usage }) => sum + usage.totalTokens, 0)
  expect(new Set(results.map(({ error }) => error?._tag))).toEqual(new Set(["BudgetExceeded"]))
  expect(results.length).toBeGreaterThan(4)
  expect(spent).toBeLessThan(BUDGET.tokens + 100 * results.length)
  expect(results.length).toBeLessThanOrEqual(BUDGET.tokens / 100)
}
