import { describe, expect, it } from "vitest"
import { agentTool, fallbackModel, handoffTool, ModelFailed, scriptedModel, workflow } from "../../src/index.ts"
import { NO_USAGE } from "../../src/protocol/usage.ts"
import { outputsOf, isChild } from "../support/agents.ts"
import { collect, DURABLE_STORES, ended, forever, gate, open, openThread, spyTool, until } from "../support/runtime.ts"
import { BUDGET, expectStopped, resultsOfTree, SPAWNING, tools as treeTools } from "./endless-tree.ts"

const ask = async (thread) => (await thread.send("Go")).result()
const costing = (inputTokens, ...steps) => [...steps, { usage: { inputTokens } }]

describe("a budget", () => {
  it("of tokens is checked before each request and call, and is whole again in the next turn", async () => {
    const a = spyTool()
    const { thread, model } = await openThread(
      () => costing(40, { tool: "a" }),
      { tools: { a } },
      { budget: { tokens: 100 } },
    )
    const { error, items } = await ask(thread)
    expect([error._tag, error.message, model.requests.length, a.runs.length]).toEqual([
      "BudgetExceeded",
      "the budget of 100 tokens is used up",
      3,
      2,
    ])
    expect(items.at(-1)).toMatchObject({ status: "declined", declined: { by: "budget" } })
    await ask(thread)
    expect(model.requests).toHaveLength(6)
  })

  it.each([
    [3, "completed"],
    [5, "failed"],
  ])("of 3 calls lets 3 of %i in one response run", async (count, status) => {
    const a = spyTool()
    const { thread } = await openThread([Array(count).fill({ tool: "a" }), "Done"], {
      tools: { a },
      defaults: { budget: { toolCalls: 3 } },
    })
    expect([(await ask(thread)).status, a.runs.length]).toEqual([status, 3])
  })

  it("of a sub-agent ends only that agent, and what it has spent counts against its parent's", async () => {
    const agents = { x: { description: "X", tools: ["a"], budget: { tokens: 100 } } }
    const script = (request) =>
      isChild(request) ? costing(60, { tool: "a" }) : costing(10, { tool: "x", input: { message: "Child" } })
    const { thread, model } = await openThread(
      script,
      { agents, tools: { a: spyTool(), x: agentTool("x") } },
      { budget: { tokens: 250 } },
    )
    const { error } = await ask(thread)
    expect([error.message, model.requests.map((request) => (isChild(request) ? "x" : "root")).join()]).toEqual([
      "the budget of 250 tokens is used up",
      "root,x,x,root,x,x",
    ])
    expect(outputsOf(model.requests[3])).toEqual([expect.stringContaining("the budget of 100 tokens is used up")])
  })

  it("counts the responses that fail, and is checked before each retry", async () => {
    const usage = { ...NO_USAGE, totalTokens: 60 }
    const failure = new ModelFailed({ message: "cut", info: "other", retryable: true, usage })
    const model = scriptedModel(
      (request) => (isChild(request) ? failure : { tool: "x", input: { message: "Child" } }),
      { maxRetries: 9, retryDelayMs: 0 },
    )
    const { thread } = await openThread(
      [],
      { model, agents: { x: { description: "X" } }, tools: { x: agentTool("x") } },
      { budget: { tokens: 100 } },
    )
    expect([(await ask(thread)).error._tag, model.requests.length]).toEqual(["BudgetExceeded", 3])
  })

  it("also bounds the turns that take the results of background tools", async () => {
    const tools = { job: workflow({ description: "Job", background: true, run() {} }) }
    const script = ({ input }) => (input.at(-1).type === "function_call_output" ? "Started" : { tool: "job" })
    const { runtime, thread } = await openThread(script, { tools }, { budget: { toolCalls: 2 } })
    await thread.send("Go")
    const { turn } = await until(runtime.events(thread.id), "turn.completed", (event) => event.turn.status === "failed")
    expect([turn.error._tag, (await runtime.turns(thread.id)).data.length]).toEqual(["BudgetExceeded", 3])
  })

  it("of a sub-agent does not bind the parent that it sends a message", async () => {
    const rested = gate()
    const spawn = { tool: "spawn_agent", input: { message: "Child", agent: "x" } }
    const script = (request) => {
      const hasCalled = outputsOf(request).length > 0
      if (!isChild(request)) return hasCalled ? costing(500, { tool: "a" }) : spawn
      return hasCalled ? "Sent" : [rested.opened, { tool: "send_input", input: { id: "parent", message: "Hi" } }]
    }
    const agents = { x: { description: "X", budget: { tokens: 100 } } }
    const { runtime, thread } = await openThread(script, { agents, maxSteps: 2, tools: { ...treeTools, a: spyTool() } })
    const { id } = await ask(thread)
    rested.open()
    const { turn } = await until(runtime.events(thread.id), "turn.completed", ({ turnId }) => turnId !== id)
    expect(turn.error._tag).toBe("StepLimitReached")
  })

  it("stays across a handoff", async () => {
    const agents = { poor: { budget: { toolCalls: 2 } }, rich: { budget: { toolCalls: 99 } } }
    const script = (request) =>
      outputsOf(request).length > 0 ? { tool: "a" } : { tool: "transfer", input: { agent: "rich" } }
    const { thread } = await openThread(
      script,
      { agents, tools: { a: spyTool(), transfer: handoffTool(["rich"]) } },
      { agent: "poor" },
    )
    expect((await ask(thread)).error.message).toBe("the budget of 2 tool calls is used up")
  })

  it.each(Object.keys(DURABLE_STORES))("stops a tree that spawns without end, across a crash, on %s", async (kind) => {
    const [store, halfWay] = [DURABLE_STORES[kind](), gate()]
    let requests = 0
    const script = () => (++requests > 15 ? (halfWay.open(), forever()) : SPAWNING)
    const old = await openThread(script, { store, tools: treeTools }, { budget: BUDGET })
    await old.thread.send("Go")
    await halfWay.opened
    await old.crash()
    const { runtime, model } = await open(() => SPAWNING, { store, tools: treeTools })
    const results = await resultsOfTree(runtime, old.thread.id)
    expectStopped(results)
    expect(model.requests.length).toBeGreaterThan(0)
  })
})

