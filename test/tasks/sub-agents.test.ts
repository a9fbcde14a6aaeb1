import { describe, expect, it } from "vitest"
import { subAgentTools, type ModelRequest, type Runtime } from "../../src/index.ts"
import { delegate, outputsOf, spawnedIn, taskOf } from "../support/agents.ts"
import {
  DURABLE_STORES,
  forever,
  lines,
  open,
  openThread,
  spyTool,
  turnsOf,
  until,
  waiterOf,
} from "../support/runtime.ts"

const tools = { agents: subAgentTools() }
const childrenOf = async (runtime: Runtime, parentThreadId: string) => (await runtime.list({ parentThreadId })).data
const statusIn = (text: string | null) => Object.values(JSON.parse(text!).status)

describe("a sub-agent", () => {
  const script = (request: ModelRequest) => (taskOf(request) ? `Did ${taskOf(request)}` : delegate(request, "sums"))

  it("is a thread with its parent's ids, and its answer reaches the parent", async () => {
    const { runtime, thread } = await openThread(script, { tools }, { metadata: { tenant: "a" } })
    const turn = await thread.send("Go")
    const { text, items } = await turn.result()
    const [{ id }] = (await childrenOf(runtime, thread.id)) as [never]

    expect(statusIn(text)).toEqual([{ completed: "Did sums" }])
    expect(items.slice(1, 3)).toMatchObject([
      { type: "collabAgentToolCall", tool: "spawnAgent", status: "completed", receiverThreadIds: [id], prompt: "sums" },
      { tool: "wait", agentsStates: { [id]: { status: "completed", message: "Did sums" } } },
    ])
    expect(await runtime.read(id)).toMatchObject({
      parentThreadId: thread.id,
      parentTurnId: turn.id,
      sessionId: thread.id,
      metadata: { tenant: "a" },
    })
    expect(lines((await turnsOf(runtime, id))[0]!.items)).toEqual(["user: sums", "agent: Did sums"])
  })

  it("has the tree's session id while it is loaded, also after a resume, and its message is an inter-agent record", async () => {
    const first = await openThread(script, { tools })
    await (await first.thread.send("Go")).result()
    await first.runtime.close()
    const { runtime, model } = await open(script, { tools, store: first.store })
    const [{ id, sessionId }] = (await childrenOf(runtime, first.thread.id)) as [never]

    expect(sessionId).toBe(id)
    await (await (await runtime.resume(id)).send("More")).result()
    expect((await runtime.read(id)).sessionId).toBe(first.thread.id)
    expect(model.requests[0]!.input[0]).toMatchObject({
      type: "agent_message",
      author: "/root",
      recipient: "/root/agent_1",
    })
  })

  it("of an ephemeral thread is ephemeral", async () => {
    const { runtime, thread } = await openThread(script, { tools }, { ephemeral: true })

    expect(statusIn((await (await thread.send("Go")).result()).text)).toEqual([{ completed: "Did sums" }])
    expect((await runtime.list()).data).toEqual([])
  })

  it("that fails is reported as errored", async () => {
    const { thread } = await openThread(
      (request) => (taskOf(request) ? new Error("down") : delegate(request, "sums")),
      { tools },
    )
    expect(statusIn((await (await thread.send("Go")).result()).text)).toEqual([{ errored: "down" }])
  })

  it("takes further messages, can write to its parent, and is closed", async () => {
    function conversation(request: ModelRequest) {
      const [id] = spawnedIn(request)
      const step = outputsOf(request).length
      if (taskOf(request))
        return step === 0
          ? { tool: "send_input", input: { id: "parent", message: "halfway" } }
          : `Heard ${request.input.filter(({ type }) => type === "agent_message").length}`
      const wait = { tool: "wait_agent", input: { ids: [id] } }
      const steps = [
        { tool: "spawn_agent", input: { message: "a" } },
        wait,
        { tool: "send_input", input: { id, message: "b" } },
        wait,
        { tool: "close_agent", input: { id } },
        wait,
      ]
      return steps[step] ?? "Done"
    }
    const { runtime, thread, model } = await openThread(conversation, { tools })
    await (await thread.send("Go")).result()

    const last = model.requests.at(-1)!
    expect(outputsOf(last).slice(4)).toEqual([
      '{"previous_status":{"completed":"Heard 2"}}',
      expect.stringContaining("no open agent"),
    ])
    expect(last.input).toContainEqual(
      expect.objectContaining({ author: "/root/agent_1", content: [{ type: "input_text", text: "halfway" }] }),
    )
    expect(await runtime.loaded()).toEqual([thread.id])
  })

  it("is waited for only until the timeout, and outlives an interrupt of its parent", async () => {
    function impatient(request: ModelRequest) {
      if (taskOf(request)) return [forever]
      const step = outputsOf(request).length
      return step === 0
        ? delegate(request, "sums")
        : { tool: "wait_agent", input: { ids: spawnedIn(request), timeout_ms: step === 1 ? 1 : null } }
    }
    const { runtime, thread, model } = await openThread(impatient, { tools })
    const turn = await thread.send("Go")
    await waiterOf(turn, 1)
    await thread.interrupt()

    expect(outputsOf(model.requests.at(-1)!)[1]).toMatch(/"running"\},"timed_out":true/)
    expect((await turn.result()).items.at(-1)).toMatchObject({ tool: "wait", status: "failed" })
    expect(await childrenOf(runtime, thread.id)).toMatchObject([{ status: { type: "active" } }])
  })
})

