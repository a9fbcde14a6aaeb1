// An order as a statechart, with its tests: a crash at every commit, and a walk of all its paths.
import assert from "node:assert/strict"
import { test } from "node:test"
import { fromWorkflow, scriptedModel, statechart, type Runtime } from "threadloom"
import { crashTest, pause, testRuntime } from "threadloom/testing"
import { assign, setup } from "xstate"
import { getSimplePaths } from "xstate/graph"
import * as z from "zod"

const DAY = 86_400_000

interface Warehouse {
  ship(order: string, idempotencyKey: string): Promise<void>
}

const orderMachine = (warehouse: Warehouse) =>
  setup({
    types: {} as {
      input: { order: string; note: string }
      context: { order: string; note: string; paid: number }
      events: { type: "PAID"; amount: number }
    },
    actors: {
      judge: fromWorkflow((note: string, { prompt }) =>
        prompt("judge", `Is this order risky? ${note}`, { output: z.object({ risky: z.boolean() }) }),
      ),
      signOff: fromWorkflow((order: string, { ask }) =>
        ask("sign-off", { kind: "approval", reason: `Ship ${order}?` }),
      ),
      ship: fromWorkflow((order: string, { step }) =>
        step("ship", ({ idempotencyKey }) => warehouse.ship(order, idempotencyKey), { repeatable: true }),
      ),
    },
  }).createMachine({
    id: "order",
    context: ({ input }) => ({ ...input, paid: 0 }),
    initial: "open",
    states: {
      open: {
        type: "parallel",
        after: { [7 * DAY]: "expired" },
        onDone: "shipping",
        states: {
          payment: {
            initial: "due",
            states: {
              due: { on: { PAID: { target: "paid", actions: assign({ paid: ({ event }) => event.amount }) } } },
              paid: { type: "final" },
            },
          },
          review: {
            initial: "judging",
            states: {
              judging: {
                invoke: {
                  id: "judge",
                  src: "judge",
                  input: ({ context }) => context.note,
                  onDone: [{ guard: ({ event }) => event.output.risky, target: "signingOff" }, { target: "cleared" }],
                },
              },
              signingOff: {
                invoke: {
                  id: "signOff",
                  src: "signOff",
                  input: ({ context }) => context.order,
                  onDone: [
                    { guard: ({ event }) => event.output.decision === "accept", target: "cleared" },
                    { target: "#order.rejected" },
                  ],
                },
              },
              cleared: { type: "final" },
            },
          },
        },
      },
      shipping: { invoke: { id: "ship", src: "ship", input: ({ context }) => context.order, onDone: "shipped" } },
      shipped: { type: "final" },
      rejected: { type: "final" },
      expired: { type: "final" },
    },
  })

const input = { order: "7", note: "Ship it to a locker abroad." }

async function decide(runtime: Runtime, decision: "accept" | "decline"): Promise<void> {
  for (const waiter of (await runtime.waiters()).data) await runtime.answer(waiter.id, { decision })
}

await test("an order ships once, wherever the process dies", async () => {
  await crashTest(() => {
    const parcels = new Set<string>()
    const order = statechart(orderMachine({ ship: async (_, key) => void parcels.add(key) }))
    return {
      options: { model: scriptedModel(['{"risky":true}']), tasks: { order } },
      async play(runtime, { advance }) {
        const thread = await runtime.start({ key: "order-7" })
        const turn = await thread.run("order", input, { key: "order" })
        await runtime.signal(thread.id, "PAID", { amount: 40 }, { key: "payment-1" })
        await advance(0)
        await decide(runtime, "accept")
        await turn.result()
        return runtime.chart(thread.id, turn.id)
      },
      check: ({ value, context }) => assert.deepEqual([value, context.paid, parcels.size], ["shipped", 40, 1]),
    }
  })
})

// The graph takes the machine's own events too: the results of its actors, and its timer.
const events = [
  { type: "PAID", amount: 40 },
  { type: "xstate.done.actor.judge", output: { risky: true } },
  { type: "xstate.done.actor.judge", output: { risky: false } },
  { type: "xstate.done.actor.signOff", output: { decision: "accept" } },
  { type: "xstate.done.actor.signOff", output: { decision: "decline" } },
  { type: "xstate.done.actor.ship" },
  { type: `xstate.after.${7 * DAY}.order.open` },
] as const

const paths = getSimplePaths(orderMachine({ ship: async () => {} }), {
  input,
  events: events as never,
  serializeState: ({ value }) => JSON.stringify(value),
  toState: ({ status }) => status === "done",
})

for (const { steps } of paths) {
  await test(steps.map(({ state }) => JSON.stringify(state.value)).join(" → "), async () => {
    const [verdict, shipping] = [pause<string>(), pause()]
    const order = statechart(orderMachine({ ship: shipping.here }))
    await using kit = await testRuntime({ model: scriptedModel(verdict.here, { stallMs: 8 * DAY }), tasks: { order } })
    const { threadId, id } = await (await kit.runtime.start()).run("order", input)

    for (const step of steps) {
      const event = step.event as (typeof events)[number] | { type: "xstate.init" }
      if (event.type === "PAID") await kit.runtime.signal(threadId, "PAID", { amount: event.amount })
      else if (event.type === "xstate.done.actor.judge") verdict.release(JSON.stringify(event.output))
      else if (event.type === "xstate.done.actor.signOff") await decide(kit.runtime, event.output.decision)
      else if (event.type === "xstate.done.actor.ship") shipping.release()
      await kit.advance(event.type.startsWith("xstate.after") ? 7 * DAY : 0)
      assert.deepEqual((await kit.runtime.chart(threadId, id)).value, step.state.value)
    }
  })
}
