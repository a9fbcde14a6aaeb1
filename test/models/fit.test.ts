// Whatever a log holds, the request that an adapter makes of it is one that its provider takes.
import { createAnthropic } from "@ai-sdk/anthropic"
import { createOpenAI } from "@ai-sdk/openai"
import { createOpenAICompatible } from "@ai-sdk/openai-compatible"
import fc from "fast-check"
import { describe, expect, it } from "vitest"
import { fieldsOfItem, partOfItem, wholeItem, without } from "../../src/history/context/omissions.ts"
import { promptItems } from "../../src/history/context/prompt.ts"
import { aiSdkModel } from "../../src/models/ai-sdk.ts"
import { OPENAI, PLAIN_RESPONSES, sdkDialect } from "../../src/models/fit/dialect.ts"
import { fit } from "../../src/models/fit/fit.ts"
import { responsesRequest } from "../../src/models/responses-request.ts"
import { anthropicRefusal, chatProblem, responsesRefusal } from "../support/provider-rules.ts"
import { eventsOf, request, userMessage } from "./support.ts"

const RUNS = { seed: 16, numRuns: 150 }
const { constantFrom: oneOf, record } = fc
const some = (element) => fc.array(element, { maxLength: 3 })
const shape = (type, fields) => record({ type: fc.constant(type), ...fields })

const text = oneOf("", " \n", "words", "whole 📦", "half \ud83d", "\udce6 half")
const id = oneOf(undefined, "msg_1", "rs_1", "fc_1", "item-7", `msg_${"x".repeat(70)}`)
const call_id = oneOf("call_0", "call_1", "functions.weigh:0", `${"c".repeat(64)}a`, `${"c".repeat(64)}b`)
const name = oneOf("weigh", "multi_tool_use.parallel", "", "n".repeat(200))
const image = fc.oneof(
  shape("input_image", {
    image_url: oneOf(
      "data:image/png;base64,",
      "data:image/png;base64,/9j/4AAQ",
      "data:,x",
      "not a link",
      "https://a.test/b",
    ),
  }),
  shape("input_image", { file_id: oneOf("file-1") }),
)
const part = fc.oneof(shape("input_text", { text }), shape("output_text", { text }), image)
const output = fc.oneof(text, some(fc.oneof(shape("input_text", { text }), image)))
const failed = record({ failed: fc.boolean() })
const summary = some(shape("summary_text", { text }))
const item = fc.oneof(
  shape("message", { id, role: oneOf("user", "assistant", "developer"), content: some(part) }),
  shape("message", { id, role: oneOf("user", "assistant"), content: some(shape("input_text", { text })) }),
  shape("agent_message", { author: text, content: some(shape("input_text", { text })) }),
  shape("reasoning", {
    id,
    summary,
    content: some(shape("reasoning_text", { text })),
    encrypted_content: oneOf(null, "s"),
  }),
  shape("reasoning", { id, summary, provider_metadata: oneOf({}, { anthropic: { signature: "s" } }) }),
  shape("function_call", {
    id,
    call_id,
    name,
    namespace: oneOf(undefined, "mcp__a.b"),
    arguments: oneOf("", "{}", '{"a":"cut', "[1]", "null", '{"a":"\\ud83d"}'),
  }),
  shape("function_call_output", { id, call_id, output, internal_chat_message_metadata_passthrough: failed }),
  shape("function_call_output", { output }),
  shape("custom_tool_call", { id, call_id, name, input: text }),
  shape("tool_search_call", { call_id, execution: oneOf("client", "server"), arguments: oneOf({}, "text") }),
  shape("local_shell_call", { call_id: fc.option(call_id), action: oneOf({ type: "exec", command: ["ls"] }) }),
  shape("web_search_call", { id }),
  shape("image_generation_call", {
    id,
    action: oneOf("generate"),
    status: oneOf("completed"),
    result: oneOf("", "AAAA"),
  }),
)
const context = fc.array(item, { maxLength: 12 }).map((items) => promptItems(JSON.parse(JSON.stringify(items))))

