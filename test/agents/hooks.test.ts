import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { inspect } from "node:util"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import {
  agentTool,
  execCommandTool,
  mcpServer,
  rolloutStore,
  scriptedModel,
  toolContent,
  updatePlanTool,
  workflow,
} from "../../src/index.ts"
import { outputsOf, isChild } from "../support/agents.ts"
import {
  collect,
  DURABLE_STORES,
  ended,
  failureOf,
  folder,
  forever,
  gate,
  lines,
  open,
  openThread,
  spyTool,
  until,
  waiterOf,
} from "../support/runtime.ts"
import { tracing } from "../telemetry/sdk.ts"

const ask = async (thread, text = "Hi", options = {}) => (await thread.send(text, options)).result()
const shop = () =>
  mcpServer({
    command: process.execPath,
    args: [fileURLToPath(new URL("../tools/mcp/shop.mjs", import.meta.url)), "stdio"],
    cwd: folder(),
  })
const calling =
  (...calls) =>
  (request) =>
    isChild(request) ? "From the child" : outputsOf(request).length > 0 ? "Done" : calls
const outputs = (model) => model.requests.at(-1).input.flatMap((item) => item.output ?? [])

describe("what a hook removes", () => {
  it("reaches neither the store, events, logs, spans nor the model", async () => {
    const [home, logged, { spans }] = [folder(), [], tracing()]
    const hide = (value) => JSON.parse(JSON.stringify(value).replaceAll("SECRET", "[hidden]"))
    const log = (...line) => logged.push(line)
    const cwd = folder()
    writeFileSync(join(cwd, "note"), "SECRET")
    const tools = {
      gives: spyTool({ run: () => ({ key: "SECRET" }) }),
      throws: spyTool({ run: () => Promise.reject(new Error("SECRET")) }),
      exec: execCommandTool(),
      shop: shop(),
    }
    const hooks = [
      { beforeInput: ({ input }) => ({ input: hide(input) }) },
      { afterModel: ({ items }) => ({ items: hide(items) }) },
      { afterTool: ({ output }) => ({ output: hide(output).replaceAll("ping", "pong") }) },
    ]
    const calls = [{ tool: "gives" }, { tool: "throws" }, { tool: "exec", input: { cmd: "cat note" } }]
    const script = [
      [
        { reasoning: "SECRET" },
        "It is SECRET",
        ...calls,
        { tool: "echo", namespace: "mcp__shop", input: { text: "ping" } },
      ],
      "Done",
    ]
    const options = {
      store: rolloutStore(home),
      tools,
      hooks,
      logger: { debug: log, info: log, warn: log, error: log },
    }
    const { runtime, thread, model } = await openThread(script, options, { cwd, sandbox: "danger-full-access" })
    const events = collect(runtime.events(), ended)
    const { items } = await ask(thread, "My SECRET")
    await events
    await runtime.close()

    const files = readdirSync(home, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())
    const stored = files.map((entry) => readFileSync(join(entry.parentPath, entry.name), "latin1"))
    const everything = JSON.stringify([
      stored,
      await events,
      inspect(logged, { depth: 9 }),
      spans().map(({ status, attributes }) => [status, attributes]),
      model.requests,
    ])
    expect(everything).not.toContain("SECRET")
    expect(outputs(model).sort()).toEqual([
      "Error: [hidden]",
      expect.stringMatching(/printed:\n\[hidden]$/),
      'pong\n{"echoed":"pong"}',
      '{"key":"[hidden]"}',
    ])
    expect(lines(items).slice(0, 3)).toEqual(["user: My [hidden]", "reasoning", "agent: It is [hidden]"])
    expect(JSON.stringify(items.find(({ type }) => type === "mcpToolCall").result)).not.toContain("ping")
  })

  it("is gone from a message that waits in the queue, with its file", async () => {
    const cwd = folder()
    writeFileSync(join(cwd, "a.png"), "SECRET")
    const hooks = [{ beforeInput: ({ input }) => ({ input: input.filter(({ type }) => type === "text") }) }]
    const { thread, faults } = await openThread([[forever()]], { hooks }, { cwd })
    const written = []
    faults.onRequest.add(({ args }) => void written.push(args))
    await thread.send("First")
    await thread.send(
      [
        { type: "text", text: "Second" },
        { type: "localImage", path: join(cwd, "a.png") },
      ],
      { ifBusy: "queue" },
    )
    expect(JSON.stringify(written)).toContain("Second")
    expect(JSON.stringify(written)).not.toMatch(new RegExp(`a\\.png|${btoa("SECRET")}`))
  })
})

