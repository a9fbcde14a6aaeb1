import { describe, expect, it } from "vitest"
import { failureOf, forever, lines, open, openThread, pause, spyTool, waiterOf } from "../support/runtime.ts"

describe("the limit on running tasks", () => {
  it("lets turns in by order of arrival", async () => {
    const held = pause()
    const { runtime, model } = await open(({ input }) => (lines(input)[0] === "user: 0" ? [held.here] : "Ok"), {
      maxRunning: 1,
    })
    const turns = []
    for (const text of ["0", "1", "2", "3"]) turns.push(await (await runtime.start()).send(text))
    await (await runtime.resume(turns[2]!.threadId)).interrupt()
    expect(model.requests).toHaveLength(1)
    held.release()

    expect(await Promise.all(turns.map(async (turn) => (await turn.result()).status))).toEqual([
      "completed",
      "completed",
      "interrupted",
      "completed",
    ])
    expect(model.requests.map(({ input }) => lines(input)[0])).toEqual(["user: 0", "user: 1", "user: 3"])
  })

  it("counts neither a parked turn nor an abandoned one", async () => {
    const stuck = pause()
    const tools = { pay: spyTool({ needsApproval: true }), hang: spyTool({ run: stuck.here }) }
    const { runtime, thread } = await openThread([{ tool: "pay" }, { tool: "hang" }, "Ok"], { tools, maxRunning: 1 })
    await waiterOf(await thread.send("parks"))
    const other = await runtime.start()
    await other.send("hangs")
    await stuck.reached.then(() => other.interrupt())

    expect((await (await other.send("runs")).result()).text).toBe("Ok")
  })
})

describe("the limit on loaded threads", () => {
  it("unloads the least recently used one that is at rest", async () => {
    const { runtime } = await open(({ input }) => (lines(input)[0] === "user: busy" ? [forever] : "Ok"), {
      maxLoaded: 3,
    })
    const [busy, old, recent] = [await runtime.start(), await runtime.start(), await runtime.start()]
    await busy.send("busy")
    for (const thread of [recent, old, recent]) await (await thread.send("Hi")).result()
    const newest = await runtime.start()

    await expect.poll(async () => new Set(await runtime.loaded())).toEqual(new Set([busy.id, recent.id, newest.id]))
    expect((await (await old.send("Back")).result()).text).toBe("Ok")
  })

  it("refuses to load another while all are at work", async () => {
    const { runtime, thread } = await openThread([[forever]], { maxLoaded: 1 })
    await thread.send("Go")

    expect(await failureOf(runtime.start({ key: "k" }))).toMatchObject({ _tag: "Overloaded", limit: 1 })
    await thread.interrupt()
    expect((await (await runtime.start({ key: "k" })).state()).agentStatus.type).toBe("pendingInit")
  })
})

it("watching a thread neither keeps it loaded nor loads it", async () => {
  const { runtime, thread, faults } = await openThread(["Ok"], { idleMs: 1 })
  const watching = runtime.events(thread.id, { after: "now" })
  await (await thread.send("Go")).result()
  await expect.poll(() => runtime.loaded()).toEqual([])
  faults.log.length = 0
  await Promise.all([watching.next(), runtime.events(thread.id).next()])

  expect([await runtime.loaded(), faults.log.filter(({ name }) => name === "acquire")]).toEqual([[], []])
})

it("a turn with a tool call and a quick model takes three commits", async () => {
  const { thread, faults } = await openThread([{ tool: "look" }, "Done"], { tools: { look: spyTool() } })
  faults.log.length = 0
  await (await thread.send("Go")).result()

  expect(faults.log.filter(({ name }) => name === "commit")).toHaveLength(3)
})
