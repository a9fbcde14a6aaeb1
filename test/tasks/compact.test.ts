import { describe, expect, it } from "vitest"
import { ModelFailed, scriptedModel } from "../../src/index.ts"
import { failureOf, forever, lines, openThread, pause, spyTool } from "../support/runtime.ts"

const tooLong = () => new ModelFailed({ message: "too long", info: "contextWindowExceeded", retryable: false })
const SUMMARY = expect.stringMatching(/^user: The earlier part/)

describe("compaction on request", () => {
  it("is a turn of its own, after which the model sees the user's messages and the summary", async () => {
    const { thread, model } = await openThread(["One", ["We counted.", { usage: { inputTokens: 900 } }], "Two"], {
      tools: { look: spyTool() },
    })
    await (await thread.send("1")).result()
    const compaction = await (await thread.compact()).result()
    expect([compaction.status, lines(compaction.items), compaction.usage.totalTokens]).toEqual([
      "completed",
      ["contextCompaction"],
      900,
    ])
    expect([model.requests[1]!.tools, (await thread.state()).usage!.last.totalTokens < 200]).toEqual([[], true])

    await (await thread.send("2")).result()
    expect(lines(model.requests[2]!.input)).toEqual(["user: 1", SUMMARY, "user: 2"])
    expect(JSON.stringify(model.requests[2]!.input[1])).toContain("We counted.")
  })

  it("replaces a running turn, and takes no input", async () => {
    const held = pause()
    const { thread } = await openThread([[held.here], [forever]])
    const turn = await thread.send("1")
    await held.reached
    await thread.compact()

    expect((await turn.result()).status).toBe("interrupted")
    expect(await failureOf(thread.send("2"))).toMatchObject({ _tag: "TurnNotSteerable", kind: "compact" })
  })

  it.each(["failed", "interrupted"])("leaves the context as it was when it is %s", async (status) => {
    const held = pause()
    const { thread, model } = await openThread(["One", status === "failed" ? [] : [held.here], "Two"])
    await (await thread.send("1")).result()
    const turn = await thread.compact()
    if (status === "interrupted") await held.reached.then(() => thread.interrupt())

    expect(await turn.result()).toMatchObject({ status, items: [] })
    await (await thread.send("2")).result()
    expect(lines(model.requests[2]!.input).slice(0, 2)).toEqual(["user: 1", "assistant: One"])
  })
})

describe("compaction by itself", () => {
  it("comes before a request near the limit, and leaves the new message after the summary", async () => {
    const model = scriptedModel([["One", { usage: { inputTokens: 950 } }], "Summary", "Two"], { contextWindow: 1000 })
    const { thread } = await openThread([], { model })
    await (await thread.send("1")).result()

    expect(lines((await (await thread.send("2")).result()).items)).toEqual([
      "user: 2",
      "contextCompaction",
      "agent: Two",
    ])
    expect(lines(model.requests[2]!.input)).toEqual(["user: 1", SUMMARY, "user: 2"])
  })

  it("counts a tool's output that the model has not seen yet", async () => {
    const model = scriptedModel([[{ tool: "dump" }, { usage: { inputTokens: 100 } }], "Summary", "Done"], {
      contextWindow: 1000,
    })
    const { thread } = await openThread([], { model, tools: { dump: spyTool({ run: () => "x".repeat(4000) }) } })

    expect((await (await thread.send("1")).result()).text).toBe("Done")
    expect(lines(model.requests[2]!.input)).toEqual(["user: 1", SUMMARY])
  })

  it("follows the provider's word that the context is full, dropping what will not fit", async () => {
    const { thread, model } = await openThread(["One", "Two", tooLong(), tooLong(), "Summary", "Three"])
    for (const text of ["1", "2"]) await (await thread.send(text)).result()

    expect((await (await thread.send("3")).result()).text).toBe("Three")
    expect(lines(model.requests[4]!.input).slice(0, -1)).toEqual(["user: 2", "assistant: Two"])
  })

  it("gets a thread going again after a message that is too long", async () => {
    const { thread } = await openThread(({ input }) => (JSON.stringify(input).length > 10_000 ? tooLong() : "Ok"))
    await (await thread.send("short")).result()

    expect((await (await thread.send("x".repeat(100_000))).result()).status).toBe("failed")
    expect((await (await thread.send("short again")).result()).status).toBe("completed")
  })

  it("is not tried when the first message alone is too long", async () => {
    const { thread } = await openThread([tooLong()])

    expect((await (await thread.send("1")).result()).error).toMatchObject({ codexErrorInfo: "contextWindowExceeded" })
  })
})

describe("a compaction that does not help", () => {
  const read = { tool: "read" }
  /** The context is full when it holds a page. `work` gives the model's responses in between. */
  async function reading(work, page = () => "PAGE") {
    const script = ({ tools, input }) => {
      if (tools.length === 0) return "A summary"
      return JSON.stringify(input).includes("PAGE") ? tooLong() : work(input)
    }
    const { thread, model } = await openThread(script, { tools: { read: spyTool({ run: page }), list: spyTool() } })
    return { ...(await (await thread.send("Go")).result()), requests: model.requests.length }
  }
  const listsThenReads = (input) => (input.at(-1).output ? read : { tool: "list" })

  it.each([
    ["one response fills the context again", () => read, () => `PAGE ${Math.random()}`],
    ["the model repeats its work", listsThenReads, undefined],
  ])("fails the turn soon if %s", async (_, work, page) => {
    const { error, requests } = await reading(work, page)
    expect(error).toMatchObject({
      codexErrorInfo: "contextWindowExceeded",
      message: expect.stringContaining("3 compactions"),
    })
    expect(requests).toBeLessThan(20)
  })

  it("is not one with new work after it", async () => {
    let pages = 0
    const result = await reading(
      (input) => (pages < 8 ? listsThenReads(input) : "Done"),
      () => `PAGE ${++pages}`,
    )
    expect([result.status, pages]).toEqual(["completed", 8])
  })
})
