import { describe, expect, it } from "vitest"
import { agentTool, handoffTool, memoryStore, openRuntime, scriptedModel, subAgentTools } from "../../src/index.ts"
import { checkReplay } from "../../src/testing/index.ts"
import { outputsOf, spawnedIn, taskOf } from "../support/agents.ts"
import { DURABLE_STORES, failureOf, open, openThread, spyTool, turnsOf, waiterOf } from "../support/runtime.ts"

const seen = ({ requests }) =>
  requests.map(({ instructions, tools }) => [instructions, ...tools.map(({ name }) => name)])
const speakers = (items) =>
  items.flatMap(({ type, agent, text }) => (type === "agentMessage" ? `${agent}: ${text}` : []))
const ask = async (thread, text = "Hi", options = {}) => (await thread.send(text, options)).result()
const tools = () => ({ a: spyTool(), b: spyTool() })

describe("a named agent", () => {
  it("gets a deploy's new instructions from the next turn on, under the same key", async () => {
    const store = DURABLE_STORES.sqlite()
    const start = { key: "k", agent: "x", metadata: { tenant: "acme" } }
    const old = await openThread(
      ["One"],
      { store, tools: tools(), agents: { x: { instructions: "Old", tools: ["a"] } } },
      start,
    )
    await ask(old.thread)
    await old.runtime.close()

    const x = { instructions: async ({ metadata }) => `New, for ${metadata.tenant}` }
    const next = await openThread(["Two"], { store, tools: tools(), agents: { x } }, start)
    await ask(next.thread)
    expect([next.thread.id, seen(old.model), seen(next.model)]).toEqual([
      old.thread.id,
      [["Old", "a"]],
      [["New, for acme", "a", "b"]],
    ])
  })

  it("overrides the defaults, and yields to what start, configure and fork were given", async () => {
    const agents = { x: { instructions: "Agent", effort: "high", tools: ["a"], summary: "concise" } }
    const defaults = { instructions: "Default", summary: "auto", developerInstructions: "Kept" }
    const { runtime, thread, model } = await openThread(
      () => "Ok",
      { agents, defaults, tools: tools() },
      { agent: "x", effort: "low" },
    )
    await ask(thread)
    await thread.configure({ tools: ["b"] })
    await ask(thread)
    await ask(await runtime.fork(thread.id, { instructions: "Fork" }))
    expect((await thread.state()).settings).toMatchObject({
      agent: "x",
      effort: "low",
      summary: "concise",
      developerInstructions: "Kept",
    })
    await thread.configure({ agent: null })
    await ask(thread)
    expect(seen(model)).toEqual([
      ["Agent", "a"],
      ["Agent", "b"],
      ["Fork", "b"],
      ["Default", "b"],
    ])
  })

  it("that becomes the default widens no thread that was started without it", async () => {
    const store = DURABLE_STORES.sqlite()
    const old = await openThread(["One"], { store, tools: tools(), defaults: { tools: [] } })
    await ask(old.thread)
    await old.runtime.close()
    const next = await open(() => "Ok", {
      store,
      tools: tools(),
      agents: { x: { tools: ["a"] } },
      defaults: { agent: "x" },
    })
    await ask(await next.runtime.resume(old.thread.id))
    await ask(await next.runtime.start())
    expect(seen(next.model)).toEqual([[null], [null, "a"]])
  })

  it("that a deploy has removed fails its thread's turns by name, until the thread gets another", async () => {
    const store = DURABLE_STORES.sqlite()
    const pay = spyTool({ needsApproval: true })
    const old = await openThread([{ tool: "pay" }], { store, tools: { pay }, agents: { x: {} } }, { agent: "x" })
    const turn = await old.thread.send("Pay")
    const waiter = await waiterOf(turn)
    await old.runtime.close()

    const options = { store, tools: { pay }, agents: { y: {} } }
    await expect(checkReplay(options)).rejects.toThrow('its agent "x" is gone')
    const { runtime, model } = await open(["Back"], options)
    await runtime.answer(waiter.id, { decision: "accept" })
    const thread = await runtime.resume(old.thread.id)
    const error = { _tag: "AgentNotFound", message: expect.stringContaining('"x"') }
    expect([await runtime.turn(thread.id, turn.id).result(), await ask(thread)]).toMatchObject([{ error }, { error }])
    expect(model.requests).toEqual([])
    await thread.configure({ agent: "y" })
    expect((await ask(thread)).text).toBe("Back")
  })

  it.each([
    [{ agents: { x: { tools: ["nope"] } } }, 'agents.x.tools: this runtime has no tool named "nope"'],
    [{ agents: { x: { model: "nope" } } }, 'agents.x.model: this runtime has no model named "nope"'],
    [{ agents: { x: { instruction: "" } } }, "instruction"],
    [{ defaults: { agent: "nope" } }, 'defaults.agent: this runtime has no agent named "nope"'],
    [{ tools: { t: agentTool("nope") } }, 'tools.t: this runtime has no agent named "nope"'],
    [{ tools: { t: handoffTool(["nope"]) } }, 'tools.t: this runtime has no agent named "nope"'],
    [{ tools: { t: subAgentTools({ agents: ["nope"] }) } }, 'tools.t: this runtime has no agent named "nope"'],
    [{ tools: { t: agentTool("x") }, agents: { x: {} } }, "an agent needs a description"],
    [{ hooks: [{ beforeTools() {} }] }, "beforeTools"],
    [{ hooks: [() => {}] }, "hooks.0"],
    [{ fairness: { key: "tenant" } }, "fairness"],
  ])("is checked when the runtime opens: %#", async (options, message) => {
    await expect(openRuntime({ store: memoryStore(), model: scriptedModel([]), ...options })).rejects.toThrow(message)
  })

  it("that does not exist is refused by start, configure and send", async () => {
    const { runtime, thread } = await openThread([])
    const settings = { agent: "toString" }
    const calls = [runtime.start(settings), thread.configure(settings), thread.send("Hi", { settings })]
    expect(await Promise.all(calls.map(failureOf))).toMatchObject(
      Array(3).fill({ _tag: "InvalidInput", field: "agent" }),
    )
  })
})

