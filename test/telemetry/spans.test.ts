import { SpanKind, SpanStatusCode } from "@opentelemetry/api"
import * as conventions from "@opentelemetry/semantic-conventions/incubating"
import { describe, expect, it } from "vitest"
import { execCommandTool, ModelFailed, scriptedModel, subAgentTools, type ModelRequest } from "../../src/index.ts"
import { commitOf } from "../../src/testing/faulty-store.ts"
import { delegate, taskOf } from "../support/agents.ts"
import { failureOf, forever, lines, open, openThread, pause, spyTool, waiterOf } from "../support/runtime.ts"
import { tracing } from "./sdk.ts"

const [TRACE_ID, CALLER] = ["4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"]
const trace = { traceparent: `00-${TRACE_ID}-${CALLER}-01`, tracestate: "shop=7" }

describe("the spans of a turn", () => {
  it("follow the GenAI conventions under the caller's span, and hold no text", async () => {
    const { spans, named, paths, host } = tracing()
    const look = spyTool({ run: () => host.startActiveSpan("query", (span) => (span.end(), "secret output")) })
    const script = [
      [{ tool: "look", input: { for: "secret input" }, callId: "c1" }, { usage: { inputTokens: 10, outputTokens: 2 } }],
      ["secret answer", { usage: { inputTokens: 20, cachedInputTokens: 8, outputTokens: 3 } }],
    ]
    const { thread } = await openThread(script, { tools: { look } })
    const turn = await host.startActiveSpan("request", (span) =>
      thread.send("secret question").finally(() => span.end()),
    )
    await turn.result()

    expect(paths()).toEqual([
      "request",
      "request > invoke_agent",
      "request > invoke_agent > chat scripted",
      "request > invoke_agent > commit",
      "request > invoke_agent > execute_tool look",
      "request > invoke_agent > execute_tool look > query",
    ])
    const model = {
      "gen_ai.conversation.id": thread.id,
      "gen_ai.provider.name": "scripted",
      "gen_ai.request.model": "scripted",
    }
    expect(named("invoke_agent")).toMatchObject([
      {
        kind: SpanKind.INTERNAL,
        attributes: {
          ...model,
          "gen_ai.operation.name": "invoke_agent",
          "gen_ai.usage.input_tokens": 30,
          "gen_ai.usage.output_tokens": 5,
          "threadloom.turn.id": turn.id,
          "threadloom.turn.status": "completed",
        },
      },
    ])
    expect(named("chat scripted")[1]).toMatchObject({
      kind: SpanKind.CLIENT,
      attributes: { ...model, "gen_ai.usage.input_tokens": 20, "gen_ai.usage.cache_read.input_tokens": 8 },
    })
    expect(named("execute_tool look")[0]!.attributes).toMatchObject({
      "gen_ai.tool.name": "look",
      "gen_ai.tool.call.id": "c1",
    })
    const names = new Set(spans().flatMap(({ attributes }) => Object.keys(attributes)))
    const known: unknown[] = Object.values(conventions)
    expect([...names].filter((name) => !name.startsWith("threadloom.") && !known.includes(name))).toEqual([])
    expect(JSON.stringify(spans().map(({ attributes, events, status }) => [attributes, events, status]))).not.toMatch(
      "secret",
    )
  })

  it.each([
    ["amazon-bedrock", conventions.GEN_AI_PROVIDER_NAME_VALUE_AWS_BEDROCK],
    ["azure", conventions.GEN_AI_PROVIDER_NAME_VALUE_AZURE_AI_OPENAI],
    ["google", conventions.GEN_AI_PROVIDER_NAME_VALUE_GCP_GEN_AI],
    ["vertex", conventions.GEN_AI_PROVIDER_NAME_VALUE_GCP_VERTEX_AI],
    ["mistral", conventions.GEN_AI_PROVIDER_NAME_VALUE_MISTRAL_AI],
    ["xai", conventions.GEN_AI_PROVIDER_NAME_VALUE_X_AI],
  ])("name the provider %s as %s, while the thread keeps its own name for it", async (provider, name) => {
    const { spans } = tracing()
    const { runtime, thread } = await openThread([], { model: { ...scriptedModel(["Hi"]), provider } })
    await (await thread.send("Hello")).result()

    expect(spans().flatMap(({ attributes }) => attributes["gen_ai.provider.name"] ?? [])).toEqual([name, name])
    expect((await runtime.read(thread.id)).modelProvider).toBe(provider)
  })

  it("stay in their own traces when threads run side by side", async () => {
    const { spans, host } = tracing()
    const { runtime } = await open(({ input }) => (input.length > 1 ? "Done" : { tool: "look" }), {
      tools: { look: spyTool() },
    })
    const job = () =>
      host.startActiveSpan("request", async (span) => {
        const thread = await runtime.start()
        await (await thread.send("Go")).result()
        return `${thread.id} ${span.spanContext().traceId}`
      })
    const jobs = await Promise.all(Array.from({ length: 5 }, job))

    const found = spans().map(
      (span) => `${String(span.attributes["gen_ai.conversation.id"])} ${span.spanContext().traceId}`,
    )
    expect(new Set(found)).toEqual(new Set(jobs))
  })

  it("name a task that is not the regular one, and hold the task's own spans", async () => {
    const { paths, host } = tracing()
    const { thread } = await openThread([], { tasks: { audit: { run: () => host.startSpan("own").end() } } })
    await (await thread.run("audit")).result()

    expect(paths()).toContain("invoke_workflow audit > own")
  })

  it("of a sub-agent are below the call that spawned it", async () => {
    const { paths } = tracing()
    const script = (request: ModelRequest) => (taskOf(request) ? "Done" : delegate(request, "sums"))
    const { thread } = await openThread(script, { tools: { agents: subAgentTools() } })
    await (await thread.send("Go")).result()

    expect(paths()).toContain("invoke_agent > execute_tool spawn_agent > invoke_agent > chat scripted")
  })

  it.each(["interrupted", "unloaded"])("include a tool that never returns, once the turn is %s", async (how) => {
    const { named } = tracing()
    const stuck = pause()
    const { runtime, thread } = await openThread([{ tool: "stuck" }], {
      tools: { stuck: spyTool({ run: stuck.here }) },
    })
    await thread.send("Go")
    await stuck.reached
    await (how === "interrupted" ? thread.interrupt() : runtime.close({ drainMs: 0 }))

    expect([named("execute_tool stuck").length, named("invoke_agent").length]).toEqual([1, 1])
  })

  it.each(["onStart", "onEnd"])("harm nothing when a span processor throws in %s", async (hook) => {
    tracing({ [hook]: () => expect.unreachable("a bug of the host's") })
    const { thread, model } = await openThread([{ tool: "look" }, "Done"], { tools: { look: spyTool() } })
    const { text } = await (await thread.send("Go")).result()

    expect([text, lines(model.requests[1]!.input).at(-1)]).toEqual(["Done", "output: ok"])
  })
})

