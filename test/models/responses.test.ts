import { getEventListeners, once } from "node:events"
import { createServer, type IncomingMessage, type ServerResponse } from "node:http"
import { setImmediate } from "node:timers/promises"
import { afterEach, beforeEach, describe, expect, it, onTestFinished, vi } from "vitest"
import { isOpenAiServer, takesOpenAiCredentials } from "../../src/models/openai-account.ts"
import { responsesModel, type ResponsesModelOptions } from "../../src/models/responses.ts"
import { strictSchemaOf } from "../../src/models/strict-schema.ts"
import type { ResponseItem } from "../../src/protocol/response-item.ts"
import { functionCall, message, reasoning, responsesServer, type Reply } from "../support/responses-server.ts"
import { eventsOf, itemsOf, userMessage } from "./support.ts"

beforeEach(() => void vi.stubEnv("OPENAI_API_KEY", undefined).stubEnv("OPENAI_BASE_URL", undefined))
afterEach(() => void vi.unstubAllEnvs())

async function serve(script: Reply[], options: Partial<ResponsesModelOptions> = {}) {
  const server = await responsesServer(script)
  onTestFinished(server.close)
  return { server, model: responsesModel({ model: "test-model", baseURL: server.url, ...options }) }
}

async function serveRaw(respond: (response: ServerResponse, request: IncomingMessage) => unknown, options = {}) {
  const server = createServer((request, response) => void respond(response, request.resume()))
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => server.close().closeAllConnections())
  return responsesModel({ model: "m", baseURL: `http://127.0.0.1:${server.address().port}/v1/`, ...options })
}

const COMPLETED = 'data: {"type":"response.completed"}\n\n'

describe("a response", () => {
  it("streams reasoning and text, and reports usage", async () => {
    const thought = { ...reasoning("Plan", "sealed", "rs_1"), content: [{ type: "reasoning_text", text: "Raw" }] }
    const usage = {
      input_tokens: 9,
      input_tokens_details: { cached_tokens: 4, cache_write_tokens: 1 },
      output_tokens: 5,
      output_tokens_details: { reasoning_tokens: 2 },
      total_tokens: 14,
    }
    const { model } = await serve([[thought, message("Hi there", "msg_1"), { usage }]])
    expect(await eventsOf(model)).toEqual([
      { type: "itemAdded", item: { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "sealed" } },
      { type: "delta", kind: "reasoningSummary", index: 0, delta: "Plan", itemId: "rs_1" },
      { type: "delta", kind: "reasoningText", index: 0, delta: "Raw", itemId: "rs_1" },
      { type: "itemDone", item: thought },
      { type: "itemAdded", item: { type: "message", id: "msg_1", role: "assistant", content: [] } },
      { type: "delta", kind: "text", index: 0, delta: "Hi ", itemId: "msg_1" },
      { type: "delta", kind: "text", index: 0, delta: "there", itemId: "msg_1" },
      { type: "itemDone", item: message("Hi there", "msg_1") },
      {
        type: "completed",
        responseId: expect.stringMatching(/^resp_/),
        usage: {
          totalTokens: 14,
          inputTokens: 9,
          cachedInputTokens: 4,
          cacheWriteInputTokens: 1,
          outputTokens: 5,
          reasoningOutputTokens: 2,
        },
      },
    ])
  })

  it("is read from a server that leaves out ids, indexes and usage", async () => {
    const { model } = await serve([
      [
        { event: { type: "response.output_item.added", item: { type: "reasoning" } } },
        { event: { type: "response.reasoning_summary_text.delta", delta: "Hm" } },
        { event: { type: "response.completed", response: {} } },
      ],
    ])
    expect(await eventsOf(model)).toEqual([
      { type: "itemAdded", item: { type: "reasoning", summary: [] } },
      { type: "delta", kind: "reasoningSummary", index: 0, delta: "Hm" },
      { type: "completed", usage: null },
    ])
  })

  it("stops, and hangs up, when the signal aborts", async () => {
    const { server, model } = await serve([["Half", { hold: "mid" }]])
    const controller = new AbortController()
    void server.held("mid").then(() => controller.abort(new Error("stop")))
    await expect(eventsOf(model, {}, controller.signal)).rejects.toThrow("stop")
    await server.requests[0]!.closed
  })

  it("is read however its bytes are split, with comments, CRLF and data on several lines", async () => {
    const text = `: ping\r\n\r\ndata:{"type":"response.output_text.delta",\r\ndata: "delta":"é字"}\r\n\r\n${COMPLETED}`
    const model = await serveRaw(async (response) => {
      for (const byte of Buffer.from(text)) await setImmediate(response.write(Buffer.of(byte)))
      response.end()
    })
    expect(await eventsOf(model)).toEqual([
      { type: "delta", kind: "text", index: 0, delta: "é字" },
      { type: "completed", usage: null },
    ])
  })

  it("leaves its connection to the next request", async () => {
    const { server, model } = await serve(() => "Hi")
    await vi.waitFor(async () => {
      await eventsOf(model)
      expect(new Set(server.requests.map(({ port }) => port)).size).toBeLessThan(server.requests.length)
    })
  })

  it("is hung up on if the server keeps it open after its end", async () => {
    let closed: Promise<unknown>
    const model = await serveRaw((response) => {
      closed = once(response, "close")
      response.write(COMPLETED)
    })
    expect(await eventsOf(model)).toEqual([{ type: "completed", usage: null }])
    await closed
  })

  it("leaves no listener on the caller's signal", async () => {
    const { model } = await serve(["One"])
    const { signal } = new AbortController()
    await eventsOf(model, {}, signal)
    expect(getEventListeners(signal, "abort")).toEqual([])
  })
})

