// The agent: it gives each order to a sub-agent, whose refund needs approval.
import { responsesModel, scriptedModel, subAgentTools, tool, type ModelRequest, type ScriptEntry } from "threadloom"
import * as z from "zod"

export const instructions = `You refund orders. If a person asks, spawn one agent for each order, wait for them all and
sum up. If another agent asks, refund the order yourself.`

export const tools = {
  agents: subAgentTools(),
  refund: tool({
    description: "Refunds an order in full",
    input: z.object({ order: z.string() }),
    needsApproval: true,
    run({ order }, { metadata }) {
      console.log(`Refunded order ${order} of ${metadata.tenant}`) // Your payments go here.
      return "Refunded."
    },
  }),
}

/** Follows the instructions without a model. It goes by the conversation alone, so any process can go on with it. */
function script({ input }: ModelRequest): ScriptEntry {
  const [request] = input
  const orders = JSON.stringify(request && "content" in request ? request.content : "").match(/\d+/g) ?? []
  const outputs = input.flatMap((item) => (item.type === "function_call_output" ? [item.output as string] : []))

  if (request?.type === "agent_message") {
    if (outputs.length === 0) return { tool: "refund", input: { order: orders[0] } }
    return `Order ${orders[0]} was ${outputs[0] === "Refunded." ? "refunded" : "not refunded"}.`
  }
  if (orders.length === 0 || orders.length > 6) return "Name one to six orders."
  if (outputs.length === 0)
    return orders.map((order) => ({ tool: "spawn_agent", input: { message: `Refund ${order}` } }))
  if (outputs.length === orders.length) {
    return outputs.map((spawned) => ({ tool: "wait_agent", input: { ids: [JSON.parse(spawned).id] } }))
  }
  const reports = outputs.slice(orders.length).flatMap((waited) => Object.values(JSON.parse(waited).status))
  return reports.map((report) => (report as { completed?: string }).completed ?? "An agent gave up.").join(" ")
}

export const model = process.env.OPENAI_API_KEY
  ? responsesModel({ model: "gpt-5.5" })
  : scriptedModel(script, { keepRequests: false })
