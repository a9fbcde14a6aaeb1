// The agent: it gives each order to a sub-agent, whose refund needs approval.
import { setTimeout } from "node:timers/promises"
import {
  responsesModel,
  scriptedModel,
  subAgentTools,
  tool,
  type Agent,
  type ModelRequest,
  type ScriptEntry,
  type ToolContext,
} from "threadloom"
import * as z from "zod"
import { ticketScript } from "./ticket-script.ts"

const instructions = `You refund orders. If a person asks, spawn one agent for each order, wait for them all and
sum up. If another agent asks, refund the order yourself. If you are asked whether a complaint is fair, only say so.`

export const refunds: Agent = { instructions, tools: ["agents", "refund"] }

/** Stands for your payment provider, which must take each key once. */
export async function refund(what: string, { idempotencyKey, signal }: Pick<ToolContext, "idempotencyKey" | "signal">) {
  console.log(`Refunding ${what} under the key ${idempotencyKey}`)
  await setTimeout(Number(process.env.REFUND_MS ?? 0), undefined, { signal })
}

export const tools = {
  agents: subAgentTools({ agents: [] }),
  refund: tool({
    description: "Refunds an order in full",
    input: z.object({ order: z.string() }),
    needsApproval: true,
    // A refund that a redeploy cuts off is made again, under the same key.
    repeatable: true,
    async run({ order }, { metadata, idempotencyKey, signal }) {
      await refund(`order ${order} of ${metadata.tenant}`, { idempotencyKey, signal })
      return "Refunded."
    },
  }),
}

/** Follows the instructions without a model. It goes by the conversation alone, so any process can go on with it. */
function script({ input }: ModelRequest): ScriptEntry {
  const [request] = input
  const text = JSON.stringify(request && "content" in request ? request.content : "")
  if (text.includes("Is this complaint fair?")) return JSON.stringify({ fair: /broken|torn|late/.test(text) })

  const orders = text.match(/\d+/g) ?? []
  const outputs = input.flatMap((item) => (item.type === "function_call_output" ? [item.output as string] : []))

  if (request?.type === "agent_message") {
    if (outputs.length === 0) return { tool: "refund", input: { order: orders[0] } }
    if (outputs[0] === "Refunded.") return `Order ${orders[0]} was refunded.`
    return `Order ${orders[0]} ${outputs[0]?.includes("declined") ? "was not refunded" : "needs checking"}.`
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
  : scriptedModel((request) => (request.instructions === instructions ? script : ticketScript)(request), {
      keepRequests: false,
    })
