import { describe, expect, it } from "vitest"
import { fallbackModel, ModelFailed, scriptedModel, subAgentTools, workflow } from "../../src/index.ts"
import { testRuntime } from "../../src/testing/index.ts"
import { delegate, taskOf } from "../support/agents.ts"
import {
  DURABLE_STORES,
  failureOf,
  forever,
  gate,
  open,
  openThread,
  spyTool,
  turnsOf,
  until,
  waiterOf,
} from "../support/runtime.ts"
import { outage } from "./outage.ts"

const ask = async (thread, text = "Hi") => (await thread.send(text)).result()
const statuses = async (runtime, query) =>
  (await runtime.findTurns({ sortDirection: "asc", ...query })).data.map(({ status }) => status)
const costing = (inputTokens, text = "Ok") => [text, { usage: { inputTokens } }]

it.each(Object.entries(DURABLE_STORES))("after an outage on %s, 200 turns are found and retried", async (_, store) => {
  const { options, failAndRetry } = outage()
  await failAndRetry((await open([], { ...options, store: store() })).runtime)
})

describe("findTurns", () => {
  it("follows a turn from queued through running and parked to its end", async () => {
    const held = gate()
    const { runtime, thread } = await openThread([[held.opened, { tool: "pay" }], "Done", new Error("no")], {
      tools: { pay: spyTool({ needsApproval: true }) },
    })
    const [first, second] = [await thread.send("One"), await thread.send("Two", { ifBusy: "queue" })]
    const seen = [await statuses(runtime)]
    held.open()
    const waiter = await waiterOf(first)
    seen.push(await statuses(runtime, { status: ["parked", "running"] }))
    await runtime.answer(waiter.id, { decision: "accept" })
    await second.result()
    expect([...seen, await statuses(runtime)]).toEqual([["running", "queued"], ["parked"], ["completed", "failed"]])
    expect((await runtime.findTurns({ status: "failed" })).data).toMatchObject([
      { threadId: thread.id, turnId: second.id, task: "regular", error: { message: "no" } },
    ])
  })

  it("shows a run as stranded while its code is missing, and no longer once it goes on", async () => {
    const store = DURABLE_STORES.sqlite()
    const flow = (version) =>
      workflow({ version, run: async (_, { receive }) => [await receive("go"), await receive("end")] })
    const old = await openThread([], { store, tasks: { flow: flow(1) } })
    const turn = await old.thread.run("flow")
    await waiterOf(turn)
    await old.runtime.close()

    const lacking = await open([], { store, tasks: { flow: flow(2) } })
    await lacking.runtime.signal(turn.threadId, "go")
    await expect.poll(() => statuses(lacking.runtime, { task: "flow" })).toEqual(["stranded"])
    expect((await lacking.runtime.findTurns()).data[0].error.message).toContain("lacks version 1")
    lacking.errors.length = 0
    await lacking.runtime.close()
    const { runtime } = await open([], { store, tasks: { flow: flow(1) } })
    await expect.poll(() => statuses(runtime)).toEqual(["parked"])
  })

  it("shows a turn that a crash has ended as interrupted before its thread is loaded, and it can be retried", async () => {
    const store = DURABLE_STORES.sqlite()
    const old = await openThread([[forever()]], { store, recovery: "interrupt" })
    const turn = await old.thread.send("Go")
    await old.crash()
    const { runtime } = await open(["Done"], { store })
    expect([
      await statuses(runtime, { status: "running" }),
      await statuses(runtime, { status: "interrupted" }),
    ]).toEqual([[], ["interrupted"]])
    expect((await (await (await runtime.resume(turn.threadId)).retry(turn.id)).result()).text).toBe("Done")
  })
})

describe("usage", () => {
  it("counts each token once across a fork, a revert and a compaction, by the model that answered", async () => {
    const down = new ModelFailed({ message: "down", info: "other", retryable: true })
    const first = scriptedModel([costing(1), costing(20), down, costing(4000, "Summary")], { name: "first" })
    const model = fallbackModel([first, scriptedModel([costing(300)], { name: "second" })])
    const { runtime, thread } = await openThread([], { model }, { metadata: { tenant: "acme" } })
    await ask(thread)
    await thread.revert((await ask(thread)).id)
    const fork = await runtime.fork(thread.id, { metadata: { tenant: "globex" } })
    await ask(fork)
    await (await fork.compact()).result()
    const totals = async (query) =>
      (await runtime.usage(query)).map(({ group, usage, turns }) => [group, usage.totalTokens, turns])
    expect(await totals()).toEqual([[null, 4321, 4]])
    expect(await totals({ groupBy: "tenant" })).toEqual([
      ["globex", 4300, 2],
      ["acme", 21, 2],
    ])
    expect(await totals({ groupBy: "model", metadata: { tenant: "globex" } })).toEqual([
      ["first", 4000, 1],
      ["second", 300, 1],
    ])
    expect([await totals({ sinceMs: Date.now() + 1 }), await totals({ groupBy: "constructor" })]).toEqual([
      [],
      [[null, 4321, 4]],
    ])
  })

  it("includes what an open turn has used so far", async () => {
    const { runtime, thread } = await openThread([[{ tool: "pay" }, { usage: { inputTokens: 7 } }]], {
      tools: { pay: spyTool({ needsApproval: true }) },
    })
    await waiterOf(await thread.send("Go"))
    expect(await runtime.usage()).toMatchObject([{ usage: { totalTokens: 7 }, turns: 1 }])
  })
})