describe("a submission's trace context", () => {
  it.each([
    ["given", trace, [`${CALLER} > invoke_agent`]],
    ["in a Request's headers", new Headers(trace), [`${CALLER} > invoke_agent`]],
    ["absent", undefined, ["invoke_agent", "invoke_agent > invoke_agent"]],
  ])("holds the turn together across a restart when it is %s", async (_, given, expected) => {
    const { spans, named, paths } = tracing()
    const tools = { refund: spyTool({ needsApproval: true }) }
    const first = await openThread([{ tool: "refund" }], { tools })
    const turn = await first.thread.send("Go", { trace: given })
    const waiter = await waiterOf(turn)
    await first.runtime.close()
    const { runtime } = await open(["Done"], { tools, store: first.store })
    await runtime.answer(waiter.id, { decision: "accept" })
    await runtime.turn(turn.threadId, turn.id).result()

    expect(paths().filter((path) => path.endsWith("invoke_agent"))).toEqual(expected)
    expect(named("invoke_agent").map(({ attributes }) => attributes)).toMatchObject([
      { "threadloom.turn.status": "inProgress", "threadloom.turn.continued": false },
      { "threadloom.turn.status": "completed", "threadloom.turn.continued": true },
    ])
    expect(new Set(spans().map((span) => span.spanContext().traceId)).size).toBe(1)
    expect(named("execute_tool refund")[0]!.spanContext().traceState?.serialize()).toBe(given && trace.tracestate)
  })

  it("is the parent of a queued turn, and a link of the turn that it steers", async () => {
    const { named } = tracing()
    const model = pause()
    const { thread } = await openThread([[model.here, "One"], "Two", "Three"])
    await thread.send("First")
    await model.reached
    await thread.steer("Also", { trace })
    const queued = await thread.send("Next", { ifBusy: "queue", trace })
    model.release()
    await queued.result()

    expect(
      named("invoke_agent").map(({ parentSpanContext, links }) => [
        parentSpanContext?.spanId,
        links[0]?.context.spanId,
      ]),
    ).toEqual([
      [undefined, CALLER],
      [CALLER, undefined],
    ])
  })

  it("is no part of what a key stands for, and its wish not to be sampled is heeded", async () => {
    const { spans } = tracing()
    const { thread } = await openThread(["Done"])
    const turn = await thread.send("Go", { key: "k", trace: { traceparent: `00-${TRACE_ID}-${CALLER}-00` } })
    await turn.result()

    expect([(await thread.send("Go", { key: "k", trace })).id, spans()]).toEqual([turn.id, []])
  })

  it.each([
    ["", false],
    ["nonsense", false],
    [`00-${"0".repeat(32)}-${CALLER}-01`, false],
    [`ff-${TRACE_ID}-${CALLER}-01`, false],
    [`00-${TRACE_ID}-${CALLER}-01-more`, false],
    [`01-${TRACE_ID}-${CALLER}-01-more`, true],
    [` ${trace.traceparent} `, true],
  ])("%j among a request's headers counts: %s", async (traceparent, counts) => {
    const { named } = tracing()
    const { thread } = await openThread(["Done"])
    await (await thread.send("Go", { trace: { traceparent, host: "shop" } })).result()

    expect(named("invoke_agent")[0]!.spanContext().traceId === TRACE_ID).toBe(counts)
  })
})