describe("a request", () => {
  it("asks for nothing to be stored, and carries settings, tools, images and the output schema", async () => {
    const { server, model } = await serve(["{}"])
    const schema = { type: "object", properties: {}, additionalProperties: false }
    const tools = [{ type: "function" as const, name: "f", description: "d", parameters: schema, strict: false }]
    const input = [
      {
        type: "message",
        role: "user",
        content: [{ type: "input_image", image_url: "data:image/png;base64,AA==", detail: "low" }],
      },
    ] as ResponseItem[]
    await eventsOf(model, {
      input,
      tools,
      instructions: "Be brief",
      effort: "low",
      summary: "auto",
      outputSchema: schema,
    })
    expect(server.requests[0]!.body).toEqual({
      model: "test-model",
      instructions: "Be brief",
      input,
      tools,
      tool_choice: "auto",
      parallel_tool_calls: true,
      reasoning: { effort: "low", summary: "auto" },
      text: { format: { type: "json_schema", name: "output", schema, strict: true } },
      store: false,
      include: ["reasoning.encrypted_content"],
      prompt_cache_key: "thread-1",
      stream: true,
    })
  })

  it("passes encrypted reasoning and unknown items back whole, without our own metadata", async () => {
    const output = [
      reasoning("Plan", "sealed"),
      { type: "novel_call", id: "x1", deep: { a: [null] } },
      functionCall("f"),
    ]
    const { server, model } = await serve([output, "Done"])
    const [first, last] = [
      userMessage("Hello"),
      { type: "function_call_output", call_id: output[2].call_id, output: "ok" },
    ]
    const input = [first, ...itemsOf(await eventsOf(model)), last].map((item) => ({
      ...item,
      internal_chat_message_metadata_passthrough: { turn_id: "t" },
    }))
    await eventsOf(model, { input: input as ResponseItem[] })
    expect(server.requests[1]!.body.input).toEqual([first, ...output, last])
  })

  it("leaves out ids and reasoning that the API would refuse", async () => {
    const { server, model } = await serve(["Done"])
    const input = [
      reasoning("Cut off", "sealed"),
      userMessage("Go on"),
      { ...reasoning("Foreign"), provider_metadata: { anthropic: { signature: "s" } } },
      { ...reasoning("Plain"), content: null },
      message("Hi", "item-1"),
      userMessage("Next"),
    ]
    await eventsOf(model, { input: input as ResponseItem[] })
    expect(server.requests[0]!.body.input).toEqual([
      userMessage("Go on"),
      { type: "message", role: "assistant", content: [{ type: "output_text", text: "Hi" }] },
      userMessage("Next"),
    ])
  })

  it("gives another agent's message as a user's, naming its author", async () => {
    const { server, model } = await serve(["Done"])
    const content = [{ type: "input_text" as const, text: "Found it" }]
    await eventsOf(model, { input: [{ type: "agent_message", author: "scout", recipient: "root", content }] })
    expect(server.requests[0]!.body.input).toEqual([
      {
        type: "message",
        role: "user",
        content: [{ type: "input_text", text: "Message from agent scout:" }, ...content],
      },
    ])
  })

  it("takes in `body`, field by field", async () => {
    const body = { temperature: 0, include: undefined, reasoning: { summary: undefined, budget: 5 } }
    const { server, model } = await serve(["Done"], { body })
    await eventsOf(model, { effort: "low", summary: "auto" })
    const { temperature, include, reasoning, store } = server.requests[0]!.body
    expect([temperature, include, reasoning, store]).toEqual([0, undefined, { effort: "low", budget: 5 }, false])
  })

  const fn = (name) => ({ type: "function", name, description: "", parameters: { type: "object" }, strict: false })
  const everyKind = [
    { type: "namespace", name: "shop", description: "", tools: [fn("find")] },
    { type: "custom", name: "patch", description: "" },
  ]

  it("offers a local server plain functions, and gives their calls in the usual form", async () => {
    const { server, model } = await serve([[functionCall("shop__find"), functionCall("patch", { input: "text" })]])
    expect(itemsOf(await eventsOf(model, { tools: everyKind }))).toMatchObject([
      { type: "function_call", namespace: "shop", name: "find" },
      { type: "custom_tool_call", name: "patch", input: "text" },
    ])
    expect(server.requests[0]!.body.tools.map(({ type, name }) => [type, name].join(" "))).toEqual([
      "function shop__find",
      "function patch",
    ])
  })

  it("offers every kind of tool to OpenAI, and to a server that is said to know them", async () => {
    const { server, model } = await serve(["Done"], { functionsOnly: false })
    await eventsOf(model, { tools: everyKind })
    expect(server.requests[0]!.body.tools).toEqual(everyKind)
    const own = ["eu.api.openai.com", "team.openai.azure.com"]
    expect(
      [...own, "api.openai.com.example", "localhost"].filter((host) => isOpenAiServer(new URL(`https://${host}`))),
    ).toEqual(own)
  })

  it.each([
    [[{ type: "web_search" }], /web_search.*functionsOnly: false/],
    [[...everyKind, fn("shop__find")], /two tools.*shop__find/],
  ])("is not made if a local server would lose one of %j", async (tools, reason) => {
    const { model } = await serve([])
    await expect(eventsOf(model, { tools })).rejects.toThrow(reason)
  })

  const closed = (properties: object) => ({
    type: "object",
    properties,
    required: Object.keys(properties),
    additionalProperties: false,
  })
  it.each([
    [true, closed({ a: { type: "array", items: closed({ b: { type: ["string", "null"] } }) } })],
    [
      true,
      { ...closed({ a: { anyOf: [{ $ref: "#/$defs/n" }, { type: "null" }] } }), $defs: { n: { type: "number" } } },
    ],
    [false, { ...closed({ a: { type: "string" } }), required: [] }],
    [false, closed({ a: { type: "object", properties: {} } })],
    [true, closed({ a: { oneOf: [{ type: "string" }] } })],
    [true, { ...closed({ a: { type: "string" } }), additionalProperties: undefined }],
    [false, { ...closed({ a: { type: "string" } }), additionalProperties: {} }],
    [false, closed({ a: { type: "string", format: "uri" } })],
    [false, closed({ a: {} })],
    [false, { type: "array", items: { type: "string" } }],
  ])("is strict only where the schema allows it: %s for %j", (strict, schema) => {
    expect(strictSchemaOf(schema) !== undefined).toBe(strict)
  })
})