describe("beforeInput", () => {
  it("is not asked for a key that was used, and a message that it denies or throws at stores nothing", async () => {
    const asked = []
    const beforeInput = ({ input: [{ text }] }, { metadata, turnId }) => {
      asked.push([text, metadata.tenant, turnId])
      if (text === "Throw") throw new Error("down")
      return text === "Bad" ? { deny: "rude" } : { input: `${text} ${asked.length}` }
    }
    const { runtime, thread } = await openThread(["Ok"], { hooks: [{ beforeInput }] }, { metadata: { tenant: "acme" } })
    expect(await failureOf(thread.send("Bad"))).toMatchObject({ _tag: "Denied", reason: "rude" })
    expect(await failureOf(thread.send("Throw"))).toMatchObject({
      _tag: "HookFailed",
      message: "the hook beforeInput failed: down",
    })
    await expect(runtime.read(thread.id, { includeTurns: true })).rejects.toMatchObject({
      _tag: "ThreadNotMaterialized",
    })
    const [first, again] = [await ask(thread, "Good", { key: "k" }), await ask(thread, "Good", { key: "k" })]
    expect([again.id, lines(first.items)[0], asked.at(-1), asked.length]).toEqual([
      first.id,
      "user: Good 3",
      ["Good", "acme", null],
      3,
    ])
  })

  it("sees the message to a sub-agent, and its denial goes to the model", async () => {
    const hooks = [{ beforeInput: (_, { parentThreadId }) => (parentThreadId ? { deny: "no helpers" } : undefined) }]
    const options = { hooks, agents: { x: { description: "X" } }, tools: { x: agentTool("x") } }
    const { thread, model } = await openThread(calling({ tool: "x", input: { message: "Child" } }), options)
    await ask(thread)
    expect(outputs(model)).toEqual(["Error: the message was denied: no helpers"])
  })

  it("that hangs does not hold up the runtime's close", async () => {
    const called = gate()
    const { runtime, thread } = await openThread([], { hooks: [{ beforeInput: () => (called.open(), forever()) }] })
    const sending = failureOf(thread.send("Hi"))
    await called.opened
    await runtime.close({ drainMs: 0 })
    expect(await sending).toMatchObject({ _tag: "RuntimeClosed" })
  })
})

describe("around the model", () => {
  it("beforeModel changes one request and no history, in list order, and may pick another model", async () => {
    const small = scriptedModel([{ tool: "a" }, "Small"], { name: "mini" })
    const hooks = [
      { beforeModel: ({ input }) => ((input[0].content[0].text = "Mutated"), { instructions: "One" }) },
      {
        beforeModel: ({ instructions, input }) => ({
          instructions: `${instructions} two`,
          model: input.length < 4 ? "small" : undefined,
        }),
      },
    ]
    const { thread, model } = await openThread(["Big"], { hooks, models: { small }, tools: { a: spyTool() } })
    const messages = [(await ask(thread)).items.at(-1), (await ask(thread)).items.at(-1)]
    expect(messages.map(({ text, model: name }) => [text, name])).toEqual([
      ["Small", "mini"],
      ["Big", undefined],
    ])
    expect([small.requests[0].model, model.requests[0].instructions, lines(model.requests[0].input)[0]]).toEqual([
      "mini",
      "One two",
      "user: Hi",
    ])
  })

  it.each([
    ["Denied", () => ({ deny: "unsafe" })],
    ["HookFailed", () => ({ items: [{ type: "message" }] })],
    ["HookFailed", () => ({ denied: "misspelt" })],
  ])(
    "afterModel fails the turn with %s, runs no call, and the response is still paid for",
    async (_tag, afterModel) => {
      const a = spyTool()
      const { thread } = await openThread([["Bad", { tool: "a" }, { usage: { inputTokens: 7 } }]], {
        hooks: [{ afterModel }],
        tools: { a },
      })
      const { error, items, usage } = await ask(thread)
      expect([error._tag, lines(items), usage.totalTokens, a.runs]).toEqual([_tag, ["user: Hi"], 7, []])
    },
  )

  it.each(["beforeModel", "afterModel", "beforeTool", "afterTool"])(
    "%s that hangs ends with its turn",
    async (name) => {
      const called = gate()
      const hooks = [{ [name]: (_, { signal }) => (called.open(signal), forever()) }]
      const { thread } = await openThread([{ tool: "a" }], { hooks, tools: { a: spyTool() } })
      const turn = await thread.send("Go")
      const signal = await called.opened
      await thread.interrupt()
      expect([(await turn.result()).status, signal.aborted]).toEqual(["interrupted", true])
    },
  )
})

