import { setTimeout } from "node:timers/promises"
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import { memoryStore, tool, type Store, type Task } from "../../src/index.ts"
import { lifecyclePaths, type LifecycleOptions } from "../../src/testing/index.ts"
import { forever } from "../support/runtime.ts"

/** The first line of each failure. A path that lets endless work finish would never end, so it can be left out. */
async function failuresOf(options: LifecycleOptions, paths = /./) {
  const chosen = lifecyclePaths(options).filter(({ name }) => paths.test(name))
  expect(chosen).not.toEqual([])
  const failures = new Set<string>()
  for (const { run } of chosen) await run().catch((error: Error) => failures.add(error.message.split("\n")[0]!))
  return [...failures]
}
const STOPPING = /interrupt|replace|close|restart/

describe("a user's tool", () => {
  const description = "A tool"

  it("passes if it hands its signal on", async () => {
    const heedful = tool({ description, run: (_, { signal }) => setTimeout(1e6, "Ready.", { signal }) })

    expect(await failuresOf({ tool: heedful }, STOPPING)).toEqual([])
  })

  it("is given its input, its approval and the answers to its questions", async () => {
    const runs = new Set<string>()
    const refund = tool({
      description,
      input: z.object({ order: z.string() }),
      needsApproval: true,
      async run({ order }, { ask }) {
        runs.add(JSON.stringify([order, await ask({ kind: "elicitation", server: "bank", request: {} })]))
      },
    })
    const answer: LifecycleOptions["answer"] = ({ kind }) =>
      kind === "approval" ? { decision: "accept" } : { action: "decline" }

    expect(await failuresOf({ tool: refund, input: { order: "7" }, answer })).toEqual([])
    expect([...runs]).toEqual(['["7",{"action":"decline"}]'])
  })

  it("fails if it throws, or cannot use its input", async () => {
    const broken = tool({ description, run: () => Promise.reject(new Error("no database")) })
    const strict = tool({ description, input: z.object({ order: z.string() }), run: () => "ok" })

    expect(await failuresOf({ tool: broken }, /finish/)).toEqual(["the tool failed: no database"])
    expect(await failuresOf({ tool: strict }, /finish/)).toEqual([
      expect.stringMatching(/^the tool did not start: .*order/),
    ])
  })
})

describe("a user's task", () => {
  it("passes if it stops with its turn", async () => {
    const task: Task = { run: async (topic, { prompt, say }) => say(`${await prompt(JSON.stringify(topic))}`) }

    expect(await failuresOf({ task, input: "weaving" })).toEqual([])
  })

  it.each([
    [{ run: forever }, "the task ignores cancellation: it was still running 5 ms after its turn was stopped"],
    [{ run() {}, abort: forever }, "the task was still in its abort hook 5 ms after its turn was stopped"],
    [{ run() {}, abort: () => Promise.reject(new Error("no lock")) }, "the task failed in its abort hook: no lock"],
  ])("fails if it does not (%#)", async (task, failure) => {
    expect(await failuresOf({ task, graceMs: 5 }, /interrupt/)).toEqual([failure])
  })
})

it("a user's store fails if it leaves the waiters of an ended turn open", async () => {
  const forgetful = (): Store => ({
    open: Effect.map(memoryStore().open, (store) => ({
      ...store,
      commit: (threadId, epoch, batch) =>
        store.commit(threadId, epoch, { ...batch, journal: { ...batch.journal, cancelWaiters: undefined } }),
    })),
  })
  const path = /^legacy, waiting for approval: .*close/

  expect(await failuresOf({ store: memoryStore }, path)).toEqual([])
  expect(await failuresOf({ store: forgetful }, path)).toEqual([expect.stringMatching(/^the events/)])
})

it.each([
  [{ store: memoryStore() }, "store"],
  [{ tool: { open() {} } }, "tool"],
  [{ task: () => {} }, "task"],
  [{ tool: tool({ description: "", run() {} }), task: { run() {} } }, "task"],
  [{ graceMs: -1 }, "graceMs"],
])("an option that cannot be used is named (%#)", (options, field) => {
  expect(() => lifecyclePaths(options as never)).toThrow(expect.objectContaining({ _tag: "InvalidInput", field }))
})
