import { expect, it } from "vitest"
import { appServer } from "../../src/app-server/index.ts"
import { tracing } from "../telemetry/sdk.ts"
import { host, pause, say, socketClient } from "./clients.ts"

const [TRACE_ID, CALLER] = ["1".repeat(32), "2".repeat(16)]
const TRACE = { traceparent: `00-${TRACE_ID}-${CALLER}-01`, tracestate: "shop=7" }

async function tracedThread(script) {
  const { spans } = tracing()
  const { runtime, model } = await host(script)
  const server = appServer({ runtime, model, allowShell: true })
  const client = await socketClient(await server.listen("ws://127.0.0.1:0"))
  const threadId = await client.startThread()
  return {
    client,
    threadId,
    request: (method, params, trace) => {
      client.sendText(JSON.stringify({ id: "traced", method, params: { threadId, ...params }, trace }))
      return client.take(({ id }) => id === "traced")
    },
    spanOfTurn: async () => {
      await client.next("turn/completed")
      await server.close()
      await runtime.close()
      return spans().find(({ name }) => name.startsWith("invoke_"))
    },
  }
}

it.each([
  ["turn/start", { input: say("Go") }],
  ["thread/compact/start", {}],
  ["review/start", { target: { type: "uncommittedChanges" } }],
  ["thread/shellCommand", { command: "true" }],
])("the trace context of %s is the parent of its turn's span", async (method, params) => {
  const { request, spanOfTurn } = await tracedThread(() => "Ok")
  await request(method, params, TRACE)
  const { traceId, spanId, traceState } = (await spanOfTurn()).parentSpanContext

  expect([traceId, spanId, traceState.serialize()]).toEqual([TRACE_ID, CALLER, "shop=7"])
})

it("the trace context of turn/steer is a link of the running turn's span", async () => {
  const held = pause()
  const { client, threadId, request, spanOfTurn } = await tracedThread([[held.step, "One"], "Two"])
  const { id } = await client.startTurn(threadId, "Go")
  await request("turn/steer", { input: say("More"), expectedTurnId: id }, TRACE)
  held.release()

  expect((await spanOfTurn()).links).toMatchObject([{ context: { traceId: TRACE_ID, spanId: CALLER } }])
})

it.each([{ traceparent: "nonsense" }, { traceparent: 7 }, "text"])("the trace context %j is ignored", async (trace) => {
  const { request, spanOfTurn } = await tracedThread(["Ok"])

  expect(await request("turn/start", { input: say("Go") }, trace)).toHaveProperty("result")
  expect((await spanOfTurn()).parentSpanContext).toBeUndefined()
})
