import { describe, expect, it } from "vitest"
import { subAgentTools } from "../../src/index.ts"
import { sequenceOf } from "../../src/protocol/cursor.ts"
import { delegate, taskOf } from "../support/agents.ts"
import {
  collect,
  DURABLE_STORES,
  ended,
  failureOf,
  forever,
  lines,
  open,
  openThread,
  pause,
  spyTool,
  until,
  waiterOf,
} from "../support/runtime.ts"

describe.each(Object.entries(DURABLE_STORES))("two runtimes on one %s store", (_, store) => {
  it("the second cannot send during a turn, but can read, answer, follow and await it", async () => {
    const tools = { pay: spyTool({ needsApproval: true }) }
    const owner = await openThread([{ tool: "pay" }, "Done"], { tools, store: store() })
    const { threadId, id } = await owner.thread.send("Go", { key: "m" })
    const other = await open([], { tools, store: owner.store })
    const turn = other.runtime.turn(threadId, id)
    const waiter = await waiterOf(turn)
    const thread = await other.runtime.resume(threadId)

    for (const refused of [thread.send("Me too"), thread.interrupt(), other.runtime.delete(threadId)].map(failureOf)) {
      expect(await refused).toMatchObject({ _tag: "ThreadLeased" })
    }
    expect((await thread.send("Go", { key: "m" })).id).toBe(id)
    expect((await other.runtime.read(threadId)).status).toEqual({ type: "active", activeFlags: ["waitingOnApproval"] })
    const heard = collect(owner.runtime.events(), ended)
    await other.runtime.answer(waiter.id, { decision: "accept" })

    expect([(await turn.result()).text, tools.pay.runs.length, other.model.requests]).toEqual(["Done", 1, []])
    expect((await heard).filter(({ type }) => type === "waiter.resolved")).toHaveLength(1)
  })

  it("an idle owner stands in nobody's way, and later goes on from what the other wrote", async () => {
    const a = await openThread(["One", "Three"], { store: store() })
    await (await a.thread.send("1")).result()
    const b = await open(["Two"], { store: a.store })
    await (await (await b.runtime.resume(a.thread.id)).send("2")).result()
    await (await a.thread.send("3")).result()

    expect(lines(a.model.requests[1]!.input)).toEqual([
      "user: 1",
      "assistant: One",
      "user: 2",
      "assistant: Two",
      "user: 3",
    ])
  })

  it.each(["interrupt", "close", "state"] as const)(
    "%s on an idle owner that was taken over does not pretend that there is no turn",
    async (method) => {
      const a = await openThread([], { store: store() })
      const b = await open([[forever]], { store: a.store })
      await (await b.runtime.resume(a.thread.id)).send("Go")

      expect((await a.runtime.read(a.thread.id)).status.type).toBe("active")
      expect(await failureOf(a.thread[method]())).toMatchObject({ _tag: "ThreadLeased" })
    },
  )

  it("a tree of threads is not closed while one of them runs elsewhere", async () => {
    const tools = { agents: subAgentTools() }
    const a = await openThread((request) => (taskOf(request) ? "Done" : delegate(request, "x")), {
      tools,
      store: store(),
    })
    await (await a.thread.send("Go")).result()
    const b = await open([[forever]], { store: a.store })
    const [child] = (await b.runtime.list({ parentThreadId: a.thread.id })).data
    await (await b.runtime.resume(child!.id)).send("More")

    expect(await failureOf(a.runtime.delete(a.thread.id))).toMatchObject({ _tag: "ThreadLeased", threadId: child!.id })
  })

  it("a lease that the store could not take back is offered again", async () => {
    const tools = { pay: spyTool({ needsApproval: true }) }
    const {
      thread,
      faults,
      errors,
      store: shared,
    } = await openThread([{ tool: "pay" }, "Done"], { tools, idleMs: 50, store: store() })
    const turn = await thread.send("Go")
    faults.fail(({ name }) => name === "release")
    const waiter = await waiterOf(turn)
    await expect.poll(() => errors).toHaveLength(1)
    await (await open([], { model: undefined, store: shared })).runtime.answer(waiter.id, { decision: "accept" })

    expect([(await turn.result()).text, errors.splice(0)]).toMatchObject(["Done", [{ _tag: "StoreFailed" }]])
  })

  it.each([
    ["interrupt", "interrupted"],
    ["continue", "completed"],
  ] as const)("with recovery %s, one that awaits a turn sees it %s when its owner dies", async (recovery, status) => {
    const owner = await openThread([[forever]], { recovery, store: store() })
    const { threadId, id } = await owner.thread.send("Go")
    const { runtime } = await open(["Done"], { recovery, store: owner.store })
    const result = runtime.turn(threadId, id).result()
    await until(runtime.turn(threadId, id).events(), "item.completed")
    await owner.crash()

    expect((await result).status).toBe(status)
  })
})