describe("a handoff", () => {
  const agents = {
    triage: { instructions: "Triage", tools: ["transfer", "a"] },
    billing: { description: "Money", instructions: "Billing", tools: ["b"] },
  }

  it.each(["paginated", "legacy"])(
    "counts from the next request on, and a %s history says who spoke",
    async (historyMode) => {
      const { a, b } = tools()
      const script = [
        ["One moment", { tool: "transfer", input: { agent: "billing" } }, { tool: "a" }],
        [{ tool: "a" }],
        "Paid",
        "Again",
      ]
      const store = DURABLE_STORES.rollout()
      const options = { store, agents, tools: { a, b, transfer: handoffTool(["billing"]) } }
      const { runtime, thread, model } = await openThread(script, options, { agent: "triage", historyMode })
      const { items } = await ask(thread)
      await runtime.close()
      const next = await open(["Again"], options)
      await ask(await next.runtime.resume(thread.id))

      expect([a.runs.length, seen(model), seen(next.model)]).toEqual([
        1,
        [
          ["Triage", "a", "transfer"],
          ["Billing", "b"],
          ["Billing", "b"],
        ],
        [["Billing", "b"]],
      ])
      expect(model.requests[0].tools[1].parameters.properties.agent).toMatchObject({
        enum: ["billing"],
        description: "billing: Money",
      })
      const read = (await turnsOf(next.runtime, thread.id)).map((turn) => speakers(turn.items))
      expect([speakers(items), ...read]).toEqual([
        ...Array(2).fill(["triage: One moment", "billing: Paid"]),
        ["billing: Again"],
      ])
    },
  )

  it("to an agent that the tool does not list is refused", async () => {
    const options = { agents, tools: { ...tools(), transfer: handoffTool(["triage"]) } }
    const { thread, model } = await openThread([{ tool: "transfer", input: { agent: "billing" } }, "Ok"], options, {
      agent: "triage",
    })
    await ask(thread)
    expect([model.requests[1].instructions, outputsOf(model.requests[1])]).toEqual([
      "Triage",
      [expect.stringContaining("do not fit")],
    ])
  })
})

describe("a sub-agent", () => {
  const agents = {
    boss: { instructions: "Boss" },
    finder: { description: "Finds", model: "small", instructions: "Finder", tools: ["a"] },
  }

  it("of agentTool has its own instructions, tools and model, whatever its parent was given", async () => {
    const small = scriptedModel(["Found"], { name: "mini" })
    const options = { agents, models: { small }, tools: { a: spyTool(), research: agentTool("finder") } }
    const script = [{ tool: "research", input: { message: "Find it" } }, (request) => outputsOf(request)[0]]
    const { thread, model } = await openThread(script, options, { agent: "boss", instructions: "Given", effort: "low" })
    expect((await ask(thread)).text).toBe("Found")
    expect([seen(small), model.requests[0].tools[1]]).toMatchObject([
      [["Finder", "a"]],
      { description: "Finds", parameters: { required: ["message"] } },
    ])
    expect(small.requests[0]).toMatchObject({ model: "mini", effort: "low" })
  })

  it("of spawn_agent is the agent that the call names, or else a copy of its parent", async () => {
    const small = scriptedModel(() => "Small")
    const spawns = [{ agent: "finder" }, {}, { agent: "boss" }].map((more) => ({
      tool: "spawn_agent",
      input: { message: "Go", ...more },
    }))
    const script = (request) =>
      taskOf(request)
        ? request.instructions
        : outputsOf(request).length === 0
          ? spawns
          : outputsOf(request).length === 3
            ? spawnedIn(request).map((id) => ({ tool: "wait_agent", input: { ids: [id] } }))
            : outputsOf(request).slice(2).join()
    const { thread } = await openThread(
      script,
      { agents, models: { small }, tools: { a: spyTool(), agents: subAgentTools() } },
      { agent: "boss" },
    )
    expect((await ask(thread)).text).toMatch(/do not fit.*"completed":"Small".*"completed":"Boss"/s)
  })

  it("that has itself as a tool stops at a depth of 32", async () => {
    const script = (request) => outputsOf(request)[0] ?? { tool: "again", input: { message: "Go" } }
    const { thread, model } = await openThread(script, {
      agents: { x: { description: "X" } },
      tools: { again: agentTool("x") },
    })
    expect([(await ask(thread)).text, model.requests.length]).toEqual([expect.stringContaining("at most 32 deep"), 66])
  })
})
