// Plays the agents of tickets.ts without a model. It goes by the request alone, so any process can go on with it.
import type { ModelRequest, ScriptEntry } from "threadloom"

export function ticketScript({ instructions, input }: ModelRequest): ScriptEntry {
  const [request] = input
  const text = JSON.stringify(request && "content" in request ? request.content : "")
  const [, order = "?"] = /order (\d+)/i.exec(text) ?? []
  const [, dollars] = /(\d+) dollars/.exec(text) ?? []
  const hasCalled = (name: string) => input.some((item) => item.type === "function_call" && item.name === name)
  const output = input.flatMap((item) => (item.type === "function_call_output" ? [item.output as string] : [])).at(-1)!

  function next() {
    if (instructions?.startsWith("You are a researcher"))
      return hasCalled("lookup") ? `I found ${output}` : { tool: "lookup", input: { order } }
    if (instructions?.startsWith("You are billing"))
      return hasCalled("credit") ? output : { tool: "credit", input: { dollars: Number(dollars) } }
    if (!hasCalled("research")) return { tool: "research", input: { message: `What became of order ${order}?` } }
    return dollars ? { tool: "transfer", input: { agent: "billing" } } : output
  }
  return [next(), { usage: { inputTokens: 90, outputTokens: 10 } }]
}