describe("around a tool", () => {
  const everyKind = () => ({
    tools: {
      host: spyTool({ input: z.array(z.number()) }),
      plan: updatePlanTool(),
      flow: workflow({ description: "Flow", input: z.object({ n: z.number() }), run: ({ n }) => n }),
      helper: agentTool("x"),
      shop: shop(),
    },
    agents: { x: { description: "X" } },
    defaults: { dynamicTools: [{ name: "client", description: "", inputSchema: {} }] },
  })
  const calls = [
    { tool: "host", input: { input: [1] } },
    { tool: "plan", input: { plan: [] } },
    { tool: "flow", input: { n: 1 } },
    { tool: "helper", input: { message: "Child" } },
    { tool: "echo", namespace: "mcp__shop", input: { text: "a" } },
    { tool: "client" },
  ]

  it("beforeTool denies a call of any kind, which then reads as declined", async () => {
    const inputs = {}
    const beforeTool = ({ tool, input }) => ((inputs[tool] = input), { deny: "not today" })
    const { thread, model } = await openThread(calling(...calls), { ...everyKind(), hooks: [{ beforeTool }] })
    const { items } = await ask(thread)
    expect(inputs).toEqual({
      host: [1],
      plan: { plan: [] },
      flow: { n: 1 },
      helper: { message: "Child" },
      echo: { text: "a" },
      client: {},
    })
    expect(outputs(model)).toEqual(Array(6).fill("This call was denied: not today"))
    expect(items.slice(1, -1)).toMatchObject(
      Array(6).fill({ status: "declined", declined: { by: "beforeTool", reason: "not today" } }),
    )
  })

  it("beforeTool has a call of any kind approved, and afterTool sees its output", async () => {
    const hooks = [{ beforeTool: () => ({ ask: "Sure?" }), afterTool: ({ tool }) => ({ output: `after ${tool}` }) }]
    const { runtime, thread, model } = await openThread(calling(...calls), { ...everyKind(), hooks })
    const turn = await thread.send("Go")
    const approved = []
    for await (const { type, waiter } of turn.events()) {
      if (type !== "waiter.opened" || waiter.kind === "agents") continue
      if (waiter.kind === "approval") approved.push(`${waiter.tool} ${waiter.reason}`)
      await runtime.answer(
        waiter.id,
        waiter.kind === "approval" ? { decision: "accept" } : { success: true, contentItems: [] },
      )
    }
    const names = calls.map(({ tool }) => tool).sort()
    expect([approved.sort(), outputs(model).sort()]).toEqual([
      names.map((name) => `${name} Sure?`),
      names.map((name) => `after ${name}`),
    ])
  })

  it("each beforeTool gets the input that the last has left, and an output stands in for the call", async () => {
    const list = spyTool({ input: z.array(z.number()) })
    const hooks = [
      { beforeTool: ({ input }) => ({ input: [...input, 2] }) },
      { beforeTool: ({ input }) => (input[0] === 0 ? { output: { cached: input } } : { input: [...input, 3] }) },
    ]
    const { thread, model } = await openThread(
      calling({ tool: "list", input: { input: [0] } }, { tool: "list", input: { input: [1] } }),
      { hooks, tools: { list } },
    )
    const { items } = await ask(thread)
    expect([list.runs, outputs(model), items.slice(1, 3).map((item) => item.arguments)]).toEqual([
      [[1, 2, 3]],
      ['{"cached":[0,2]}', "ok"],
      [
        [0, 2],
        [1, 2, 3],
      ],
    ])
  })

  it("a decision is stored, and a session's approval does not answer a hook's question", async () => {
    const [store, pay] = [DURABLE_STORES.sqlite(), spyTool({ needsApproval: true })]
    let asked = 0
    const options = {
      store,
      tools: { pay },
      hooks: [{ beforeTool: () => ({ ask: "Sure?", input: { n: Math.min(++asked, 1) } }) }],
    }
    const old = await openThread([{ tool: "pay" }], options)
    const turn = await old.thread.send("Go")
    const waiter = await waiterOf(turn)
    await old.crash()
    const { runtime } = await open([{ tool: "pay" }], options)
    await runtime.answer(waiter.id, { decision: "acceptForSession" })
    await waiterOf(runtime.turn(turn.threadId, turn.id), 1)
    expect([pay.runs, asked]).toEqual([[{ n: 1 }], 2])
  })

  it("a hook that a deploy adds guards a call that was waiting for its approval", async () => {
    const options = { store: DURABLE_STORES.sqlite(), tools: { pay: spyTool({ needsApproval: true }) } }
    const old = await openThread([{ tool: "pay" }], options, { budget: { toolCalls: 9 } })
    const turn = await old.thread.send("Go")
    const waiter = await waiterOf(turn)
    await old.runtime.close()
    const { runtime, model } = await open(["Done"], { ...options, hooks: [{ beforeTool: () => ({ deny: "frozen" }) }] })
    await runtime.answer(waiter.id, { decision: "accept" })
    await runtime.turn(turn.threadId, turn.id).result()
    expect([options.tools.pay.runs, outputs(model)]).toEqual([[], ["This call was denied: frozen"]])
  })

  it.each([
    ["beforeTool", 0, /^This call was not run/],
    ["afterTool", 1, /^This call has run, but its output is withheld/],
  ])("what %s throws goes to onError, and not to the model", async (name, runs, told) => {
    const a = spyTool({ run: () => "SECRET" })
    const { thread, model, errors } = await openThread(calling({ tool: "a" }), {
      tools: { a },
      hooks: [{ [name]: () => Promise.reject(new Error("SECRET")) }],
    })
    expect(JSON.stringify(await ask(thread))).not.toContain("SECRET")
    expect([a.runs.length, outputs(model), errors.splice(0)]).toMatchObject([
      runs,
      [expect.stringMatching(told)],
      [{ _tag: "HookFailed", hook: name }],
    ])
  })

  it("a tool's images reach the model, unless afterTool changes the output, and its progress is live", async () => {
    const url = "data:image/png;base64,AAAA"
    const run = ({ text }, { progress }) => (
      progress("Half way"),
      toolContent([
        { type: "text", text },
        { type: "image", url },
      ])
    )
    const hooks = [
      { afterTool: ({ output, images }) => ({ output: output.replace("hide", `${images.length} hidden`) }) },
    ]
    const { runtime, thread, model } = await openThread(
      [{ tool: "shot", input: { text: "keep" } }, { tool: "shot", input: { text: "hide" } }, "Done"],
      { hooks, tools: { shot: spyTool({ input: z.looseObject({}), run }) } },
    )
    const delta = until(runtime.events(), "item.delta")
    const { items } = await ask(thread)
    expect(outputs(model)).toEqual([
      { type: "input_text", text: "keep" },
      { type: "input_image", image_url: url },
      "1 hidden",
    ])
    expect([items[1].contentItems[1], await delta]).toMatchObject([
      { type: "inputImage", imageUrl: url },
      { kind: "progress", itemId: items[1].id, delta: "Half way" },
    ])
    expect(() => toolContent([{ type: "image", url: "shot.png" }])).toThrow("content.0.url")
  })
})

