import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { scriptedModel, sqliteStore, workflow } from "../../src/index.ts"
import { checkReplay, testRuntime } from "../../src/testing/index.ts"
import { DURABLE_STORES, failureOf, folder, spyTool } from "../support/runtime.ts"

function codeWith({ first = "load", version = 1, previous = [], background = false } = {}) {
  const ran = []
  const run = async (_, { step, say, receive }) => {
    await step(first, () => ran.push(first))
    await say("tell", "Loaded")
    await receive("parcel")
    await step("pay", () => ran.push("pay"))
  }
  const flow = workflow({ description: "Refunds", version, previous, run })
  const tools = {
    refund: flow,
    later: workflow({ description: "Refunds", version, previous, background: true, run }),
    pay: spyTool({ needsApproval: true }),
  }
  return { ran, flow, background, options: { tasks: { claim: flow, plain: { run() {} } }, tools } }
}

/** A run as a task with a turn queued behind it, one as a tool, one in the background, and an approval. */
async function fill(store) {
  const model = scriptedModel(({ input }) => (input.length > 1 ? "Done" : { tool: input[0].content[0].text }))
  await using kit = await testRuntime({ ...codeWith().options, model, store })
  const thread = await kit.runtime.start()
  const turns = { claim: await thread.run("claim"), plain: await thread.run("plain") }
  for (const name of ["refund", "later", "pay"]) turns[name] = await (await kit.runtime.start()).send(name)
  await kit.advance(0)
  await kit.runtime.signal(thread.id, "other")
  return turns
}

it.each(Object.entries(DURABLE_STORES))(
  "code that can continue every turn passes, and runs no step (%s)",
  async (_, make) => {
    const [store, same] = [make(), codeWith()]
    await fill(store)
    const next = codeWith({ first: "fetch", version: 2, previous: [same.flow] })

    expect(await checkReplay({ store, ...same.options })).toEqual({ turns: 5 })
    expect(await checkReplay({ store, ...next.options })).toEqual({ turns: 5 })
    expect([...same.ran, ...next.ran]).toEqual([])
  },
)

it("lists each turn that the code cannot continue, and why, without writing", async () => {
  const file = join(folder(), "threads.db")
  const turns = await fill(sqliteStore(file))
  const before = readFileSync(file)
  const problemsOf = async (options) =>
    (await failureOf(checkReplay({ store: sqliteStore(file), ...options }))).problems
  const texts = async (options) => (await problemsOf(options)).map(({ problem }) => problem).sort()

  expect(await texts(codeWith({ first: "fetch" }).options)).toEqual(
    Array(3).fill(expect.stringMatching(/"load".*is no longer called/)),
  )
  expect(await texts(codeWith({ version: 2 }).options)).toEqual([
    'this runtime lacks version 1 of the tool "refund"',
    expect.stringMatching(/lacks version 1 of the workflow ".*later"/),
    'this runtime lacks version 1 of the workflow "claim"',
  ])
  const { tasks, tools } = codeWith().options
  expect(
    await problemsOf({ tasks: { claim: tasks.claim }, tools: { refund: tools.refund, later: tools.later } }),
  ).toEqual([
    {
      threadId: turns.plain.threadId,
      turnId: turns.plain.id,
      problem: 'it is queued for the task "plain", which is gone',
    },
    {
      threadId: turns.pay.threadId,
      turnId: turns.pay.id,
      problem: 'an approval is pending for the tool "pay", which is gone',
    },
  ])
  expect(readFileSync(file).equals(before)).toBe(true)
})

it("a store that is not there fails the check, and is not made", async () => {
  const file = join(folder(), "misspelt.db")

  expect(await failureOf(checkReplay({ store: sqliteStore(file) }))).toMatchObject({ _tag: "StoreFailed" })
  expect(existsSync(file)).toBe(false)
})