describe.each(Object.entries(DURABLE_STORES))("event cursors in the %s store", (_, store) => {
  it("let a subscriber rejoin anywhere with no gap and no repeat, across a restart and a revert, loading nothing", async () => {
    const first = await openThread([{ tool: "look" }, "One", "Two"], { tools: { look: spyTool() }, store: store() })
    const { id } = first.thread
    const live = collect(first.runtime.events(id))
    const turn = await first.thread.send("1")
    await turn.result()
    await first.thread.revert(turn.id)
    await (await first.thread.send("2")).result()
    await first.runtime.close()
    const all = (await live).filter(({ cursor }) => cursor)
    const { runtime } = await open([], { store: first.store })

    expect(all.map(({ cursor }) => sequenceOf(id, cursor!))).toEqual(all.map((_, n) => n + 1))
    for (const [n, { cursor }] of all.slice(0, -1).entries()) {
      expect(
        await collect(runtime.events(id, { after: cursor }), (event) => event.cursor === all.at(-1)!.cursor),
      ).toEqual(all.slice(n + 1))
    }
    expect(await runtime.loaded()).toEqual([])
    const foreign = (await runtime.start()).id
    expect(() => runtime.events(foreign, { after: all[0]!.cursor })).toThrow("invalid cursor")
  })

  it("give a late joiner the text so far", async () => {
    const held = pause()
    const item = { type: "message", id: "m", role: "assistant" } as const
    async function* stream() {
      yield { type: "itemAdded", item: { ...item, content: [] } }
      for (const delta of ["So ", "far"]) yield { type: "delta", kind: "text", index: 0, delta }
      await held.here()
      yield { type: "delta", kind: "text", index: 0, delta: ", so good" }
      yield { type: "itemDone", item: { ...item, content: [{ type: "output_text", text: "So far, so good" }] } }
      yield { type: "completed", usage: null }
    }
    const { thread } = await openThread([], {
      model: { name: "m", provider: "p", stream: stream as never },
      store: store(),
    })
    const turn = await thread.send("Go")
    await until(turn.events(), "item.delta", ({ delta }) => delta.endsWith("far"))
    const events = collect(turn.events())
    held.release()

    expect(
      (await events).slice(3, -1).map((event) => (event.type === "item.delta" ? event.delta : event.type)),
    ).toEqual(["item.started", "So far", ", so good", "item.completed"])
  })

  it("are the ids of Server-Sent Events, which go on from Last-Event-ID", async () => {
    const { runtime, thread } = await openThread(["Line\n\nid: forged"], { store: store() })
    const cursors = (await collect((await thread.send("Go")).events())).flatMap(({ cursor }) => cursor ?? [])
    const request = (id: string) => new Request("http://localhost/events", { headers: { "Last-Event-ID": id } })
    const response = await runtime.sse(thread.id, request(cursors[3]!))

    let text = ""
    for await (const chunk of response.body!.pipeThrough(new TextDecoderStream()))
      if ((text += chunk).includes("turn.completed")) break
    expect(response.headers.get("content-type")).toBe("text/event-stream")
    expect(text.match(/^id: .*/gm)).toEqual([`id: ${cursors[4]}`, `id: ${cursors[5]}`])
    expect(JSON.parse(/^data: (.*)/m.exec(text)![1]!)).toMatchObject({
      type: "item.completed",
      item: { text: "Line\n\nid: forged" },
    })
    expect(await failureOf(runtime.sse(thread.id, request("junk")))).toMatchObject({ _tag: "InvalidCursor" })
  })
})