describe("a span is an error", () => {
  const errorsOf = ({ spans }: ReturnType<typeof tracing>) =>
    spans().flatMap(({ name, status, attributes }) =>
      status.code === SpanStatusCode.ERROR ? [[name, attributes["error.type"]]] : [],
    )

  it("when a tool throws, a command fails, or a model request fails for good", async () => {
    const traces = tracing()
    const failure = (retryable: boolean) => new ModelFailed({ message: "no", info: "other", retryable })
    const script = [
      failure(true),
      { tool: "broken" },
      { tool: "exec", input: { cmd: "exit 3", login: false } },
      failure(false),
    ]
    const model = scriptedModel(script, { maxRetries: 1, retryDelayMs: 0 })
    const tools = { broken: spyTool({ run: () => Promise.reject(new RangeError("no")) }), exec: execCommandTool() }
    const { thread } = await openThread([], { model, tools }, { sandbox: "danger-full-access" })
    await (await thread.send("Go")).result()

    expect(errorsOf(traces)).toEqual([
      ["execute_tool broken", "RangeError"],
      ["execute_tool exec", "tool_error"],
      ["chat scripted", "ModelFailed"],
      ["invoke_agent", "ModelFailed"],
    ])
    expect(traces.named("chat scripted")).toHaveLength(3)
  })

  it.each(["turn.started", "turn.completed"] as const)("when the store refuses %s", async (type) => {
    const traces = tracing()
    const { thread, faults } = await openThread(["Done"])
    faults.fail(commitOf(type))
    await (type === "turn.started" ? failureOf(thread.send("Go")) : (await thread.send("Go")).result())

    expect(errorsOf(traces)).toEqual([
      ["commit", "StoreFailed"],
      ["invoke_agent", "StoreFailed"],
    ])
  })

  it("but not when its turn is interrupted", async () => {
    const traces = tracing()
    const model = pause()
    const { thread } = await openThread([() => (model.release(), model.here().then(forever))])
    await thread.send("Go")
    await model.reached
    await thread.interrupt()

    expect([errorsOf(traces), traces.named("chat scripted").length]).toEqual([[], 1])
    expect(traces.named("invoke_agent")[0]!.attributes["threadloom.turn.status"]).toBe("interrupted")
  })
})
