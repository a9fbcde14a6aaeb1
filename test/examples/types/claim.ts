// A whole program with no annotation and no cast.
import { memoryStore, openRuntime, scriptedModel, workflow } from "threadloom"
import * as z from "zod"
import { exactly } from "./exactly.ts"

declare const shop: { order(id: string): Promise<{ note: string; total: number }> }
declare const payments: { refund(order: string, options: { idempotencyKey: string }): Promise<void> }
const DAY = 86_400_000
const [store, model] = [memoryStore(), scriptedModel([])]

const claim = workflow({
  input: z.object({ order: z.string() }),
  async run({ order }, { step, prompt, ask, receive, sleep, agent, say }) {
    const facts = await step("load", () => shop.order(order), { repeatable: true, retries: 3 })
    const { fair } = await prompt("judge", `Is this claim fair? ${facts.note}`, {
      output: z.object({ fair: z.boolean() }),
    })
    const answer = await ask("sign-off", { kind: "approval", reason: `Refund ${facts.total}?` }, { timeoutMs: 2 * DAY })
    if (!fair || answer?.decision !== "accept") return { refunded: false }
    const parcel = await receive("parcel", { timeoutMs: 14 * DAY })
    if (parcel)
      await step("refund", ({ idempotencyKey }) => payments.refund(order, { idempotencyKey }), { repeatable: true })
    await sleep("cool-off", DAY)
    await say("tell", await agent("letter", `Write to the customer about order ${order}.`))
    return { refunded: parcel !== null }
  },
})
const runtime = await openRuntime({ store, model, tasks: { claim } })
const thread = await runtime.start()
const turn = await thread.run("claim", { order: "7" }, { key: "claim-7" })
await runtime.signal(thread.id, "parcel", { weight: 2 }, { key: "scan-1", turnId: turn.id }) // from any process
const { output } = await turn.result()

exactly<{ refunded: boolean } | undefined>()(output)
// @ts-expect-error An order is a string.
await thread.run("claim", { order: 7 })
// @ts-expect-error A field is misspelt.
await thread.run("claim", { order: "7", ordre: "7" })
// @ts-expect-error The input is missing.
await thread.run("claim")
// @ts-expect-error Every handle knows the tasks.
await (await runtime.resume(thread.id)).run("claim", {})
// @ts-expect-error So does a fork's.
await (await runtime.fork(thread.id)).run("claim", {})