describe("credentials", () => {
  it("come from the environment, as does the address", async () => {
    const { server } = await serve(["Hi"])
    vi.stubEnv("OPENAI_API_KEY", "from-env").stubEnv("OPENAI_BASE_URL", server.url)
    await eventsOf(responsesModel({ model: "m", headers: { "x-team": "a" } }))
    expect(server.requests[0]!.headers).toMatchObject({ authorization: "Bearer from-env", "x-team": "a" })
  })

  it("are not needed by another server, and can be withheld from it", async () => {
    const { server, model } = await serve(["Hi", "Hi"])
    await eventsOf(model)
    vi.stubEnv("OPENAI_API_KEY", "from-env")
    await eventsOf(responsesModel({ model: "m", baseURL: server.url, apiKey: null }))
    expect(server.requests.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined])
  })

  it.each([
    ["OPENAI_BASE_URL names", (url) => `${url}/`, true],
    ["is another path of OPENAI_BASE_URL's host", (url) => `${url}/openai`, false],
    ["nothing names", () => undefined, false],
  ])("of OpenAI, and a server that %s", async (_, configured, expected) => {
    const { server } = await serve(["Hi"])
    vi.stubEnv("OPENAI_API_KEY", "key").stubEnv("OPENAI_ORG_ID", "org").stubEnv("OPENAI_PROJECT_ID", "project")
    vi.stubEnv("OPENAI_BASE_URL", configured(server.url))
    await eventsOf(responsesModel({ model: "m", baseURL: server.url }))

    const { authorization, "openai-organization": org, "openai-project": project } = server.requests[0]!.headers
    expect([authorization, org, project].filter(Boolean)).toEqual(expected ? ["Bearer key", "org", "project"] : [])
  })

  it("of OpenAI are for its own hosts over TLS, and for none that looks like them", () => {
    const own = ["https://api.openai.com/v1", "https://eu.api.openai.com/v1"]
    const others = ["http://api.openai.com/v1", "https://api.openai.com.example/v1", "https://api.openai.com@a.example"]
    expect([...own, ...others].filter(takesOpenAiCredentials)).toEqual(own)
  })

  it("give way to a header of the same name, and go with the query", async () => {
    const seen = []
    const options = { apiKey: "key", headers: { Authorization: "Basic x" }, query: { "api-version": "1 2" } }
    const model = await serveRaw((response, { url, headers }) => {
      seen.push(url, headers.authorization)
      response.end(COMPLETED)
    }, options)
    await eventsOf(model)
    expect(seen).toEqual(["/v1/responses?api-version=1+2", "Basic x"])
  })

  it("are not shown when they cannot be sent", async () => {
    const { model } = await serve([], { apiKey: "sec\nret" })
    const error = await eventsOf(model).catch((error) => error)
    expect([error.retryable, /sec\s+ret/.test(error.message)]).toEqual([false, false])
  })

  it("are asked for by name when missing", async () => {
    await expect(eventsOf(responsesModel({ model: "m" }))).rejects.toMatchObject({
      info: "unauthorized",
      message: expect.stringContaining("OPENAI_API_KEY"),
    })
  })
})

