// A support desk: triage asks a researcher and hands over to billing, under policies that no agent can talk its way past.
import { agentTool, handoffTool, tool, type Agent, type Hooks, type ToolContext } from "threadloom"
import * as z from "zod"

/** Stands for your own systems. Each call may come again after a crash, with the same key or turn id. */
export interface Books {
  credit(what: string, call: Pick<ToolContext, "idempotencyKey" | "signal">): Promise<unknown>
  bill(record: { turnId: string; tenant?: string; agent?: string | null; tokens: number }): Promise<unknown>
}

export const agents: Record<string, Agent> = {
  triage: {
    instructions: "You are triage. Have the customer's order researched. If they want money, hand over to billing.",
    tools: ["research", "transfer"],
    budget: { tokens: 200_000, toolCalls: 20 },
  },
  billing: {
    description: "Credits and invoices",
    instructions: ({ metadata }) => `You are billing, for ${metadata.tenant}. Credit what the customer asks for.`,
    tools: ["credit"],
    budget: { tokens: 200_000, toolCalls: 20 },
  },
  researcher: {
    description: "Finds the facts about an order",
    instructions: "You are a researcher. Look the order up, and report what you find.",
    tools: ["lookup"],
    budget: { tokens: 50_000 },
  },
}

export const ticketTools = (books: Books) => ({
  research: agentTool("researcher"),
  transfer: handoffTool(["billing"]),
  lookup: tool({
    description: "Looks an order up",
    input: z.object({ order: z.string() }),
    repeatable: true,
    run({ order }, { progress }) {
      progress(`Reading order ${order}`)
      return { order, state: "lost in the post", card: "4111 1111 1111 1111" }
    },
  }),
  credit: tool({
    description: "Credits the customer",
    input: z.object({ dollars: z.number().positive() }),
    repeatable: true,
    async run({ dollars }, call) {
      await books.credit(`${dollars} dollars of ${call.metadata.tenant}`, call)
      return `Credited ${dollars} dollars.`
    },
  }),
})

const withoutCards = (text: string) => text.replace(/\b(?:\d[ -]?){12,18}\d\b(?![\w-])/g, "[card]")

/** A card's number reaches neither the store nor the model, whether a customer types it or a tool finds it. */
const redaction: Hooks = {
  beforeInput: ({ input }) => ({
    input: input.map((part) => (part.type === "text" ? { type: "text", text: withoutCards(part.text) } : part)),
  }),
  afterTool: ({ tool, output }) => (tool === "lookup" ? { output: withoutCards(output) } : undefined),
}

const spendingPolicy: Hooks = {
  beforeTool({ tool, input }) {
    if (tool !== "credit" || input.dollars <= 100) return undefined
    return input.dollars > 1000 ? { deny: "No credit may be over 1,000 dollars." } : { ask: "Over 100 dollars" }
  },
}

/** A sub-agent's turn has a record of its own, under the same tenant. */
const metering = (books: Books): Hooks => ({
  afterTurn: ({ id, usage }, { metadata, settings }) =>
    books.bill({ turnId: id, tenant: metadata.tenant, agent: settings.agent, tokens: usage.totalTokens }),
})

export const hooks = (books: Books): Hooks[] => [redaction, spendingPolicy, metering(books)]
