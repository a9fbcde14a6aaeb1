import { existsSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { scriptedModel } from "../../src/models/scripted.ts"
import { subAgentTools } from "../../src/tools/sub-agents.ts"
import { tool } from "../../src/tools/tool.ts"
import { scratchFolder } from "../store/rollout-file/files.ts"
import { functionCall, responsesServer } from "../support/responses-server.ts"
import { APPROVAL, commandClient, homeFor, host, pause, say } from "./clients.ts"

const REFUND = { tool: "refund", input: { order: "7" } }
const durable = (client) =>
  client.received.filter(({ cursor }) => cursor).map(({ method, params, cursor }) => ({ method, params, cursor }))

describe("several clients", () => {
  it("are all asked, and the first answer counts", async () => {
    const { connect, refunds } = await host(["Hello", REFUND, "Refunded"])
    const [first, second] = [await connect(), await connect()]
    const threadId = await first.startThread()
    await first.runTurn(threadId, "Hi")
    await second.call("thread/resume", { threadId })
    const turn = await first.startTurn(threadId, "Refund order 7")

    const [toFirst, toSecond] = [await first.next(APPROVAL), await second.next(APPROVAL)]
    second.reply(toSecond, { decision: "accept" })
    expect((await first.next("serverRequest/resolved")).params).toEqual({ threadId, requestId: toFirst.id })
    first.reply(toFirst, { decision: "cancel" })

    expect(toFirst.params.command).toBe('refund {"order":"7"}')
    expect(await second.finishedTurn(turn)).toEqual(await first.finishedTurn(turn))
    expect(refunds).toEqual([{ order: "7" }])
  })

  it("all hear of a thread's status, but only its watchers of its items", async () => {
    const { connect } = await host(["Hello"])
    const [watcher, bystander] = [await connect(), await connect({ optOutNotificationMethods: ["thread/started"] })]
    await watcher.runTurn(await watcher.startThread(), "Hi")
    await bystander.call("model/list")

    const heard = bystander.received.filter(({ method }) => method)
    expect(heard.map(({ params }) => params.status.type)).toEqual(["active", "idle"])
  })
})

describe("a request to the client", () => {
  it.each([
    ["an error", (client, request) => client.replyError(request)],
    ["a result that means nothing", (client, request) => client.reply(request, { decision: "yes" })],
  ])("is declined by %s", async (_, respond) => {
    const { connect, refunds } = await host([REFUND, "Then not"])
    const client = await connect()
    const turn = await client.startTurn(await client.startThread(), "Refund order 7")
    respond(client, await client.next(APPROVAL))

    expect(await client.finishedTurn(turn)).toMatchObject({ status: "completed" })
    expect(refunds).toEqual([])
  })

  it("is resolved when the host answers it", async () => {
    const { connect, runtime, refunds } = await host([REFUND, "Refunded"])
    const client = await connect()
    const turn = await client.startTurn(await client.startThread(), "Refund order 7")
    const { id } = await client.next(APPROVAL)

    await runtime.answer((await runtime.waiters()).data[0].id, { decision: "accept" })
    await client.finishedTurn(turn)

    expect(client.all("serverRequest/resolved").map(({ params }) => params.requestId)).toEqual([id])
    expect(refunds).toHaveLength(1)
  })

  it("reaches the watchers of the parent when a sub-agent makes it, and those who come later", async () => {
    const isChild = ({ input }) =>
      JSON.stringify(input).includes("child's task") && !JSON.stringify(input).includes("Delegate")
    const script = (request) => {
      if (request.input.some(({ type }) => type === "function_call_output")) return "Done"
      return isChild(request) ? REFUND : { tool: "spawn_agent", input: { message: "The child's task" } }
    }
    const refund = tool({ description: "Refunds", input: { type: "object" }, needsApproval: true, run: () => "ok" })
    const { connect } = await host(script, { tools: { refund, agents: subAgentTools() } })
    const [first, later] = [await connect(), await connect()]
    const threadId = await first.startThread()
    await first.runTurn(threadId, "Delegate")
    const { params } = await first.next(APPROVAL)

    await later.call("thread/resume", { threadId })

    expect((await later.next(APPROVAL)).params).toEqual(params)
    expect((await later.call("thread/read", { threadId: params.threadId })).thread.parentThreadId).toBe(threadId)
    await later.call("thread/unsubscribe", { threadId })
    expect(await later.call("thread/unsubscribe", { threadId: params.threadId })).toEqual({ status: "notSubscribed" })
  })
})

it("a watcher that resumes again gets no text twice, and its open request under the same id", async () => {
  const { reached, release, step } = pause()
  const scripted = scriptedModel([["Hello there", REFUND]])
  const model = {
    ...scripted,
    async *stream(request, signal) {
      for await (const event of scripted.stream(request, signal)) {
        if (event.type === "itemDone") await step()
        yield event
      }
    },
  }
  const client = await (await host([], { model })).connect()
  const threadId = await client.startThread()
  await client.startTurn(threadId, "Hi")
  await Promise.all([reached, client.next("item/agentMessage/delta")])

  await client.call("thread/resume", { threadId })
  release()
  const asked = await client.next(APPROVAL)
  await client.call("thread/resume", { threadId })

  expect(await client.next(APPROVAL)).toEqual(asked)
  expect(
    client
      .all("item/agentMessage/delta")
      .map(({ params }) => params.delta)
      .join(""),
  ).toBe("Hello there")
})

describe("after a lost connection", () => {
  it("a resume asks again, and the answer continues the same turn", async () => {
    const { connect, refunds } = await host([REFUND, "Refunded"])
    const lost = await connect()
    const threadId = await lost.startThread()
    const turn = await lost.startTurn(threadId, "Refund order 7")
    const asked = await lost.next(APPROVAL)
    await lost.leave()

    const client = await connect()
    const { thread } = await client.call("thread/resume", { threadId })
    const again = await client.next(APPROVAL)
    client.reply(again, { decision: "accept" })

    expect(thread.status).toEqual({ type: "active", activeFlags: ["waitingOnApproval"] })
    expect(again.params).toEqual(asked.params)
    expect(await client.finishedTurn(turn)).toMatchObject({ status: "completed" })
    expect(refunds).toHaveLength(1)
  })

  it("a sub-agent that was resting asks the client that has come back to its parent", async () => {
    let childId
    const script = ({ input }) => {
      const last = JSON.stringify(input.at(-1))
      if (last.includes("function_call_output")) return "Done"
      if (last.includes("Delegate")) return { tool: "spawn_agent", input: { message: "Rest" } }
      if (last.includes("Wake it")) return { tool: "send_input", input: { id: childId, message: "Pay back" } }
      return last.includes("Pay back") ? REFUND : "Done"
    }
    const refund = tool({ description: "Refunds", input: { type: "object" }, needsApproval: true, run: () => "ok" })
    const { connect } = await host(script, { tools: { refund, agents: subAgentTools() } })
    const lost = await connect()
    const threadId = await lost.startThread()
    await lost.runTurn(threadId, "Delegate")
    childId = (await lost.take((sent) => sent.method === "turn/completed" && sent.params.threadId !== threadId)).params
      .threadId
    await lost.leave()

    const client = await connect()
    await client.call("thread/resume", { threadId })
    await client.runTurn(threadId, "Wake it")

    expect((await client.next(APPROVAL)).params.threadId).toBe(childId)
    expect(client.all("turn/started").filter(({ params }) => params.threadId === childId)).toHaveLength(1)
  })

  it("a client rejoins from any cursor without a gap or a repeat, and is not asked what is settled", async () => {
    const { connect } = await host([REFUND, "Refunded", REFUND])
    const witness = await connect()
    const threadId = await witness.startThread()
    const turn = await witness.startTurn(threadId, "Refund order 7")
    witness.reply(await witness.next(APPROVAL), { decision: "accept" })
    await witness.finishedTurn(turn)
    await witness.startTurn(threadId, "And again")
    const open = await witness.next(APPROVAL)
    const all = durable(witness).filter(({ method }) => method !== "serverRequest/resolved")
    expect(all.length).toBeGreaterThan(10)

    for (const [index, { cursor }] of all.entries()) {
      const client = await connect()
      await client.call("thread/resume", { threadId, cursor, excludeTurns: true })
      expect((await client.next(APPROVAL)).params).toEqual(open.params)
      expect(durable(client)).toEqual(all.slice(index + 1))
      await client.leave()
    }
  })

  it("a cursor of another thread, or from the future, is refused", async () => {
    const client = await (await host(["One"])).connect()
    const [threadId, other] = [await client.startThread(), await client.startThread()]
    await client.runTurn(threadId, "Hi")

    for (const cursor of [`${other}:1`, `${threadId}:999`, "now"]) {
      const { error } = await client.ask("thread/resume", { threadId, cursor })
      expect(error).toEqual({ code: -32600, message: `invalid cursor: ${cursor}` })
    }
  })

  it("a message that is sent again makes no second turn, and is told how the first ended", async () => {
    const { connect, model } = await host(["One"])
    const client = await connect()
    const threadId = await client.startThread()
    const key = { clientUserMessageId: "message-1" }
    const { id } = await client.runTurn(threadId, "Hi", key)

    expect(await client.startTurn(threadId, "Hi", key)).toMatchObject({ id, status: "completed" })
    expect((await client.ask("turn/start", { threadId, input: say("Other"), ...key })).error.code).toBe(-32600)
    expect(model.requests).toHaveLength(1)
  })
})

it("an approval outlives kill -9, and its answer continues the same turn", async () => {
  await using model = await responsesServer([functionCall("exec_command", { cmd: "touch made", login: false }), "Made"])
  const [home, cwd] = [homeFor(model.url), scratchFolder()]
  const killed = await commandClient(home)
  const threadId = await killed.startThread({ cwd, sandbox: "workspace-write", approvalPolicy: "untrusted" })
  const turn = await killed.startTurn(threadId, "Make it", { clientUserMessageId: "message-1" })
  const asked = await killed.next(APPROVAL)
  await killed.kill()

  const client = await commandClient(home)
  await client.call("thread/resume", { threadId })
  const again = await client.next(APPROVAL)
  expect(again.params).toEqual(asked.params)
  expect(await client.startTurn(threadId, "Make it", { clientUserMessageId: "message-1" })).toEqual(turn)
  expect(existsSync(join(cwd, "made"))).toBe(false)
  client.reply(again, { decision: "accept" })

  expect(await client.finishedTurn(turn)).toMatchObject({ status: "completed", items: [{ text: "Made" }] })
  expect(existsSync(join(cwd, "made"))).toBe(true)
  const { thread } = await client.call("thread/read", { threadId, includeTurns: true })
  expect(thread.turns.map(({ items }) => items.map(({ type }) => type))).toEqual([
    ["userMessage", "commandExecution", "agentMessage"],
  ])
  expect(await client.close()).toBe(0)
})

it("a second server on the same home reads a running turn, and takes the thread only once it has ended", async () => {
  await using model = await responsesServer([[{ hold: "answer" }, "Done"], "Taken"])
  const home = homeFor(model.url)
  const [first, second] = await Promise.all([commandClient(home), commandClient(home)])
  const threadId = await first.startThread()
  const turn = await first.startTurn(threadId, "Go")
  await model.held("answer")

  const { thread } = await second.call("thread/read", { threadId, includeTurns: true })
  const { error } = await second.ask("thread/resume", { threadId })
  model.release("answer")
  await first.finishedTurn(turn)
  await second.call("thread/resume", { threadId })

  expect(thread).toMatchObject({ status: { type: "active" }, turns: [{ status: "inProgress" }] })
  expect(error.message).toBe(`thread ${threadId} already has an active writer`)
  expect(await second.runTurn(threadId, "Me too")).toMatchObject({ items: [{ text: "Taken" }] })
})
