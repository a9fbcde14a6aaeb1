import { describe, expect, it } from "vitest"
import * as z from "zod"
import { workflow } from "../../src/index.ts"
import { DURABLE_STORES, lines, open, openThread, spyTool, until } from "../support/runtime.ts"
import { waitOf } from "./support.ts"

const refundWith = (log, options = {}) =>
  workflow({
    description: "Refunds an order",
    input: z.object({ order: z.string() }),
    async run({ order }, { ask, receive, step }) {
      try {
        await ask("lead", { kind: "approval" })
        await receive("parcel")
      } catch (error) {
        await step("undo", () => log.push(`undo ${order}`), { cleanup: true })
        throw error
      }
      return step("pay", () => (log.push(`pay ${order}`), { paid: order }))
    },
    ...options,
  })
const call = (order) => ({ tool: "refund", input: { order } })

describe("a workflow as a tool", () => {
  it("parks its turn, which a crash does not end whatever `recovery` says", async () => {
    const log = []
    const options = { tools: { refund: refundWith(log) }, recovery: "interrupt", store: DURABLE_STORES.sqlite() }
    const first = await openThread([call("7")], options)
    const turn = await first.thread.send("Refund")
    await first.runtime.answer((await waitOf(turn, "lead")).id, { decision: "accept" })
    await waitOf(turn, "parcel")
    await first.crash()

    const { runtime, model } = await open(["Done"], options)
    await runtime.signal(turn.threadId, "parcel")
    expect((await runtime.turn(turn.threadId, turn.id).result()).text).toBe("Done")
    expect([lines(model.requests[0].input).at(-1), log]).toEqual(['output: {"paid":"7"}', ["pay 7"]])
  })

  it("runs beside other calls of itself, and bad arguments go to the model", async () => {
    const log = []
    const { runtime, thread, model } = await openThread([[call("1"), call("2"), call(3)], "Done"], {
      tools: { refund: refundWith(log) },
    })
    const turn = await thread.send("Refund")
    for (const _ of "ab") await runtime.signal(thread.id, "parcel")
    for await (const { type, waiter } of turn.events()) {
      if (type === "waiter.opened" && waiter.kind === "approval")
        await runtime.answer(waiter.id, { decision: "accept" })
    }
    expect(log.map(String).sort()).toEqual(["pay 1", "pay 2"])
    expect(lines(model.requests[1].input).at(-1)).toMatch(/^output: Error: invalid input: order/)
  })

  it.each(["send", "prompt"])(
    "compensates when the turn of a %s is interrupted, and no other call runs",
    async (way) => {
      const [log, look] = [[], spyTool({ needsApproval: true })]
      const job = workflow({ run: (_, { prompt }) => prompt("a", "Refund") })
      const { thread } = await openThread([[call("7"), { tool: "look" }]], {
        tools: { refund: refundWith(log), look },
        tasks: { job },
      })
      const turn = await (way === "send" ? thread.send("Refund") : thread.run("job"))
      await Promise.all([waitOf(turn, "lead"), waitOf(turn, "look")])
      await thread.interrupt()
      expect([(await turn.result()).status, log, look.runs]).toEqual(["interrupted", ["undo 7"], []])
    },
  )

  it("needs a description, and has no prompt", async () => {
    await expect(open([], { tools: { bare: workflow({ run() {} }) } })).rejects.toThrow(
      "tools.bare: a workflow needs a description",
    )
    const asking = workflow({ description: "Asks", run: (_, { prompt }) => prompt("a", "Hi") })
    const { thread, model } = await openThread([{ tool: "asking" }, "Done"], { tools: { asking } })
    await (await thread.send("Go")).result()
    expect(lines(model.requests[1].input).at(-1)).toContain("prompt is not for a tool")
  })
})

describe("in the background", () => {
  async function detached(store) {
    const options = { tools: { refund: refundWith([], { background: true }) }, ...(store && { store }) }
    const opened = await openThread([call("7"), "Started", "Chatting"], options)
    await (await opened.thread.send("Refund")).result()
    const { id } = JSON.parse(opened.model.requests[1].input.at(-1).output)
    const { waiter } = await until(opened.runtime.events(id), "waiter.opened")
    return { ...opened, options, id, waiter }
  }

  it("leaves the conversation free, and its result comes once as input, also after a crash", async () => {
    const first = await detached(DURABLE_STORES.sqlite())
    expect((await (await first.thread.send("Meanwhile")).result()).text).toBe("Chatting")
    await first.crash()

    const { runtime, model } = await open(["It is refunded"], first.options)
    await runtime.answer(first.waiter.id, { decision: "accept" })
    await runtime.signal(first.id, "parcel")
    await until(
      runtime.events(first.thread.id),
      "turn.completed",
      ({ turn }) => turn.items[0]?.text === "It is refunded",
    )
    expect(JSON.stringify(model.requests[0].input.at(-1))).toMatch(/refund.*paid.*7/)
    await runtime.close()
    expect((await (await open([], first.options)).runtime.turns(first.thread.id)).data).toHaveLength(3)
  })

  it("ends with its parent's thread, which it does not set to work again", async () => {
    const { runtime, thread, id } = await detached()
    await thread.close()
    expect([(await runtime.turns(id)).data[0].status, (await runtime.turns(thread.id)).data.length]).toEqual([
      "interrupted",
      1,
    ])
  })
})

describe("concurrency", () => {
  function tickets(concurrency) {
    const [opened, counts] = [[], { open: 0, most: 0 }]
    const ticket = workflow({
      concurrency,
      async run({ id, isLast }, { step, receive, continueAsNew }) {
        if (isLast) return step("close", () => counts.open--)
        await step("open", () => ((counts.most = Math.max(counts.most, ++counts.open)), opened.push(id)))
        await receive("done")
        return continueAsNew({ id, isLast: true })
      },
    })
    return { opened, counts, tasks: { ticket } }
  }
  async function queue(runtime, ids) {
    const turns = []
    for (const id of ids) {
      const thread = await runtime.start()
      turns.push(await thread.run("ticket", { id }))
      // The thread has joined the line once it takes the next submission.
      await thread.state()
    }
    return turns
  }

  it("bounds the open runs of all processes, parked ones too, starts them in order, and lasts through continueAsNew", async () => {
    const { opened, counts, tasks } = tickets(2)
    const options = { tasks, store: DURABLE_STORES.sqlite(), idleMs: 1 }
    const [a, b] = [await open([], options), await open([], options)]
    const turns = [...(await queue(a.runtime, [1, 2, 3])), ...(await queue(b.runtime, [4, 5]))]
    for (const turn of turns) {
      await waitOf(turn, "done")
      await b.runtime.signal(turn.threadId, "done")
      await a.runtime.turn(turn.threadId, (await turn.result()).nextTurnId).result()
    }
    expect([opened, counts]).toEqual([[1, 2, 3, 4, 5], { open: 0, most: 2 }])
  })

  it("gives the place of a closed thread to the next, with no poll", async () => {
    const { opened, tasks } = tickets(1)
    const { runtime } = await open([], { tasks, pollMs: 600_000 })
    const turns = await queue(runtime, [1, 2, 3])
    await waitOf(turns[0], "done")
    for (const at of [1, 0]) await (await runtime.resume(turns[at].threadId)).close()
    await waitOf(turns[2], "done")
    expect(opened).toEqual([1, 3])
  })
})
