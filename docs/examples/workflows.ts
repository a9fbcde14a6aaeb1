// A refund claim as a workflow. Each of its three runtimes could be another process, days after the last.
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { openRuntime, scriptedModel, sqliteStore, workflow, type OutputOf } from "threadloom"
import * as z from "zod"

const DAY = 86_400_000
const shop = { order: async (id: string) => (console.log(`Loading order ${id}`), { total: 40, note: "It is torn." }) }
const payments = { refund: async (total: number, _key: string) => console.log(`Refunding ${total}`) }

const claim = workflow({
  input: z.object({ order: z.string() }),
  async run({ order }, { step, prompt, ask, receive, say }) {
    const { total, note } = await step("load", () => shop.order(order), { repeatable: true, retries: 3 })

    const { fair } = await prompt("judge", `Is this claim fair? ${note}`, { output: z.object({ fair: z.boolean() }) })
    if (!fair) return { refunded: 0 }

    const answer = await ask("sign-off", { kind: "approval", reason: `Refund ${total}?` }, { timeoutMs: 2 * DAY })
    if (answer?.decision !== "accept") return { refunded: 0 }

    const parcel = await receive("parcel", { timeoutMs: 14 * DAY })
    if (!parcel) return { refunded: 0 }

    await step("refund", ({ idempotencyKey }) => payments.refund(total, idempotencyKey), { repeatable: true })
    await say("tell", `Order ${order} is refunded.`)
    return { refunded: total }
  },
})

const folder = mkdtempSync(join(tmpdir(), "claims-"))
const model = scriptedModel(['{"fair":true}'])
const open = () => openRuntime({ store: sqliteStore(join(folder, "claims.db")), model, tasks: { claim } })

// The claim comes in, and runs until it has to wait.
const monday = await open()
const thread = await monday.start()
const turn = await thread.run("claim", { order: "7" }, { key: "claim-7" })
for await (const event of turn.events()) if (event.type === "waiter.opened") break
await monday.close()

// A manager finds it in the inbox.
const tuesday = await open()
for (const waiter of (await tuesday.waiters({ kind: "approval" })).data) {
  await tuesday.answer(waiter.id, { decision: "accept" }, { by: "ann" })
}
await tuesday.close()

// The warehouse's webhook says that the parcel is back.
const friday = await open()
await friday.signal(thread.id, "parcel", { grams: 900 }, { key: "scan-1" })
const { text, output } = await friday.turn<OutputOf<typeof claim>>(thread.id, turn.id).result()
console.log(text, output)
await friday.close()

rmSync(folder, { recursive: true })