describe("cancel", () => {
  it("takes a queued turn out for good, leaves the others alone, and does nothing to one that has ended", async () => {
    const store = DURABLE_STORES.sqlite()
    const old = await openThread([[forever()]], { store })
    const first = await old.thread.send("One")
    const [second, third] = [
      await old.thread.send("Two", { ifBusy: "queue" }),
      await old.thread.send("Three", { ifBusy: "queue" }),
    ]
    await old.thread.steer("More")
    const waiting = second.result()
    expect(
      (await old.runtime.pending(old.thread.id)).map(({ type, input, turnId }) => [type, input[0].text, turnId]),
    ).toEqual([
      ["steering", "More", first.id],
      ["queued", "Two", second.id],
      ["queued", "Three", third.id],
    ])
    expect([await second.cancel(), (await waiting).status, await second.cancel()]).toEqual([true, "interrupted", false])
    await old.crash()

    const { runtime } = await open(() => "Done", { store })
    await runtime.turn(old.thread.id, third.id).result()
    expect((await turnsOf(runtime, old.thread.id)).map(({ id, status }) => [id, status])).toEqual([
      [first.id, "completed"],
      [third.id, "completed"],
    ])
    expect([
      await runtime.turn(old.thread.id, first.id).cancel(),
      (await runtime.turn(old.thread.id, second.id).result()).status,
    ]).toEqual([false, "interrupted"])
  })

  it("of a run that waits for its concurrency gives its place to the next", async () => {
    const { runtime } = await open([], {
      tasks: { flow: workflow({ concurrency: 1, run: (_, { receive }) => receive("go") }) },
    })
    const runs = []
    for (let count = 0; count < 3; count++) runs.push(await (await runtime.start()).run("flow"))
    await waiterOf(runs[0])
    expect([await runs[1].cancel(), await runs[0].cancel()]).toEqual([true, true])
    await waiterOf(runs[2])
    expect((await statuses(runtime, { status: "interrupted" })).length).toBe(2)
  })
})

describe("update", () => {
  it("moves a thread, its sub-agents, turns and schedules to another tenant, from any process", async () => {
    const [store, tenants] = [DURABLE_STORES.sqlite(), []]
    const who = spyTool({ needsApproval: true, run: (_, { metadata }) => tenants.push(metadata) })
    const script = (request) =>
      taskOf(request) ? (request.input.length > 1 ? "Done" : { tool: "who" }) : delegate(request, "Go")
    const { runtime, thread } = await openThread(
      script,
      { store, tools: { who, agents: subAgentTools() } },
      { metadata: { tenant: "acme", old: "x" } },
    )
    const asked = until(runtime.events(), "waiter.opened", ({ waiter }) => waiter.kind === "approval")
    const turn = await thread.send("Go")
    await runtime.schedule("later", { everyMs: 3_600_000, threadId: thread.id, send: "Hi" })
    const { waiter } = await asked

    const { runtime: admin } = await open([], { store, model: undefined })
    await admin.update(thread.id, { metadata: { tenant: "globex", old: null } })
    const metadata = { tenant: "globex" }
    const pages = [
      await admin.list({ metadata }),
      await admin.findTurns({ metadata }),
      await admin.schedules({ metadata }),
    ]
    expect([...pages.map(({ data }) => data.length), await admin.countWaiters({ metadata, kind: "approval" })]).toEqual(
      [2, 2, 1, 1],
    )
    await admin.answer(waiter.id, { decision: "accept" }, { metadata })
    await turn.result()
    expect(tenants).toEqual([metadata])
    expect(await failureOf(admin.update(thread.id, { metadata: { tenant: 1 } }))).toMatchObject({
      field: "metadata.tenant",
    })
  })
})

it("the time that a call waits for approval is not the tool's, across a crash", async () => {
  const pay = spyTool({ needsApproval: true })
  await using kit = await testRuntime({ model: scriptedModel([{ tool: "pay" }, "Paid"]), tools: { pay } })
  const turn = await (await kit.runtime.start()).send("Pay")
  const waiter = await waiterOf(turn)
  await kit.advance(3_600_000)
  await kit.restart()
  await kit.runtime.answer(waiter.id, { decision: "accept" })
  const { items } = await kit.runtime.turn(turn.threadId, turn.id).result()
  expect(items.find(({ tool }) => tool === "pay")).toMatchObject({ status: "completed", durationMs: 0 })
})
