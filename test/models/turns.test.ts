// What a turn makes of the replies that providers document.
import { createAnthropic } from "@ai-sdk/anthropic"
import { createOpenAI } from "@ai-sdk/openai"
import { describe, expect, it, onTestFinished } from "vitest"
import * as z from "zod"
import { aiSdkModel, memoryStore, ModelFailed, responsesModel, scriptedModel } from "../../src/index.ts"
import { openRuntimeIn } from "../../src/runtime/open-runtime.ts"
import { systemClock } from "../../src/time/clock.ts"
import { proxyServer, proxyVariables } from "../support/proxy.ts"
import { functionCall, message, reasoning, responsesServer } from "../support/responses-server.ts"
import { lines, openThread, spyTool, until } from "../support/runtime.ts"
import { anthropicServer } from "./anthropic-server.ts"
import { eventsOf, itemsOf } from "./support.ts"

const claudeAt = (baseURL) =>
  aiSdkModel(createAnthropic({ baseURL, apiKey: "test" })("claude-sonnet-4-5"), { retryDelayMs: 0 })
const ADAPTERS = [
  ["responsesModel", (baseURL) => responsesModel({ model: "gpt-5.5", baseURL, functionsOnly: false })],
  ["@ai-sdk/openai", (baseURL) => aiSdkModel(createOpenAI({ baseURL, apiKey: "test" })("gpt-5.5"))],
]

async function openai(script) {
  const server = await responsesServer(script, { like: "openai" })
  onTestFinished(server.close)
  return server
}

describe.each(ADAPTERS)("%s", (_, modelAt) => {
  it.each([
    [
      true,
      z.object({
        kind: z.discriminatedUnion("is", [z.object({ is: z.literal("a") }), z.object({ is: z.literal("b") })]),
      }),
    ],
    [false, z.object({ kind: z.record(z.string(), z.string()) })],
  ])("asks for strict output where a zod schema allows it: %s", async (strict, output) => {
    const server = await openai(['{"kind":{"is":"a"}}'])
    const { thread } = await openThread([], { model: modelAt(server.url) })
    expect((await (await thread.send("Go", { output })).result()).output).toEqual({ kind: { is: "a" } })
    expect(server.requests[0].body.text.format.strict).toBe(strict)
  })

  it("sends the conversation itself, and no references to stored items", async () => {
    const call = { ...functionCall("look"), id: "fc_1", status: "completed" }
    const server = await openai([[reasoning("Hm", "sealed"), "Looking", call], "Done"])
    const { thread } = await openThread([], { model: modelAt(server.url), tools: { look: spyTool() } })
    expect((await (await thread.send("Go")).result()).text).toBe("Done")
    const { store, input, tools } = server.requests[1].body
    expect([store, tools[0].strict, input[1].encrypted_content]).toEqual([false, false, "sealed"])
    expect(input.map(({ type, role }) => role ?? type)).toEqual([
      "user",
      "reasoning",
      "assistant",
      "function_call",
      "function_call_output",
    ])
  })

  it("counts the tokens of a response that is incomplete", async () => {
    const response = {
      incomplete_details: { reason: "max_output_tokens" },
      usage: { input_tokens: 7, output_tokens: 3 },
    }
    const server = await openai([["Half", { event: { type: "response.incomplete", response } }, { drop: "end" }]])
    const { thread } = await openThread([], { model: modelAt(server.url) })
    const { status, usage } = await (await thread.send("Go")).result()
    expect([status, usage.totalTokens, (await thread.state()).usage.total.totalTokens]).toEqual(["failed", 10, 10])
  })

  it("says what came in place of a stream", async () => {
    const server = await openai([{ status: 200, body: { error: "no such path" } }])
    await expect(eventsOf(modelAt(server.url))).rejects.toMatchObject({
      message: expect.stringContaining("no such path"),
      retryable: false,
    })
  })

  it("goes through the proxy that the environment names, except to loopback", async () => {
    const [server, { address, seen }] = [await openai(() => "Hi"), await proxyServer()]
    proxyVariables({ HTTP_PROXY: address, HTTPS_PROXY: address })
    const remote = server.url.replace("127.0.0.1", "model.test")
    for (const url of [remote, server.url]) expect(itemsOf(await eventsOf(modelAt(url)))).toHaveLength(1)
    await expect(eventsOf(modelAt("https://model.test/v1"))).rejects.toThrow(/could not reach the model.*403/)
    expect(seen.map(({ url }) => url)).toEqual([`${remote}/responses`, "model.test:443"])
  })
})