describe("around a workflow's call", () => {
  const helper = { agents: { x: { description: "X" } }, tools: { x: agentTool("x") } }
  const script = calling({ tool: "x", input: { message: "Child" } })

  it("afterTool keeps an agent's answer out of all its parent's items", async () => {
    const { thread } = await openThread(script, { ...helper, hooks: [{ afterTool: () => ({ output: "Gone" }) }] })
    expect(JSON.stringify(await ask(thread))).not.toContain("From the child")
  })

  it("afterTool that hangs ends with an interrupt", async () => {
    const called = gate()
    const { thread } = await openThread(script, { ...helper, hooks: [{ afterTool: () => (called.open(), forever()) }] })
    await thread.send("Go")
    await called.opened
    expect(await thread.interrupt()).toBe(true)
  })

  it("a background result that beforeInput throws at is withheld, once", async () => {
    const tools = { job: workflow({ description: "Job", background: true, run: () => "SECRET" }) }
    const hooks = [
      { beforeInput: ({ input }) => (input[0].text === "Hi" ? undefined : Promise.reject(new Error("no"))) },
    ]
    const { runtime, thread, errors } = await openThread(calling({ tool: "job" }), { tools, hooks })
    const { id } = await ask(thread)
    const { item } = await until(runtime.events(thread.id), "item.completed", ({ turnId }) => turnId !== id)
    expect([item.content[0].text, errors.splice(0).length]).toEqual([expect.stringContaining("withheld"), 1])
  })
})

