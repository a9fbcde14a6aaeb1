import { expect, it } from "vitest"
import { scriptedModel } from "../../src/models/scripted.ts"
import { eventsOf, itemsOf, request } from "./support.ts"

it("streams a message word by word", async () => {
  const head = { type: "message", id: expect.stringMatching(/^msg_/), role: "assistant" }
  expect(await eventsOf(scriptedModel(["Hello there."]))).toEqual([
    { type: "itemAdded", item: { ...head, content: [] } },
    { type: "delta", kind: "text", index: 0, delta: "Hello " },
    { type: "delta", kind: "text", index: 0, delta: "there." },
    { type: "itemDone", item: { ...head, content: [{ type: "output_text", text: "Hello there." }] } },
    { type: "completed", usage: null },
  ])
})

it("plays the steps of a response in order, and totals its usage", async () => {
  const usage = { inputTokens: 7, outputTokens: 3 }
  const events = await eventsOf(
    scriptedModel([[{ reasoning: "Hm" }, { tool: "a", input: { n: 1 }, callId: "c1", namespace: "ns" }, { usage }]]),
  )
  expect(itemsOf(events)).toEqual([
    {
      type: "reasoning",
      id: expect.any(String),
      summary: [{ type: "summary_text", text: "Hm" }],
      encrypted_content: null,
    },
    { type: "function_call", call_id: "c1", name: "a", namespace: "ns", arguments: '{"n":1}' },
  ])
  expect(events.at(-1)).toMatchObject({ usage: { ...usage, totalTokens: 10, cachedInputTokens: 0 } })
})

it("answers every request from a function, and keeps requests unless told not to", async () => {
  const kept = scriptedModel(({ model }) => model)
  const forgetful = scriptedModel(() => "x", { keepRequests: false })
  await eventsOf(kept)
  await eventsOf(forgetful)
  expect(itemsOf(await eventsOf(kept, { model: "b" }))).toMatchObject([{ content: [{ text: "b" }] }])
  expect(kept.requests).toEqual([request(), request({ model: "b" })])
  expect(forgetful.requests).toEqual([])
})

it("throws a scripted error, and says when the script has run out", async () => {
  const error = new Error("scripted")
  const model = scriptedModel([["Half", error]])
  await expect(eventsOf(model)).rejects.toBe(error)
  await expect(eventsOf(model)).rejects.toMatchObject({
    _tag: "ModelFailed",
    retryable: false,
    message: "the scripted model has no response for request 2",
  })
})

it.each(["before", "within"])("stops when aborted while held %s a response", async (where) => {
  const controller = new AbortController()
  const hold = () => new Promise<never>(() => queueMicrotask(() => controller.abort(new Error("stop"))))
  const model = scriptedModel([where === "before" ? hold : ["One", hold, "Two"]])
  await expect(eventsOf(model, {}, controller.signal)).rejects.toThrow("stop")
})

it("makes no retries unless asked, and refuses a limit that is no limit", () => {
  expect(scriptedModel([], { maxRetries: undefined }).maxRetries).toBe(0)
  expect(scriptedModel([], { maxRetries: 2, name: "n" })).toMatchObject({ maxRetries: 2, name: "n" })
  expect(() => scriptedModel([], { stallMs: -1 })).toThrow("invalid stallMs")
})
