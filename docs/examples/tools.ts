// A tool that needs approval for large amounts, reads its thread's tenant, and is safe to repeat.
import { memoryStore, openRuntime, scriptedModel, tool } from "threadloom"
import * as z from "zod"

const ledger = new Map<string, string>()

const credit = tool({
  description: "Credits the customer's account",
  input: z.object({ cents: z.int().positive() }),
  needsApproval: ({ cents }) => cents > 5000,
  repeatable: true, // The ledger takes each key once.
  run({ cents }, { idempotencyKey, metadata }) {
    ledger.set(idempotencyKey, `${cents} cents for ${metadata.tenant}`)
    return "Credited."
  },
})

const model = scriptedModel([{ tool: "credit", input: { cents: 9000 } }, "Done."])
await using runtime = await openRuntime({ store: memoryStore(), model, tools: { credit } })
const thread = await runtime.start({ metadata: { tenant: "acme" } })
const turn = await thread.send("Credit me $90.")
for await (const event of turn.events()) {
  if (event.type === "waiter.opened") await runtime.answer(event.waiter.id, { decision: "accept" }, { by: "desk-2" })
}
console.log([...ledger.values()].join())
