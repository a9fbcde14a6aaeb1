// A claim: the model judges it, a person signs it off, the parcel comes back, and a day later the money goes out.
import { workflow, type WorkflowContext } from "threadloom"
import * as z from "zod"
import { refund } from "./agent.ts"

const DAY = 86_400_000

export const Claim = z.object({ order: z.string().min(1), complaint: z.string().min(1) })
export const Parcel = z.object({ grams: z.number() })
const Judgement = z.object({ fair: z.boolean() })

/** Stands for your shop. */
const shop = {
  order: async (id: string) => (console.log(`Loading order ${id}`), { cents: 4000 }),
  isFraud: async (id: string) => (console.log(`Screening order ${id}`), id === "13"),
}

/** Both versions run this, so it may change only ahead of every open run. */
async function settle({ order, complaint }: z.output<typeof Claim>, context: WorkflowContext) {
  const { step, prompt, ask, receive, sleep, metadata } = context
  const { cents } = await step("load", () => shop.order(order), { repeatable: true, retries: 3 })

  const { fair } = await prompt("judge", `Is this complaint fair? ${complaint}`, { output: Judgement })
  if (!fair) return { outcome: "unfair" }

  const request = { kind: "approval", reason: `Refund ${cents} cents?`, input: { order } } as const
  const answer = await ask("sign-off", request, { timeoutMs: 2 * DAY })
  if (answer?.decision !== "accept") return { outcome: "declined" }

  const parcel = await receive("parcel", { schema: Parcel, timeoutMs: 14 * DAY })
  if (!parcel) return { outcome: "not returned" }

  await sleep("cool-off", DAY)
  await step("refund", (call) => refund(`order ${order} of ${metadata.tenant}`, call), { repeatable: true })
  return { outcome: "refunded", cents }
}

export const claimV1 = workflow({ input: Claim, run: settle })

/** Its new step comes before those that open runs have stored, so it needs a version. Those runs go on as version 1. */
export const claimV2 = workflow({
  version: 2,
  previous: [claimV1],
  input: Claim,
  async run(claim, context) {
    const isFraud = await context.step("screen", () => shop.isFraud(claim.order), { repeatable: true })
    return isFraud ? { outcome: "fraud" } : settle(claim, context)
  },
})