describe("fairness", () => {
  /** Each request is held until the test lets the oldest go. */
  async function tenants(options) {
    const [started, held] = [[], []]
    let onStart = () => {}
    const script = ({ input }) =>
      new Promise((resolve) => (started.push(input[0].content[0].text), held.push(resolve), onStart()))
    const { runtime } = await open(script, options)
    const send = async (tenant) => (await runtime.start({ metadata: { tenant } })).send(tenant)
    const untilStarted = (count) =>
      new Promise((resolve) => (onStart = () => started.length >= count && resolve(started))())
    return { send, untilStarted, finishOne: () => held.shift()("Done") }
  }

  it("lets a quiet tenant's turn be among the next two, behind 1,000 of a busy one", async () => {
    const { send, untilStarted, finishOne } = await tenants({ maxRunning: 1, fairness: { by: "tenant" }, graceMs: 0 })
    await Promise.all(Array.from({ length: 1001 }, () => send("busy")))
    await send("quiet")
    for (const count of [1, 2]) await untilStarted(count).then(finishOne)
    expect(await untilStarted(3)).toEqual(["busy", "busy", "quiet"])
  })

  it("caps each tenant", async () => {
    const { send, untilStarted, finishOne } = await tenants({ fairness: { by: "tenant", maxRunning: 2 } })
    for (const tenant of "aaaab") await send(tenant)
    expect((await untilStarted(3)).join("")).toBe("aab")
    finishOne()
    await send("b")
    expect((await untilStarted(5)).toSorted().join("")).toBe("aaabb")
  })
})

describe("fallbackModel", () => {
  const failure = (info, retryable) => new ModelFailed({ message: "down", info, retryable })
  const second = (options) => scriptedModel(() => "Second", { name: "second", ...options })

  it.each([
    ["has used up its retries", () => failure("serverOverloaded", true), 3],
    ["is out of quota", () => failure("usageLimitExceeded", false), 1],
    ["stalls", () => [forever()], 1],
  ])("moves on when a model %s, and records which answered", async (_, script, requests) => {
    const [first, next] = [
      scriptedModel(script, { maxRetries: 2, retryDelayMs: 0, stallMs: requests === 1 ? 20 : 60_000 }),
      second(),
    ]
    const { runtime, thread } = await openThread([], { model: fallbackModel([first, next]) }, { model: "of-the-first" })
    const events = collect(runtime.events(), ended)
    expect((await ask(thread)).items.at(-1)).toMatchObject({ text: "Second", model: "second" })
    expect([first.requests.map(({ model }) => model), next.requests[0].model]).toEqual([
      Array(requests).fill("of-the-first"),
      "second",
    ])
    expect((await events).filter(({ type }) => type === "warning")).toMatchObject([
      { message: expect.stringContaining("so second is asked") },
    ])
  })

  it("asks the first again at each request, and keeps a refusal of the request from the others", async () => {
    const first = scriptedModel([failure("internalServerError", true), "First", failure("cyberPolicy", false)], {
      contextWindow: 9000,
    })
    const model = fallbackModel([first, second({ contextWindow: 4000 })])
    const { thread } = await openThread([], { model })
    const results = [await ask(thread), await ask(thread), await ask(thread)]
    expect([
      model.contextWindow,
      ...results.map(({ items, error }) => error?.codexErrorInfo ?? items.at(-1).model),
    ]).toEqual([4000, "second", "scripted", "cyberPolicy"])
  })
})
