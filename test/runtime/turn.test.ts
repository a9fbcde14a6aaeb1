import { writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import { ModelFailed, scriptedModel, tool } from "../../src/index.ts"
import {
  collect,
  ended,
  failureOf,
  folder,
  forever,
  lines,
  open,
  openThread,
  pause,
  spyTool,
  turnsOf,
  until,
} from "../support/runtime.ts"

const retryable = () => new ModelFailed({ message: "overloaded", info: "serverOverloaded", retryable: true })

describe("a turn", () => {
  it("tells its story in order, and goes idle before it says that it is complete", async () => {
    const { runtime, thread } = await openThread([["Hello there", { usage: { inputTokens: 3, outputTokens: 2 } }]])
    const events = runtime.events(thread.id)
    const turn = await thread.send("Hi")

    const story = (await collect(events, ended)).map((event) => {
      if (event.type === "status.changed") return event.status.type
      return event.type === "item.delta" ? event.delta : event.type
    })
    expect(story.join()).toBe(
      "active,turn.started,item.started,item.completed," +
        "item.started,Hello ,there,item.completed,usage.updated,idle,turn.completed",
    )
    expect(await turn.result()).toMatchObject({ status: "completed", text: "Hello there", usage: { totalTokens: 5 } })
  })

  it("has a UUIDv7 for an id, which every item in the model's context carries", async () => {
    const { thread, model } = await openThread([{ tool: "look" }, "Done"], { tools: { look: spyTool() } })
    const turn = await thread.send("Go")
    await turn.result()

    expect([thread.id, turn.id]).toEqual(Array(2).fill(expect.stringMatching(/^[\da-f]{8}-[\da-f]{4}-7/)))
    const { input } = model.requests[1]!
    expect(input.map(({ id }) => id?.split("_")[0])).toEqual(["msg", "fc", "fco"])
    expect(input.map((item) => item.internal_chat_message_metadata_passthrough?.turn_id)).toEqual(
      Array(3).fill(turn.id),
    )
  })

  it("reads back, ids included, as its live events folded", async () => {
    const script = [[{ reasoning: "Hm" }, "Looking", { tool: "look", input: { at: 1 } }, { tool: "boom" }], "Seen"]
    const boom = spyTool({ run: () => Promise.reject(new Error("no")) })
    const { runtime, thread } = await openThread(script, { tools: { look: spyTool(), boom } })
    const turn = await thread.send([{ type: "text", text: "Go" }], { key: "k" })
    const { text: _, usage: __, ...folded } = await turn.result()

    expect(await turnsOf(runtime, thread.id)).toEqual([folded])
    expect(lines(folded.items)).toEqual([
      "user: Go",
      "reasoning",
      "agent: Looking",
      "look: completed",
      "boom: failed",
      "agent: Seen",
    ])
  })

  it("keeps messages and calls apart when a provider gives them the same ids each time", async () => {
    const say = (text: string) =>
      ({ item: { type: "message", id: "msg_0", role: "assistant", content: [{ type: "output_text", text }] } }) as never
    const call = { tool: "look", callId: "call_0" }
    const { runtime, thread, model } = await openThread([[say("a"), call, call], [say("b"), call], say("c")], {
      tools: { look: spyTool() },
    })
    await (await thread.send("Go")).result()

    const [turn] = await turnsOf(runtime, thread.id)
    expect(turn!.items).toHaveLength(7)
    expect(lines(model.requests[2]!.input).filter((line) => line === "output: ok")).toHaveLength(3)
  })

  it("replays its events from the start however late one asks", async () => {
    const { thread } = await openThread(["One", "Two"])
    const first = await thread.send("1")
    const live = (await collect(first.events())).filter(({ cursor }) => cursor)
    await (await thread.send("2")).result()

    expect(await collect(first.events())).toEqual(live)
  })

  it("gives typed output, and says so when the answer does not fit", async () => {
    const { runtime, thread, model } = await openThread(['{"n":4}', '{"n":"four"}'])
    const output = z.object({ n: z.number() })

    const turn = await thread.send("2+2", { output })
    expect((await turn.result()).output).toEqual({ n: 4 })
    expect((await runtime.turn(thread.id, turn.id, { output }).result()).output).toEqual({ n: 4 })
    expect(model.requests[0]!.outputSchema).toMatchObject({ required: ["n"] })
    expect(await failureOf((await thread.send("again", { output })).result())).toMatchObject({ _tag: "InvalidOutput" })
  })

  it("sends images, and reads a local one once, when it is accepted", async () => {
    const path = join(folder(), "a photo.PNG")
    writeFileSync(path, "bytes")
    const { thread, model } = await openThread(["Nice"], {}, { cwd: dirname(path) })
    const sending = thread.send([
      { type: "image", url: "data:image/png;base64,AA==" },
      { type: "localImage", path },
    ])
    writeFileSync(path, "other")
    await (await sending).result()

    expect(model.requests[0]!.input[0]).toMatchObject({
      content: [{ image_url: "data:image/png;base64,AA==" }, { image_url: `data:image/png;base64,${btoa("bytes")}` }],
    })
  })

  it("stops waiting, not working, when the wait's signal aborts", async () => {
    const held = pause()
    const { thread } = await openThread([[held.here, "Late"]])
    const turn = await thread.send("Go")
    const giveUp = new AbortController()
    const waiting = turn.result({ signal: giveUp.signal })
    await held.reached
    giveUp.abort(new Error("enough"))

    await expect(waiting).rejects.toThrow("enough")
    held.release()
    expect((await turn.result()).text).toBe("Late")
  })
})

describe("tool calls", () => {
  it("run side by side, and reach the model in call order", async () => {
    const slow = pause<string>()
    const tools = { slow: spyTool({ run: slow.here }), quick: spyTool({ run: () => ({ fast: true }) }) }
    const { thread, model } = await openThread([[{ tool: "slow" }, { tool: "quick" }], "Done"], { tools })
    const turn = await thread.send("Go")
    await until(turn.events(), "item.completed", ({ item }) => item.type === "dynamicToolCall")
    slow.release("slow result")
    await turn.result()

    expect(lines(model.requests[1]!.input).slice(1)).toEqual([
      "call slow",
      "call quick",
      "output: slow result",
      'output: {"fast":true}',
    ])
  })

  it.each([
    ["arguments that are not JSON", { tool: "add", input: "{oops" }, /not usable JSON/],
    ["arguments that do not fit", { tool: "add", input: { n: "x" } }, /do not fit.*n: /],
    [
      "arguments that nest too deep",
      { tool: "add", input: "[".repeat(5000) + "]".repeat(5000) },
      /more than 64 levels/,
    ],
    ["a tool that does not exist", { tool: "constructor" }, /no tool named "constructor"/],
    ["a tool that throws", { tool: "add", input: { n: 1 } }, /Error: overflow/],
  ])("give the model an error for %s", async (_, call, problem) => {
    const add = tool({
      description: "Adds",
      input: z.object({ n: z.number() }),
      run: () => Promise.reject(new Error("overflow")),
    })
    const { thread, model } = await openThread([call, "Sorry"], { tools: { add } })

    expect((await (await thread.send("Go")).result()).status).toBe("completed")
    expect(lines(model.requests[1]!.input)[2]).toMatch(problem)
  })

  it("can be free text, and see their thread's metadata and conversation, and emit items", async () => {
    const note = tool({
      description: "Takes a note",
      input: "text",
      async run(text, { metadata, conversation, emit }) {
        await emit({ type: "plan", id: "p", text })
        return `${metadata.tenant} after ${lines(conversation()).join(", ")}`
      },
    })
    const call = { item: { type: "custom_tool_call", call_id: "c", name: "note", input: "not { json" } } as const
    const { thread, model } = await openThread([call, "Noted"], { tools: { note } }, { metadata: { tenant: "a" } })
    const { items } = await (await thread.send("Go")).result()

    expect(model.requests[0]!.tools).toEqual([{ type: "custom", name: "note", description: "Takes a note" }])
    expect(model.requests[1]!.input[2]).toMatchObject({
      type: "custom_tool_call_output",
      output: "a after user: Go, call note",
    })
    expect(items[1]).toEqual({ type: "plan", id: "p", text: "not { json" })
  })

  it("get an id where the provider gave none", async () => {
    const { thread, model } = await openThread([{ tool: "look", callId: "" }, "Done"], { tools: { look: spyTool() } })
    await (await thread.send("Go")).result()

    expect(lines(model.requests[1]!.input)).toEqual(["user: Go", "call look", "output: ok"])
  })

  it("are only of the tools that the thread chose", async () => {
    const tools = { mine: spyTool(), other: spyTool() }
    const { thread, model } = await openThread([{ tool: "other" }, "Oh"], { tools }, { tools: ["mine"] })
    await (await thread.send("Go")).result()

    expect(model.requests[0]!.tools).toMatchObject([{ name: "mine" }])
    expect(tools.other.runs).toEqual([])
  })

  it("reach a deferred tool once the model has searched for it", async () => {
    const tools = {
      refund: spyTool({ description: "Gives money back", deferred: true }),
      ship: spyTool({ deferred: true }),
    }
    const search = {
      item: { type: "tool_search_call", call_id: "s", execution: "client", arguments: { query: "money" } },
    } as const
    const { thread, model } = await openThread([search, { tool: "refund" }, "Done"], { tools })
    await (await thread.send("Go")).result()

    expect(model.requests[0]!.tools).toMatchObject([{ type: "tool_search" }])
    expect(model.requests[1]!.input[2]).toMatchObject({
      type: "tool_search_output",
      call_id: "s",
      tools: [{ name: "refund" }],
    })
    expect(tools.refund.runs).toHaveLength(1)
  })

  it("give the model a bounded part of a huge output", async () => {
    const { thread, model } = await openThread([{ tool: "dump" }, "Oh"], {
      tools: { dump: spyTool({ run: () => "x".repeat(1e6) }) },
    })
    await (await thread.send("Go")).result()

    expect(lines(model.requests[1]!.input)[2]).toMatch(/^output: x{100000}\n\[800000 characters left out\]\nx{100000}$/)
  })
})

describe("a model that fails", () => {
  it("is tried again, and the calls of the broken response never run", async () => {
    const look = spyTool()
    const model = scriptedModel([[{ tool: "look" }, retryable()], "Fine"], { maxRetries: 1, retryDelayMs: 1 })
    const { runtime, thread } = await openThread([], { model, tools: { look } })
    const events = runtime.events(thread.id)
    const turn = await thread.send("Go")

    expect(await until(events, "error")).toMatchObject({ willRetry: true, error: { additionalDetails: "overloaded" } })
    expect((await turn.result()).text).toBe("Fine")
    expect([look.runs, lines(model.requests[1]!.input)]).toEqual([[], ["user: Go"]])
  })

  it("fails the turn once the retries are spent, and the thread goes on", async () => {
    const model = scriptedModel([retryable(), retryable(), "Back"], { maxRetries: 1, retryDelayMs: 1 })
    const { runtime, thread } = await openThread([], { model })
    const failed = await (await thread.send("Go")).result()

    expect(failed).toMatchObject({
      status: "failed",
      error: { _tag: "ModelFailed", codexErrorInfo: "serverOverloaded" },
    })
    expect(await runtime.read(thread.id, { includeTurns: true })).toMatchObject({
      status: { type: "systemError" },
      turns: [{ error: failed.error }],
    })
    expect((await thread.state()).agentStatus).toEqual({ type: "errored", message: "overloaded" })
    expect((await (await thread.send("Again")).result()).text).toBe("Back")
    expect((await runtime.read(thread.id)).status).toEqual({ type: "idle" })
  })

  it("by stalling fails the turn at its deadline, even if it ignores its signal", async () => {
    const stream = () => ({ [Symbol.asyncIterator]: () => ({ next: forever }) })
    const { thread } = await openThread([], { model: { name: "mute", provider: "test", stallMs: 10, stream } })

    expect(await (await thread.send("Go")).result()).toMatchObject({
      status: "failed",
      error: { _tag: "ModelStalled" },
    })
  })

  it("to stop calling tools meets the step limit", async () => {
    const { thread, model } = await openThread(() => ({ tool: "look" }), { tools: { look: spyTool() }, maxSteps: 3 })

    expect((await (await thread.send("Go")).result()).error).toMatchObject({ _tag: "StepLimitReached" })
    expect(model.requests).toHaveLength(3)
  })
})

describe("settings", () => {
  it("are fixed for a turn, except step settings that are meant for it", async () => {
    const held = pause()
    const script = [[held.here, { tool: "look" }], "Done", "Next"]
    const { thread, model } = await openThread(
      script,
      { tools: { look: spyTool() } },
      { instructions: "old", effort: "low" },
    )
    const turn = await thread.send("Go")
    await held.reached
    await thread.configure({ summary: "concise" })
    await thread.configure({ instructions: "new", effort: "high" }, { currentTurn: true })
    held.release()
    await turn.result()
    await (await thread.send("More")).result()

    expect(model.requests.map(({ instructions, effort, summary }) => [instructions, effort, summary])).toEqual([
      ["old", "low", null],
      ["old", "high", null],
      ["new", "high", "concise"],
    ])
  })

  it.each(["legacy", "paginated"] as const)(
    "of a %s thread come back on resume, with its context and usage",
    async (historyMode) => {
      const start = {
        historyMode,
        instructions: "Be brief",
        developerInstructions: "No jokes",
        cwd: folder(),
        tools: [],
      }
      const first = await openThread([["One", { usage: { inputTokens: 7 } }]], {}, start)
      const turn = await first.thread.send("1")
      await turn.result()
      await first.thread.configure({ model: "other", approvalPolicy: "never" })
      const { settings, usage } = await first.thread.state()
      await first.runtime.close()

      const { runtime, model } = await open(["Two"], { store: first.store, defaults: { effort: "high" } })
      const thread = await runtime.resume(first.thread.id)
      expect(await thread.state()).toMatchObject({
        settings,
        usage,
        usageTurnId: turn.id,
        agentStatus: { type: "pendingInit" },
      })
      await (await thread.send("2")).result()
      expect(model.requests[0]).toMatchObject({ model: "other", instructions: "Be brief", effort: null })
      expect(lines(model.requests[0]!.input)).toEqual(["developer: No jokes", "user: 1", "assistant: One", "user: 2"])
    },
  )

  it("choose among the runtime's models", async () => {
    const { thread } = await openThread(
      [],
      { models: { small: scriptedModel(["From the small one"]) } },
      { model: "small" },
    )

    expect((await (await thread.send("Hi")).result()).text).toBe("From the small one")
  })
})
