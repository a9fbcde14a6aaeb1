import { expect, it } from "vitest"
import { memoryStore, ModelFailed, openRuntime, scriptedModel } from "../../src/index.ts"
import { open, openThread, spyTool, waiterOf } from "../support/runtime.ts"

/** Its methods need their `this`, as pino's do. */
function recorder() {
  function note(level: string) {
    return function (this: { lines: unknown[] }, fields: object, message: string) {
      this.lines.push([level, message, fields])
    }
  }
  return {
    lines: [] as unknown[][],
    debug: note("debug"),
    info: note("info"),
    warn: note("warn"),
    error: note("error"),
  }
}

it("a logger hears of turns, waiters, retries and restarts, and of no text", async () => {
  const logger = recorder()
  const tools = { refund: spyTool({ needsApproval: true }) }
  const first = await openThread([{ tool: "refund", input: { order: "secret" } }], { tools, logger })
  const turn = await first.thread.send("secret")
  const waiter = await waiterOf(turn)
  await first.runtime.close()
  const busy = new ModelFailed({ message: "busy", info: "other", retryable: true })
  const model = scriptedModel([busy, busy], { maxRetries: 1, retryDelayMs: 0 })
  const { runtime } = await open([], { tools, logger, model, store: first.store })
  await runtime.answer(waiter.id, { decision: "accept" }, { by: "desk-2", reason: "secret" })
  await runtime.turn(turn.threadId, turn.id).result()

  const ids = { threadId: turn.threadId, turnId: turn.id }
  expect(logger.lines).toMatchObject([
    ["debug", "thread started", { threadId: turn.threadId }],
    ["debug", "turn started", ids],
    ["info", "waiter opened", { ...ids, waiterId: waiter.id, kind: "approval" }],
    ["info", "waiter answered", { ...ids, by: "desk-2" }],
    ["info", "turn continued", { ...ids, recoveries: 0 }],
    ["warn", "model request retried", { ...ids, problem: "busy" }],
    ["warn", "turn ended", { ...ids, status: "failed", tag: "ModelFailed" }],
  ])
  expect(JSON.stringify(logger.lines)).not.toMatch("secret")
})

it("a failure in the background goes to the logger and to onError", async () => {
  const logger = recorder()
  const broken = new Error("broken")
  const inspect = () => {
    if (logger.lines.length === 0) throw broken
  }
  const { errors } = await open([], { logger, inspect })

  expect([logger.lines, errors.splice(0)]).toEqual([
    [["error", "background work failed", { threadId: null, err: broken }]],
    [broken],
  ])
})

it("a logger that throws or rejects harms nothing", async () => {
  const fail = () => {
    throw new Error("full")
  }
  const { thread } = await openThread(["Done"], {
    logger: { debug: fail, info: async () => fail(), warn: fail, error: fail },
  })

  expect((await (await thread.send("Go")).result()).text).toBe("Done")
})

it("a logger that lacks a method is refused", async () => {
  await expect(openRuntime({ store: memoryStore(), logger: { info() {} } })).rejects.toMatchObject({
    _tag: "InvalidInput",
    field: "logger",
  })
})