/** A context, of which a provider has refused any items, parts and fields. */
const narrowed = context.chain((items) =>
  fc
    .subarray(items.flatMap((each) => [wholeItem(each), fieldsOfItem(each), partOfItem(each, 0)]))
    .map((omissions) => without(items, new Set(omissions)).items),
)
const anyContext = fc.oneof(context, narrowed)

describe("the request to a server of the Responses API", () => {
  it.each([
    ["openai", OPENAI],
    ["llama.cpp", PLAIN_RESPONSES],
    ["vllm", PLAIN_RESPONSES],
  ])("is one that %s takes", (kind, dialect) => {
    const bodyOf = (input) => JSON.parse(JSON.stringify(responsesRequest(request(), fit(input, dialect), [])))
    fc.assert(
      fc.property(anyContext, (input) => void expect(responsesRefusal(bodyOf(input), kind)).toBeUndefined()),
      { ...RUNS, numRuns: 500 },
    )
  })
})

describe("the request of an AI SDK provider", () => {
  globalThis.AI_SDK_LOG_WARNINGS = false
  const compatible = (modelId) => (options) => createOpenAICompatible({ ...options, name: "local" })(modelId)
  it.each([
    ["Anthropic", (options) => createAnthropic(options)("claude-sonnet-4-5"), anthropicRefusal],
    ["OpenAI", (options) => createOpenAI(options)("gpt-5.5"), (body) => responsesRefusal(withTypes(body), "openai")],
    ["a chat API", compatible("qwen3"), chatProblem],
    ["Mistral", compatible("devstral"), (body) => chatProblem(body, /^[a-z\d]{9}$/i)],
  ])("is one that %s takes", async (_, create, problemOf) => {
    let body
    const fetch = async (_url, init) => ((body = JSON.parse(init.body)), new Response("", { status: 503 }))
    const model = aiSdkModel(create({ apiKey: "test", baseURL: "http://127.0.0.1:9/v1", fetch }))
    await fc.assert(
      fc.asyncProperty(anyContext, async (input) => {
        await expect(eventsOf(model, { input })).rejects.toMatchObject({ retryable: true })
        expect(problemOf(body)).toBeUndefined()
      }),
      RUNS,
    )
  })

  /** The provider leaves out the type of a message, and may give its content as a string. */
  const withTypes = (body) => ({ ...body, input: body.input.map((each) => ({ type: "message", ...each })) })
})

describe.each([OPENAI, PLAIN_RESPONSES, sdkDialect("anthropic.messages", "m"), sdkDialect("local.chat", "m")])(
  "fitting for %j",
  (dialect) => {
    it("leaves the context as it is, and keeps the start of a request as the conversation grows", () => {
      fc.assert(
        fc.property(context, context, (earlier, later) => {
          const start = [...earlier, userMessage("Next")]
          const copy = structuredClone(start)
          const before = fit(start, dialect)
          expect(fit([...start, ...later], dialect).slice(0, before.length)).toEqual(before)
          expect(start).toEqual(copy)
        }),
        RUNS,
      )
    })

    it("keeps each call with its own output, whatever its id becomes", () => {
      fc.assert(
        fc.property(fc.array(call_id), (ids) => {
          const input = ids.flatMap((each, at) => [
            { type: "function_call", call_id: each, name: `tool_${at}`, arguments: "{}" },
            { type: "function_call_output", call_id: each, output: `tool_${at}` },
          ])
          const items = fit(input, dialect).map((each) => each.item)
          const outputOf = (call) => items.find((each) => each.output && each.call_id === call.call_id).output
          expect(items.filter((each) => each.name).map(outputOf)).toEqual(ids.map((_, at) => `tool_${at}`))
        }),
        RUNS,
      )
    })
  },
)
