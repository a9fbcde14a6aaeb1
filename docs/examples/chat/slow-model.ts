// Stands in for a real model. It writes slowly, so that there is time to reload the page in the middle of an answer.
import { setTimeout } from "node:timers/promises"
import { scriptedModel, type Model } from "threadloom"

const script = scriptedModel(({ input }) => {
  const last = JSON.stringify(input.at(-1))
  if (!last.includes('"role":"user"'))
    return last.includes("refunded") ? "Your money is on its way." : "I have left it."
  const order = /order\D{0,12}(\d+)/i.exec(last)?.[1]
  if (!order) return "Which order is it? Tell me, as in: order 12."
  const text = `I am sorry that order ${order} never came. The carrier has lost it, so I can refund it in full if you agree.`
  return [text, { tool: "refund", input: { order } }]
})

export const slowModel: Model = {
  ...script,
  async *stream(request, signal) {
    for await (const event of script.stream(request, signal)) {
      if (event.type === "delta") await setTimeout(150, undefined, { signal })
      yield event
    }
  },
}
