// Which object owns what, and which id means what.
import { readFileSync } from "node:fs"
import { describe, expect, it } from "vitest"
import { execCommandTool, rolloutStore, subAgentTools, tool } from "../../src/index.ts"
import { commitOf } from "../../src/testing/faulty-store.ts"
import { delegate, taskOf } from "../support/agents.ts"
import { failureOf, folder, forever, lines, open, openThread, spyTool, turnsOf, waiterOf } from "../support/runtime.ts"

describe("a thread", () => {
  it("that was read is a value of its own, which neither follows the thread nor changes it", async () => {
    const { runtime, thread } = await openThread(["One", "Two"], {}, { metadata: { tenant: "a" } })
    await (await thread.send("1")).result()
    const snapshot = await runtime.read(thread.id, { includeTurns: true })
    const copy = JSON.parse(JSON.stringify(snapshot))
    expect(snapshot).toStrictEqual(copy)

    snapshot.metadata.tenant = "b"
    snapshot.status.type = "systemError"
    snapshot.turns[0].items.length = 0
    expect(await runtime.read(thread.id, { includeTurns: true })).toEqual(copy)
    await (await thread.send("2")).result()
    expect(snapshot.turns).toHaveLength(1)
  })

  it("keeps its session on a resume, and gets another once it was closed", async () => {
    const sessions = new Set()
    const inspect = ({ actorRef }) => actorRef.logic?.id === "thread" && sessions.add(actorRef)
    const { runtime, thread } = await openThread(["One"], { inspect })
    await (await thread.send("1")).result()
    await runtime.resume(thread.id)
    expect(sessions.size).toBe(1)

    await thread.close()
    await runtime.resume(thread.id)
    expect([...sessions].map((actor) => actor.getSnapshot().status)).toEqual(["done", "active"])
  })

  it("has its earlier turns from the log, and no turn or task is brought back for them", async () => {
    const first = await openThread(["One"])
    await (await first.thread.send("1")).result()
    await first.runtime.close()
    const machines = new Set()
    const inspect = ({ actorRef }) => machines.add(actorRef.logic?.id)
    const { runtime } = await open([], { store: first.store, inspect })
    await runtime.resume(first.thread.id)

    expect(await turnsOf(runtime, first.thread.id)).toMatchObject([{ status: "completed" }])
    expect([...machines].filter(Boolean)).toEqual(["threadManager", "thread"])
  })
})

describe("a session id", () => {
  it("is the root's id in every generation of a tree", async () => {
    const script = (request) =>
      taskOf(request) === "leaf" ? "Done" : delegate(request, taskOf(request) ? "leaf" : "limb")
    const { runtime, thread } = await openThread(script, { tools: { agents: subAgentTools({ maxDepth: 2 }) } })
    await (await thread.send("Go")).result()
    const tree = await Promise.all((await runtime.loaded()).map((id) => runtime.read(id)))

    expect(tree.map(({ sessionId }) => sessionId)).toEqual([thread.id, thread.id, thread.id])
    expect(tree.map(({ parentThreadId }) => parentThreadId)).toEqual([null, thread.id, tree[1].id])
  })

  it("is new for a fork, which has a source and no parent", async () => {
    const { runtime, thread } = await openThread(["One"])
    await (await thread.send("1")).result()
    const { id } = await runtime.fork(thread.id)

    expect(await runtime.read(id)).toMatchObject({ sessionId: id, forkedFromId: thread.id, parentThreadId: null })
  })
})

describe("a submission", () => {
  it("gives its id to the turn that it opens, and the other ops open none", async () => {
    const submitted = []
    const inspect = ({ type, event }) =>
      type === "@xstate.event" && event.submission && submitted.push(event.submission)
    const { runtime, thread } = await openThread([{ tool: "ask" }, "Done"], {
      inspect,
      tools: { ask: spyTool({ needsApproval: true }) },
    })
    await thread.configure({ effort: "low" })
    const turn = await thread.send("Go")
    const waiter = await waiterOf(turn)
    await thread.steer("And this")
    await runtime.answer(waiter.id, { decision: "accept" })
    await turn.result()
    await thread.interrupt()
    await thread.close()

    expect((await turnsOf(runtime, thread.id)).map(({ id }) => id)).toEqual([
      submitted.find(({ op }) => op.type === "userInput").id,
    ])
  })

  it("carries the client's id for a message into its item", async () => {
    const { thread } = await openThread(["Ok"])
    const { items } = await (await thread.send("Hi", { key: "mine" })).result()

    expect(items[0]).toMatchObject({ type: "userMessage", clientId: "mine" })
  })

  it("is refused once its thread holds 512, which it then takes", async () => {
    const { thread, faults } = await openThread([[forever]])
    const start = faults.hold(commitOf("turn.started"))
    const sending = thread.send("Go")
    await start.reached
    const waiting = Array.from({ length: 511 }, () => thread.interrupt())

    expect(await failureOf(thread.send("Too much"))).toMatchObject({ _tag: "QueueFull", queue: "submissions" })
    start.release()
    await Promise.all([sending, ...waiting])
  })

  it.each([
    ["steer", "steering messages"],
    ["queue", "queued turns"],
  ])("to %s is refused once there are 256 %s", async (ifBusy, queue) => {
    const { thread } = await openThread([[forever]])
    await thread.send("Go")
    await Promise.all(Array.from({ length: 256 }, () => thread.send("More", { ifBusy })))

    expect(await failureOf(thread.send("Too much", { ifBusy }))).toMatchObject({ _tag: "QueueFull", queue })
  })
})