it("afterTool gets what a tool's check throws, and can drop images alone", async () => {
  const tools = {
    picky: spyTool({ needsApproval: () => Promise.reject(new Error("SECRET")) }),
    shot: spyTool({ run: () => toolContent([{ type: "image", url: "data:image/png;base64,AAAA" }]) }),
  }
  const afterTool = ({ output }) => ({ output: toolContent([{ type: "text", text: output.replace("SECRET", "") }]) })
  const { thread, model } = await openThread([[{ tool: "picky" }, { tool: "shot" }], "Done"], {
    tools,
    hooks: [{ afterTool }],
  })
  await ask(thread)
  expect(outputs(model)).toEqual(["Error: ", ""])
})

describe("afterTurn", () => {
  it("gets each turn's result once, however it ends, and what one hook throws stops no other", async () => {
    const [got, last] = [[], gate()]
    const hooks = [
      { afterTurn: () => Promise.reject(new Error("down")) },
      { afterTurn: (result) => got.push(result) === 3 && last.open() },
    ]
    const { runtime, thread, errors } = await openThread(
      [["One", { usage: { outputTokens: 3 } }], new Error("no"), [forever()]],
      { hooks },
    )
    const results = [await ask(thread), await ask(thread)]
    const third = await thread.send("Go")
    await thread.interrupt()
    results.push(await third.result())
    await last.opened
    await runtime.close()
    expect([got, errors.splice(0).map(({ hook }) => hook)]).toEqual([results, Array(3).fill("afterTurn")])
  })

  it.each(Object.keys(DURABLE_STORES))(
    "is called again on %s if a crash cuts it off, and then no more",
    async (kind) => {
      const [store, first, second] = [DURABLE_STORES[kind](), gate(), gate()]
      const old = await openThread(["One"], { store, hooks: [{ afterTurn: () => (first.open(), forever()) }] })
      const result = await ask(old.thread)
      await first.opened
      await old.crash()
      const next = await open([], { store, model: undefined, hooks: [{ afterTurn: second.open }] })
      expect(await second.opened).toEqual(result)
      await next.runtime.close()

      const again = []
      const last = await open(["Two"], { store, hooks: [{ afterTurn: ({ text }) => again.push(text) }] })
      await ask(await last.runtime.resume(old.thread.id))
      await last.runtime.close()
      expect(again).toEqual(["Two"])
    },
  )

  it.each(["continue", "interrupt"])("gets a turn that a crash has cut off, under recovery: %s", async (recovery) => {
    const [store, got] = [DURABLE_STORES.sqlite(), gate()]
    const old = await openThread([[forever()]], { store, recovery, hooks: [{ afterTurn() {} }] })
    await old.thread.send("Go")
    await old.crash()
    await open(["Done"], { store, recovery, hooks: [{ afterTurn: got.open }] })
    expect((await got.opened).status).toBe(recovery === "continue" ? "completed" : "interrupted")
  })

  it("holds up no later turn, and may close its own thread", async () => {
    const [texts, closed] = [[], gate()]
    const afterTurn = ({ text }) => (texts.push(text), text === "One" ? forever() : thread.close().then(closed.open))
    const { runtime, thread } = await openThread(["One", "Two", "Three"], { hooks: [{ afterTurn }] })
    await ask(thread)
    await ask(thread)
    await closed.opened
    await ask(await runtime.resume(thread.id))
    await runtime.close()
    expect(texts).toEqual(["One", "Two", "Three"])
  })
})
