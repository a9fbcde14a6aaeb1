// The support desk of docs/examples/service, crashed at every point.
import { expect, it } from "vitest"
import { scriptedModel } from "threadloom"
import { crashTest } from "threadloom/testing"
import { ticketScript } from "../../docs/examples/service/ticket-script.ts"
import { agents, hooks, ticketTools } from "../../docs/examples/service/tickets.ts"

it("a ticket is credited once, as corrected, and each of its turns is billed, wherever the process dies", async () => {
  const { crashPoints } = await crashTest(() => {
    const [credits, bills] = [new Map(), new Map()]
    const books = {
      credit: async (what, { idempotencyKey }) => credits.set(idempotencyKey, what),
      bill: async ({ turnId, agent, tokens }) => bills.set(turnId, `${agent} ${tokens}`),
    }
    const model = scriptedModel(ticketScript)
    return {
      options: {
        model,
        agents,
        tools: ticketTools(books),
        hooks: hooks(books),
        fairness: { by: "tenant", maxRunning: 1 },
      },
      async play(runtime) {
        const thread = await runtime.start({ key: "t", agent: "triage", metadata: { tenant: "acme" } })
        const turn = await thread.send("Order 7 is lost. Put 400 dollars on 5500 0000 0000 0004.", { key: "m" })
        for await (const { type, waiter } of turn.events()) {
          if (type === "waiter.opened" && waiter.kind === "approval")
            await runtime.answer(waiter.id, { decision: "accept", input: { dollars: 250 } })
        }
        return turn.result()
      },
      check({ items }) {
        expect([[...credits.values()], [...bills.values()].sort((a, b) => a.localeCompare(b))]).toEqual([
          ["250 dollars of acme"],
          ["billing 400", "researcher 200"],
        ])
        expect(items.at(-1)).toMatchObject({ agent: "billing", text: expect.stringContaining("Credited 250") })
        expect(JSON.stringify([items, model.requests])).not.toMatch(/4111 1111|5500 0000/)
      },
    }
  })
  expect(crashPoints).toBeGreaterThan(50)
}, 180_000)