describe("a turn", () => {
  it.each([
    ["compact", (thread) => thread.compact()],
    ["review", (thread) => thread.review({ type: "uncommittedChanges" })],
    ["regular", (thread) => thread.shell("true")],
  ])("has a task of the kind %s, a user's command being a regular one", async (kind, run) => {
    const kinds = []
    const inspect = ({ actorRef, snapshot }) =>
      snapshot && actorRef.logic?.id === "activeTurn" && kinds.push(snapshot.context.start.plan.task.kind)
    const { thread } = await openThread(() => "Ok", { inspect })
    await (await thread.send("Hi")).result()
    await (await run(thread)).result()

    expect(kinds.at(-1)).toBe(kind)
  })

  it("counts its own tokens, from where the thread's count stood", async () => {
    const using = (inputTokens) => ({ usage: { inputTokens } })
    const script = [
      ["One", using(100)],
      [{ tool: "look" }, using(20)],
      ["Two", using(3)],
    ]
    const { thread } = await openThread(script, { tools: { look: spyTool() } })
    await (await thread.send("1")).result()

    expect((await (await thread.send("2")).result()).usage.totalTokens).toBe(23)
    expect((await thread.state()).usage.total.totalTokens).toBe(123)
  })

  it.each([
    ["legacy", ["agent_message", "task_complete", "task_started", "user_message"]],
    ["paginated", ["item_completed", "task_complete", "task_started"]],
  ])("leaves no op, waiter, delta or started item in a %s log", async (historyMode, events) => {
    const tools = { ask: spyTool({ needsApproval: true }) }
    const store = rolloutStore(folder())
    const { runtime, thread } = await openThread([{ tool: "ask" }, "All done"], { tools, store }, { historyMode })
    const turn = await thread.send("Go")
    const waiter = await waiterOf(turn)
    await runtime.answer(waiter.id, { decision: "accept" })
    await turn.result()
    const text = readFileSync((await runtime.read(thread.id)).path, "utf8")
    const records = text
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line))
    const kinds = new Set(records.map(({ type, payload }) => (type === "event_msg" ? payload.type : type)))

    expect(kinds).toEqual(new Set(["session_meta", "world_state", "turn_context", "response_item", ...events]))
    expect(text).not.toContain(waiter.id)
  })
})

describe("a tool call", () => {
  it("shares its id with its output and its item, and the model's items have ids of their own", async () => {
    const calls = [
      { item: { type: "function_call", id: "fc_theirs", call_id: "a", name: "look", arguments: "{}" } },
      { item: { type: "custom_tool_call", call_id: "b", name: "note", input: "text" } },
    ]
    const tools = { look: spyTool(), note: tool({ description: "Notes", input: "text", run: () => "ok" }) }
    const { thread, model } = await openThread([calls, "Done"], { tools })
    const { items } = await (await thread.send("Go")).result()

    expect(items.slice(1, 3).map(({ id }) => id)).toEqual(["a", "b"])
    expect(model.requests[1].input.slice(1).map(({ call_id, id }) => [call_id, id])).toEqual([
      ["a", "fc_theirs"],
      ["b", expect.stringMatching(/^ctc_/)],
      ["a", expect.stringMatching(/^fco_/)],
      ["b", expect.stringMatching(/^ctco_/)],
    ])
  })

  it("of a command has the id of its process beside its own", async () => {
    const call = { tool: "exec", callId: "a", input: { cmd: "printf $$", login: false } }
    const tools = { exec: execCommandTool() }
    const { thread } = await openThread([call, "Done"], { tools }, { sandbox: "danger-full-access" })
    const [, command] = (await (await thread.send("Go")).result()).items

    expect(command).toMatchObject({ id: "a", status: "completed", processId: command.aggregatedOutput })
    expect(command.processId).toMatch(/^\d+$/)
  })

  it("goes back to the model whole, with the fields that only its provider understands", async () => {
    const item = { type: "function_call", call_id: "a", name: "look", arguments: "{}", encrypted_function_args: ["x"] }
    const { thread, model } = await openThread([{ item }, "Done"], { tools: { look: spyTool() } })
    await (await thread.send("Go")).result()

    expect(model.requests[1].input[1]).toMatchObject(item)
  })

  it("that the provider has run itself is not routed", async () => {
    const search = { type: "tool_search_call", call_id: "s", execution: "server", arguments: { query: "look" } }
    const { thread, model } = await openThread([[{ item: search }, "Done"]], {
      tools: { look: spyTool({ deferred: true }) },
    })
    const { status, items } = await (await thread.send("Go")).result()

    expect([status, lines(items), model.requests.length]).toEqual(["completed", ["user: Go", "agent: Done"], 1])
  })
})