describe("a tree of agents", () => {
  it("is limited in count and depth", async () => {
    const spawn = { tool: "spawn_agent", input: { message: "x" } }
    const greedy = (request: ModelRequest) =>
      outputsOf(request).length === 0 ? [spawn, spawn, spawn] : outputsOf(request).join("\n")
    const { runtime, thread } = await openThread(greedy, { tools: { agents: subAgentTools({ maxAgents: 2 }) } })
    expect((await (await thread.send("Go")).result()).text).toMatch(/^\{"id".*\n\{"id".*\nError: at most 2 agents/)

    const children = await childrenOf(runtime, thread.id)
    const { turn } = await until(runtime.events(children[0]!.id), "turn.completed")
    expect([children.length, lines(turn.items)[0]]).toEqual([2, expect.stringContaining('no tool named "spawn_agent"')])
  })

  it("is closed with its root", async () => {
    const deep = (request: ModelRequest) =>
      taskOf(request) === "leaf" ? { tool: "pay" } : delegate(request, taskOf(request) ? "leaf" : "middle")
    const { runtime, thread } = await openThread(deep, {
      tools: { agents: subAgentTools({ maxDepth: 2 }), pay: spyTool({ needsApproval: true }) },
    })
    const events = runtime.events()
    await thread.send("Go")
    const leaf = await until(events, "waiter.opened", ({ waiter }) => waiter.kind === "approval")
    expect((await runtime.read(leaf.threadId)).sessionId).toBe(thread.id)
    await thread.close()

    expect([await runtime.loaded(), (await runtime.waiters()).data]).toEqual([[], []])
    expect(await turnsOf(runtime, leaf.threadId)).toMatchObject([{ status: "interrupted" }])
  })
})

describe.each(Object.entries(DURABLE_STORES))("after a crash, in the %s store", (_, store) => {
  it.each([
    ["interrupt", "interrupted"],
    ["continue", { completed: "Did it" }],
  ] as const)("with recovery %s a waiting parent hears how its one child stands", async (recovery, status) => {
    const first = await openThread((request) => (taskOf(request) ? [forever] : delegate(request, "sums")), {
      tools,
      recovery,
      store: store(),
    })
    const turn = await first.thread.send("Go")
    await waiterOf(turn)
    await first.crash()

    const { runtime } = await open((request) => (taskOf(request) ? "Did it" : delegate(request, "sums")), {
      tools,
      recovery,
      store: first.store,
    })
    expect(statusIn((await runtime.turn(turn.threadId, turn.id).result()).text)).toEqual([status])
    expect(await childrenOf(runtime, turn.threadId)).toHaveLength(1)
  })
})