it("a model that says `end_turn: false` is asked again", async () => {
  const server = await openai([
    [message("First"), { event: { type: "response.completed", response: { end_turn: false } } }],
    "Second",
  ])
  const { thread } = await openThread([], { model: responsesModel({ model: "m", baseURL: server.url }) })
  expect(lines((await (await thread.send("Go")).result()).items).slice(1)).toEqual(["agent: First", "agent: Second"])
})

describe("Anthropic", () => {
  it("is told which calls failed", async () => {
    const calls = ["broken", "fine", "unknown"].map((tool) => ({ tool, input: {} }))
    const server = await anthropicServer([{ steps: calls, end: "tool_use" }, { steps: ["Done"] }])
    const tools = {
      broken: spyTool({ run: () => Promise.reject(new Error("no")) }),
      fine: spyTool({ run: () => "Error" }),
    }
    const { thread } = await openThread([], { model: claudeAt(server.url), tools })
    await (await thread.send("Go")).result()
    expect(server.requests[1].body.messages[2].content.map(({ is_error }) => !!is_error)).toEqual([true, false, true])
  })

  it.each(["cut", "pause_turn"])("takes the request after a message that ended with %s", async (end) => {
    const server = await anthropicServer([{ steps: ["Let me see"], end }, { steps: ["Done"] }])
    const { thread } = await openThread([], { model: claudeAt(server.url) })
    expect([(await (await thread.send("Go")).result()).text, server.requests.length]).toEqual(["Done", 2])
  })

  it("has the context compacted when it stops at a full window", async () => {
    const server = await anthropicServer([
      { steps: ["Half"], end: "model_context_window_exceeded" },
      { steps: ["Summary"] },
      { steps: ["Done"] },
    ])
    const { thread } = await openThread([], { model: claudeAt(server.url) })
    expect(lines((await (await thread.send("Go")).result()).items).slice(-2)).toEqual([
      "contextCompaction",
      "agent: Done",
    ])
  })
})

describe("the waits between attempts", () => {
  /** Gives the waits, which a clock notes and skips. */
  async function waitsAfter(failure) {
    const waits = []
    const setTimeout = (fire, delayMs, holdsProcess) => {
      const isRetry =
        holdsProcess && Number.isFinite(delayMs) && delayMs < 1e9 / 2 && model.requests.length > waits.length
      return systemClock.setTimeout(fire, isRetry ? (waits.push(delayMs), 0) : delayMs, holdsProcess)
    }
    const error = new ModelFailed({ message: "busy", retryable: true, ...failure })
    const model = scriptedModel(() => error, { maxRetries: 4, stallMs: 1e9 })
    const environment = { clock: { ...systemClock, setTimeout }, scratch: memoryStore() }
    await using runtime = await openRuntimeIn(environment, { store: memoryStore(), model })
    expect((await (await (await runtime.start()).send("Go")).result()).status).toBe("failed")
    return waits
  }
  const info = { responseTooManyFailedAttempts: { httpStatusCode: 429 } }
  const sum = (numbers) => numbers.reduce((a, b) => a + b)

  it("outlast a minute's rate limit, and are short after a server's error", async () => {
    expect(sum(await waitsAfter({ info }))).toBeGreaterThan(60_000)
    expect(sum(await waitsAfter({ info: "internalServerError" }))).toBeLessThan(4000)
  })

  it("are as long as the provider asks, unless that is over ten minutes", async () => {
    expect(await waitsAfter({ info, retryAfterMs: 360_000 })).toEqual(Array(4).fill(360_000))
    expect(await waitsAfter({ info, retryAfterMs: 3_600_000 })).toEqual([])
  })
})

it("the text so far reaches a late subscriber as a snapshot", async () => {
  const server = await responsesServer([
    [
      { event: { type: "response.output_item.added", item: message("", "msg_1") } },
      ...["So ", "far"].map((delta) => ({ event: { type: "response.output_text.delta", delta } })),
      { hold: "middle" },
    ],
  ])
  onTestFinished(server.close)
  const { thread, runtime } = await openThread([], { model: responsesModel({ model: "m", baseURL: server.url }) })
  await until((await thread.send("Go")).events(), "item.delta", ({ delta }) => delta.endsWith("far"))
  expect(await until(runtime.events(thread.id), "item.delta")).toMatchObject({ delta: "So far", snapshot: true })
})