describe("a failure", () => {
  const http = (status: number, error = {}, headers = {}) => ({
    status,
    body: { error: { message: "why", ...error } },
    headers,
  })
  const fail = (code: string, message = "why") => ({ fail: { code, message } })
  const broken = (httpStatusCode: number | null) => ({ responseStreamDisconnected: { httpStatusCode } })
  const tooMany = { responseTooManyFailedAttempts: { httpStatusCode: 429 } }
  const limited = { responseTooManyFailedAttempts: { httpStatusCode: null } }
  const usedUp = {
    "x-ratelimit-remaining-requests": "7",
    "x-ratelimit-reset-requests": "1h",
    "x-ratelimit-remaining-tokens": "0",
    "x-ratelimit-reset-tokens": "1m30s",
  }
  const completedAs = (response) => ({ event: { type: "response.completed", response } })
  const incomplete = { type: "response.incomplete", response: { incomplete_details: { reason: "why" } } }

  it.each<[string, Reply, unknown, boolean, number?]>([
    ["HTTP 400", http(400), "other", false],
    ["a redirect", http(307, {}, { location: "/v1/responses" }), "other", false],
    ["an error in another form", { status: 400, body: { detail: "why" } }, "other", false],
    ["HTTP 401", http(401), "unauthorized", false],
    ["HTTP 404", http(404), "other", false],
    ["HTTP 429 with a wait in seconds", http(429, {}, { "retry-after": "2" }), tooMany, true, 2000],
    ["HTTP 429 with a wait in milliseconds", http(429, {}, { "retry-after-ms": "30" }), tooMany, true, 30],
    ["HTTP 429 with a date gone by", http(429, {}, { "retry-after": new Date(0).toUTCString() }), tooMany, true, 0],
    ["a spent quota", http(429, { code: "insufficient_quota" }), "usageLimitExceeded", false],
    ["HTTP 500", http(500), "internalServerError", true],
    ["HTTP 502", http(502), broken(502), true],
    ["an overloaded server", http(503, { code: "server_is_overloaded" }), "serverOverloaded", true],
    ["a full context", http(400, { code: "context_length_exceeded" }), "contextWindowExceeded", false],
    [
      "a full context, in words",
      http(400, { message: "why: maximum context length is 8" }),
      "contextWindowExceeded",
      false,
    ],
    ["a full context, in the stream", fail("context_length_exceeded"), "contextWindowExceeded", false],
    ["a rate limit in the stream", fail("rate_limit_exceeded", "why: try again in 1.5s."), limited, true, 1500],
    ["a wait in minutes", http(429, { message: "why: Please try again in 6m0.5s." }), tooMany, true, 360_500],
    ["a wait in words", http(429, { message: "why. Please retry after 2 seconds." }), tooMany, true, 2000],
    ["a count that is no wait", http(429, { message: "why: retry 30 more times" }), tooMany, true],
    [
      "no room for output",
      http(400, { message: "why: max_tokens must be at least 1, got -5." }),
      "contextWindowExceeded",
      false,
    ],
    ["a wait in the details", http(429, { details: [{ retryDelay: "37s" }] }), tooMany, true, 37_000],
    ["a limit that is used up", http(429, {}, usedUp), tooMany, true, 90_000],
    [
      "a status as the code, in the stream",
      { event: { type: "error", error: { code: 400, message: "why" } } },
      "other",
      false,
    ],
    [
      "a failure that is called completed",
      completedAs({ status: "failed", error: { message: "why" } }),
      broken(null),
      true,
    ],
    ["a list of errors", { status: 400, body: [{ error: { message: "why" } }] }, "other", false],
    ["a gateway's wrapper", http(400, { metadata: { raw: "prompt is too long" } }), "contextWindowExceeded", false],
    ["a bad image", fail("invalid_image"), "other", false],
    ["an error event", { event: { type: "error", code: "server_error", message: "why" } }, broken(null), true],
    [
      "a nested error event",
      { event: { type: "error", error: { code: "insufficient_quota", message: "why" } } },
      "usageLimitExceeded",
      false,
    ],
    ["an incomplete response", { event: incomplete }, "other", false],
    ["a refusal", { ...message(""), content: [{ type: "refusal", refusal: "why" }] }, "other", false],
  ])("is sorted, with its reason, after one attempt: %s", async (_, reply, info, retryable, retryAfterMs) => {
    const { server, model } = await serve([reply])
    const error = await eventsOf(model).catch((error) => error)
    expect([error._tag, error.info, error.retryable, error.retryAfterMs]).toEqual([
      "ModelFailed",
      info,
      retryable,
      retryAfterMs,
    ])
    expect(error.message).toContain("why")
    expect(server.requests).toHaveLength(1)
  })

  it.each([
    "Input tokens exceed the configured limit of 272000 tokens.",
    "Your input exceeds the context window of this model.",
    "prompt is too long: 210000 tokens > 200000 maximum",
    "input length and `max_tokens` exceed context limit: 190000 + 20000 > 200000",
    "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
    "the input token count is 9 but model only supports up to 8",
    "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it",
    "Context size has been exceeded.",
    "The decoder prompt (length 9) is longer than the maximum model length of 8.",
    "The engine prompt length 9 exceeds the max_model_len 8.",
    "the model is loaded with context length of only 4096 tokens",
  ])("is a full context, whatever its status: %s", async (message) => {
    const { model } = await serve([http(500, { message })])
    await expect(eventsOf(model)).rejects.toMatchObject({ info: "contextWindowExceeded", retryable: false })
  })

  it.each([
    ["a web page", "<!doctype html><title>why</title>", false],
    ["JSON", '{"error":"why"}', false],
    ["plain text", "why not", false],
    ["a field named error", 'error: {"code":503,"message":"why"}\n\n', true],
    ["an error event that is not JSON", "event: error\ndata: why\n\n", true],
  ])("shows what came with status 200: %s", async (_, body, retryable) => {
    const model = await serveRaw((response) => response.end(body))
    await expect(eventsOf(model)).rejects.toMatchObject({ message: expect.stringContaining("why"), retryable })
  })

  it.each(["end", "reset"] as const)("may pass when the stream stops early (%s)", async (drop) => {
    const { model } = await serve([["Half", { drop }]])
    await expect(eventsOf(model)).rejects.toMatchObject({ _tag: "ModelFailed", info: broken(null), retryable: true })
  })

  it("names the cause when the server has gone", async () => {
    const { server, model } = await serve([])
    await server.close()
    await expect(eventsOf(model)).rejects.toMatchObject({
      retryable: true,
      message: expect.stringContaining("ECONNREFUSED"),
    })
  })

  it("comes at once for a bad option", () => {
    expect(() => responsesModel({ model: "m", baseUrl: "http://127.0.0.1" })).toThrow('"baseUrl"')
    expect(() => responsesModel({ model: "" })).toThrow("invalid model")
    expect(() => responsesModel({ model: "m", baseURL: "localhost:8080" })).toThrow("invalid baseURL")
  })
})
