import { createAnthropic as version3 } from "@ai-sdk/anthropic"
import { createAnthropic as version4 } from "ai-sdk-7-anthropic"
import { describe, expect, it } from "vitest"
import { aiSdkModel, memoryStore, openRuntime, tool } from "../../src/index.ts"
import { anthropicServer } from "./anthropic-server.ts"
import { eventsOf, itemsOf, request, userMessage } from "./support.ts"

const parameters = { type: "object", properties: {} }
const fn = (name, more = {}) => ({ type: "function", name, description: name, parameters, strict: false, ...more })

describe.each([
  ["AI SDK 6", version3],
  ["AI SDK 7", version4],
])("a provider of %s", (_, createAnthropic) => {
  async function serve(replies, options = {}) {
    const server = await anthropicServer(replies)
    const provider = createAnthropic({ baseURL: server.url, apiKey: "test" })
    return { server, model: aiSdkModel(provider("claude-sonnet-4-5"), options) }
  }

  it("streams reasoning and text, and reports usage", async () => {
    const { model } = await serve([{ steps: [{ thinking: "Hm", signature: "sig" }, "Hi there"] }])
    const events = await eventsOf(model)
    expect(model).toMatchObject({ name: "claude-sonnet-4-5", provider: "anthropic" })
    expect(events.map((event) => event.delta ?? event.type)).toEqual(
      "itemAdded,Hm,itemDone,itemAdded,Hi ,there,itemDone,completed".split(","),
    )
    expect(events.at(-1).responseId).toBe("msg_1")
    expect(itemsOf(events)).toMatchObject([
      { type: "reasoning", summary: [{ text: "Hm" }] },
      { type: "message", role: "assistant", content: [{ type: "output_text", text: "Hi there" }] },
    ])
    expect(events.at(-1).usage).toEqual({
      totalTokens: 21,
      inputTokens: 16,
      cachedInputTokens: 4,
      cacheWriteInputTokens: 2,
      outputTokens: 5,
      reasoningOutputTokens: 0,
    })
  })

  it("is offered every kind of tool as a function, and gets its calls and signed reasoning back", async () => {
    const calls = [
      { tool: "mcp__shop__find", input: { q: 1 } },
      { tool: "patch", input: { input: "text" } },
      { tool: "tool_search", input: { query: "x" } },
    ]
    const { model, server } = await serve([{ steps: [{ thinking: "Hm", signature: "sig" }, ...calls] }, { steps: [] }])
    const tools = [
      { type: "namespace", name: "mcp__shop", description: "", tools: [fn("find")] },
      { type: "custom", name: "patch", description: "" },
      { type: "tool_search", execution: "client", description: "", parameters },
      fn("hidden", { defer_loading: true }),
    ]
    const items = itemsOf(await eventsOf(model, { tools }))
    expect(items.slice(1)).toMatchObject([
      { type: "function_call", call_id: "toolu_1", name: "find", namespace: "mcp__shop", arguments: '{"q":1}' },
      { type: "custom_tool_call", call_id: "toolu_2", name: "patch", input: "text" },
      { type: "tool_search_call", call_id: "toolu_3", execution: "client", arguments: { query: "x" } },
    ])

    const outputs = [
      { type: "function_call_output", call_id: "toolu_1", output: "found" },
      { type: "custom_tool_call_output", call_id: "toolu_2", output: "patched" },
      { type: "tool_search_output", call_id: "toolu_3", tools: [tools[3]] },
    ]
    await eventsOf(model, { tools, input: [userMessage("Hello"), ...JSON.parse(JSON.stringify(items)), ...outputs] })
    const [first, second] = server.requests.map(({ body }) => body)
    expect(first.tools.map(({ name }) => name)).toEqual(["mcp__shop__find", "patch", "tool_search"])
    expect(second.tools.map(({ name }) => name)).toContain("hidden")
    expect(second.messages[1].content).toMatchObject([
      { type: "thinking", thinking: "Hm", signature: "sig" },
      ...calls.map(({ tool, input }) => ({ type: "tool_use", name: tool, input })),
    ])
    expect(second.messages[2].content).toMatchObject([
      { type: "tool_result", tool_use_id: "toolu_1", content: "found" },
      { type: "tool_result", tool_use_id: "toolu_2", content: "patched" },
      { type: "tool_result", tool_use_id: "toolu_3" },
    ])
  })

  it("is sent a namespace's description once, with its first tool", async () => {
    const { model, server } = await serve([{ steps: [] }])
    const tools = [
      { type: "namespace", name: "shop", description: "Prices are in cents.", tools: [fn("find"), fn("pay")] },
      { type: "namespace", name: "bank", description: "Tools of bank.", tools: [fn("lend")] },
    ]
    await eventsOf(model, { tools })
    expect(server.requests[0].body.tools.map(({ description }) => description)).toEqual([
      "find\n\nFor all tools of shop:\nPrices are in cents.",
      "pay",
      "lend",
    ])
  })

  it("is sent instructions, images and settings, and nothing that only the Responses API reads", async () => {
    const { model, server } = await serve([{ steps: [] }], { settings: { maxOutputTokens: 77 } })
    const image = { type: "input_image", image_url: "data:image/png;base64,AAAA" }
    const developer = (text) => ({ ...userMessage(text), role: "developer" })
    const input = [
      developer("Early"),
      { type: "message", role: "user", content: [image] },
      { type: "reasoning", summary: [], encrypted_content: "sealed" },
      { type: "web_search_call" },
      { type: "function_call", call_id: "c", name: "look", arguments: "{broken" },
      { type: "function_call_output", call_id: "c", output: [image] },
      developer("Late"),
    ]
    await eventsOf(model, { instructions: "Be brief", input })
    const sentImage = { type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } }
    expect(server.requests[0].body).toMatchObject({
      max_tokens: 77,
      system: [{ text: "Be brief\n\nEarly" }],
      messages: [
        { role: "user", content: [sentImage] },
        { role: "assistant", content: [{ type: "tool_use", input: { unreadable: "{broken" } }] },
        { role: "user", content: [{ type: "tool_result", content: [sentImage] }, { text: "Late" }] },
      ],
    })
  })

  it("drives a thread through a retry and a tool call", async () => {
    const { model, server } = await serve(
      [
        { status: 529, error: { type: "overloaded_error", message: "Busy" } },
        {
          steps: [
            { thinking: "Hm", signature: "sig" },
            { tool: "shout", input: { input: "hi" } },
          ],
          end: "tool_use",
        },
        { steps: ["It said HI"] },
      ],
      { retryDelayMs: 0 },
    )
    const shout = tool({ description: "Shouts", input: "text", run: (text) => text.toUpperCase() })
    await using runtime = await openRuntime({ store: memoryStore(), model, tools: { shout } })
    const turn = await (await runtime.start()).send("Go")
    expect(await turn.result()).toMatchObject({ status: "completed", text: "It said HI", usage: { totalTokens: 42 } })
    expect(server.requests[2].body.messages.slice(1)).toMatchObject([
      { content: [{ type: "thinking", signature: "sig" }, { type: "tool_use" }] },
      { content: [{ type: "tool_result", content: "HI" }] },
    ])
  })

  it("is asked for structured output", async () => {
    const { model, server } = await serve([{ steps: ["{}"] }])
    await eventsOf(model, { outputSchema: { type: "object", properties: { total: { type: "number" } } } })
    expect(server.requests[0].body.output_config.format.schema.properties).toEqual({ total: { type: "number" } })
  })

  const refusal = (status, type, message, headers = {}) => ({ status, error: { type, message }, headers })
  const overloaded = { type: "error", error: { type: "overloaded_error", message: "Busy" } }
  it.each([
    ["a bad key", refusal(401, "authentication_error", "No"), { info: "unauthorized", retryable: false }],
    ["a rate limit", refusal(429, "rate_limit_error", "No", { "retry-after": "2" }), { retryAfterMs: 2000 }],
    ["a full context", refusal(400, "invalid_request_error", "prompt is too long"), { info: "contextWindowExceeded" }],
    ["an error in the stream", { steps: ["Hi", overloaded] }, { info: "serverOverloaded", retryable: true }],
    ["a stream that is cut", { steps: ["Hi"], end: "cut" }, { retryable: true }],
    ["the output limit", { steps: ["Hi"], end: "max_tokens" }, { retryable: false }],
  ])("fails once on %s", async (_, reply, failure) => {
    const { model, server } = await serve([reply])
    await expect(eventsOf(model)).rejects.toMatchObject({ _tag: "ModelFailed", ...failure })
    expect(server.requests).toHaveLength(1)
  })

  it("may be tried again when the server cannot be reached", async () => {
    const { model, server } = await serve([])
    await server.close()
    await expect(eventsOf(model)).rejects.toMatchObject({ _tag: "ModelFailed", retryable: true })
  })

  it("refuses a hosted tool by name", async () => {
    const { model } = await serve([])
    await expect(eventsOf(model, { tools: [{ type: "web_search" }] })).rejects.toThrow(/web_search.*responsesModel/)
  })

  it("hangs up when it is aborted", async () => {
    const { model, server } = await serve([{ steps: ["Hi"], end: "hang" }])
    const controller = new AbortController()
    const read = async () => {
      for await (const { type } of model.stream(request(), controller.signal)) {
        if (type === "itemDone") controller.abort(new Error("stop"))
      }
    }
    await expect(read()).rejects.toThrow("stop")
    await server.requests[0].closed
  })
})

it.each([undefined, "anthropic/claude", { specificationVersion: "v2" }])("%j is not a model", (model) => {
  expect(() => aiSdkModel(model)).toThrow(/invalid model: expected a language model/)
})
