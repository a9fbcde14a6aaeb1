import { describe, expect, it, onTestFinished, vi } from "vitest"
import { ABANDONED_MS } from "../../src/app-server/subscriptions.ts"
import { rolloutStore } from "../../src/store/rollout-store.ts"
import { scratchFolder } from "../store/rollout-file/files.ts"
import { host, pause, say } from "./clients.ts"

const textsOf = (thread) => thread.turns.map((turn) => turn.items.map((item) => item.text ?? item.content[0].text))

describe("a turn", () => {
  it("is answered, then announced, and ends after the thread is idle", async () => {
    const client = await (await host(["Hello there"])).connect()
    await client.runTurn(await client.startThread(), "Hi")

    const order = client.received.map(({ id, method, params }) =>
      id ? client.methodsById.get(id) : (params.status?.type ?? method),
    )
    expect(order.filter((name) => name !== "thread/tokenUsage/updated")).toEqual([
      "initialize",
      "thread/start",
      "thread/started",
      "turn/start",
      "active",
      "turn/started",
      "item/started",
      "item/completed",
      "item/started",
      "item/agentMessage/delta",
      "item/agentMessage/delta",
      "item/completed",
      "idle",
      "turn/completed",
    ])
  })

  it("answers a second interrupt at once", async () => {
    const held = pause()
    const client = await (await host([[held.step]])).connect()
    const threadId = await client.startThread()
    const turn = await client.startTurn(threadId, "Go")
    await held.reached

    const interrupt = () => client.ask("turn/interrupt", { threadId, turnId: turn.id })
    const [first, second] = await Promise.all([interrupt(), interrupt()])

    expect(first.result).toEqual({})
    expect(second.error).toEqual({ code: -32600, message: "no active turn to interrupt" })
    expect(await client.finishedTurn(turn)).toMatchObject({ status: "interrupted", itemsView: "notLoaded" })
  })

  it("is not harmed by a rollback, which is refused while it runs", async () => {
    const held = pause()
    const client = await (await host([[held.step, "Done"]])).connect()
    const threadId = await client.startThread({ historyMode: "legacy" })
    const turn = await client.startTurn(threadId, "Go")
    await held.reached

    const { error } = await client.ask("thread/rollback", { threadId, numTurns: 1 })
    held.release()

    expect(error).toEqual({ code: -32600, message: "Cannot rollback while a turn is in progress." })
    expect(await client.finishedTurn(turn)).toMatchObject({ status: "completed" })
    expect(client.all("thread/status/changed").map(({ params }) => params.status.type)).toEqual(["active", "idle"])
  })

  it("takes requests about one thread in the order in which they were sent", async () => {
    const client = await (await host([[pause().step]])).connect()
    const threadId = await client.startThread()

    const started = client.startTurn(threadId, "Go", { effort: "high" })
    await client.call("turn/interrupt", { threadId, turnId: "" })

    expect(await client.finishedTurn(await started)).toMatchObject({ status: "interrupted" })
  })

  it("keeps its overrides for later turns, and tells only of those that change something", async () => {
    const { connect, model } = await host(["One", "Two", "Three"])
    const client = await connect()
    const threadId = await client.startThread()

    await client.runTurn(threadId, "1", { model: "other", effort: "high" })
    await client.runTurn(threadId, "2", { effort: "high" })
    await client.runTurn(threadId, "3")

    expect(model.requests.map(({ model, effort }) => `${model} ${effort}`)).toEqual(Array(3).fill("other high"))
    expect(client.all("thread/settings/updated")).toHaveLength(1)
  })
})

describe("review/start", () => {
  const verdict = JSON.stringify({
    findings: [],
    overall_correctness: "patch is correct",
    overall_explanation: "Nothing to fix.",
    overall_confidence_score: 1,
  })
  const target = { type: "custom", instructions: "Check the parser" }

  it("runs as one turn of the thread", async () => {
    const client = await (await host([verdict])).connect()
    const threadId = await client.startThread()

    const { turn, reviewThreadId } = await client.call("review/start", { threadId, target })
    await client.finishedTurn(turn)

    expect(reviewThreadId).toBe(threadId)
    const { thread } = await client.call("thread/read", { threadId, includeTurns: true })
    expect(thread.turns.map(({ id, status }) => [id, status])).toEqual([[turn.id, "completed"]])
    expect(thread.turns[0].items.filter((item) => item.review).map((item) => [item.type, item.review])).toEqual([
      ["enteredReviewMode", "Check the parser"],
      ["exitedReviewMode", "Nothing to fix."],
    ])
    expect(thread.preview).toBe("Check the parser")
  })

  it("runs in a fork when it is detached", async () => {
    const client = await (await host(["One", verdict])).connect()
    const threadId = await client.startThread()
    await client.runTurn(threadId, "Hi")

    const { turn, reviewThreadId } = await client.call("review/start", { threadId, target, delivery: "detached" })
    await client.finishedTurn(turn)

    expect(client.all("thread/started")[1].params.thread).toMatchObject({ id: reviewThreadId, forkedFromId: threadId })
    expect((await client.call("thread/turns/list", { threadId })).data).toHaveLength(1)
  })
})

describe("a thread", () => {
  it("is found by what was said in it", async () => {
    const client = await (await host(["Raise the pool size", "数据库连接已满"])).connect()
    const [english, chinese] = [await client.startThread(), await client.startThread()]
    await client.runTurn(english, "Why the timeouts?")
    await client.runTurn(chinese, "为什么")
    const search = async (searchTerm) =>
      (await client.call("thread/search", { searchTerm })).data.map(({ thread, snippet }) => [thread.id, snippet])

    expect(await search("POOL size")).toEqual([[english, "Raise the pool size"]])
    expect(await search("连接")).toEqual([[chinese, "数据库连接已满"]])
    expect(await search('pool" OR "为')).toEqual([])
  })

  it.each(["legacy", "paginated"])("forks before any of its turns, the first too (%s)", async (historyMode) => {
    const client = await (await host(["One", "Two"])).connect()
    const threadId = await client.startThread({ historyMode })
    const turns = [await client.runTurn(threadId, "1"), await client.runTurn(threadId, "2")]
    const before = async ({ id }) => textsOf((await client.call("thread/fork", { threadId, beforeTurnId: id })).thread)

    expect(await before(turns[1])).toEqual([["1", "One"]])
    expect(await before(turns[0])).toEqual([])
  })

  it("has its name before it has a turn", async () => {
    const client = await (await host()).connect()
    const threadId = await client.startThread()
    await client.call("thread/name/set", { threadId, name: "Early" })
    expect((await client.call("thread/read", { threadId })).thread.name).toBe("Early")
  })

  it.each([
    ["legacy", "1", "1"],
    ["paginated", "", "2"],
  ])("hands its preview on to a fork only if it is legacy (%s)", async (historyMode, atFirst, later) => {
    const client = await (
      await host(["x".repeat(100_000), "Two", "Three"], { store: rolloutStore(scratchFolder()) })
    ).connect()
    const threadId = await client.startThread({ historyMode })
    await client.runTurn(threadId, "1")
    const { thread } = await client.call("thread/fork", { threadId })
    await client.runTurn(thread.id, "2")
    await client.runTurn(thread.id, "3")

    expect(thread.preview).toBe(atFirst)
    expect((await client.call("thread/read", { threadId: thread.id })).thread.preview).toBe(later)
    expect((await client.call("thread/list")).data.map(({ preview }) => preview)).toEqual([later, "1"])
  })

  it("that is archived is neither named nor forked", async () => {
    const client = await (await host(["One"])).connect()
    const threadId = await client.startThread()
    await client.runTurn(threadId, "1")
    await client.call("thread/archive", { threadId })

    await expect(client.call("thread/name/set", { threadId, name: "Late" })).rejects.toThrow("no rollout found")
    await expect(client.call("thread/fork", { threadId })).rejects.toThrow(`session ${threadId} is archived.`)
  })

  it("does not hand full access on to a fork", async () => {
    const client = await (await host(["One"])).connect()
    const threadId = await client.startThread({ sandbox: "danger-full-access" })
    await client.runTurn(threadId, "1")
    const sandboxOf = async (params) => (await client.call("thread/fork", { threadId, ...params })).sandbox.type

    expect(await sandboxOf({})).toBe("workspaceWrite")
    expect(await sandboxOf({ sandbox: "danger-full-access" })).toBe("dangerFullAccess")
  })

  it("counts as loaded while a client watches it, though the runtime lets it go", async () => {
    const { connect, runtime } = await host(["One", "Two"], { idleMs: 1 })
    const client = await connect()
    const threadId = await client.startThread()
    await client.runTurn(threadId, "1")
    await expect.poll(() => runtime.loaded()).toEqual([])

    expect((await client.call("thread/read", { threadId })).thread.status).toEqual({ type: "idle" })
    expect(await client.runTurn(threadId, "2")).toMatchObject({ status: "completed" })
    await expect.poll(() => runtime.loaded()).toEqual([])
    await client.call("thread/unsubscribe", { threadId })

    const { error } = await client.ask("turn/start", { threadId, input: say("3") })
    expect(error.message).toBe(`thread not found: ${threadId}`)
    const statuses = client.all("thread/status/changed").map(({ params }) => params.status.type)
    expect(statuses).toEqual(["active", "idle", "active", "idle", "notLoaded"])
  })

  it("that is archived in mid-turn shows its watchers the turn's end", async () => {
    const held = pause()
    const client = await (await host([[held.step]])).connect()
    const threadId = await client.startThread()
    const turn = await client.startTurn(threadId, "Go")
    await held.reached

    await client.call("thread/archive", { threadId })

    expect(await client.finishedTurn(turn)).toMatchObject({ status: "interrupted" })
    expect(await client.call("thread/loaded/list")).toEqual({ data: [], nextCursor: null })
  })

  it("that is ephemeral is closed a while after its client has left it", async () => {
    const { connect, runtime } = await host()
    const client = await connect()
    const threadId = await client.startThread({ ephemeral: true })
    vi.useFakeTimers({ toFake: ["setTimeout"] })
    onTestFinished(() => void vi.useRealTimers())
    await client.call("thread/unsubscribe", { threadId })
    expect(await runtime.loaded()).toEqual([threadId])

    vi.advanceTimersByTime(ABANDONED_MS)

    expect((await client.next("thread/status/changed")).params).toEqual({ threadId, status: { type: "notLoaded" } })
    await expect.poll(() => runtime.loaded()).toEqual([])
  })

  it("runs no command for a client unless the host allows it, nor an MCP server", async () => {
    const client = await (await host()).connect()
    const threadId = await client.startThread({ config: { "mcp_servers.mine.command": "true" } })

    expect((await client.ask("thread/shellCommand", { threadId, command: "true" })).error.code).toBe(-32601)
    expect((await client.next("warning")).params.message).toContain("does not start the MCP servers")
  })

  it("is refused for a provider that the server does not run", async () => {
    const client = await (await host()).connect()
    const { error } = await client.ask("thread/start", { modelProvider: "elsewhere" })
    expect(error.message).toBe("model provider `elsewhere` is not served: this server runs `scripted`")
  })
})
