import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import { inCodexWords } from "../../src/app-server/wire-json.ts"
import { renderTurn } from "../../src/cli/transcript.ts"
import { applyPatchTool, execCommandTool, workflow } from "../../src/index.ts"
import { outputsOf } from "../support/agents.ts"
import { DURABLE_STORES, failureOf, open, openThread, spyTool, turnsOf, waiterOf } from "../support/runtime.ts"
import { threadWith } from "../tools/builtin/support.ts"

const Amount = z.object({ amount: z.number() })
const payWith = (input, more = {}) => spyTool({ input, needsApproval: true, ...more })

async function waitingToPay(options, script = ["Done"]) {
  const opened = await openThread([{ tool: "pay", input: { amount: 900 } }, ...script], options)
  const turn = await opened.thread.send("Pay")
  return { ...opened, turn, waiter: await waiterOf(turn) }
}

describe("a correction", () => {
  it("runs in place of the model's input, passes beforeTool again, and history keeps both", async () => {
    const [pay, seen] = [spyTool({ input: Amount }), []]
    const hooks = [{ beforeTool: ({ input }) => (seen.push(input.amount), { ask: "Over the limit" }) }]
    const { runtime, thread, turn, waiter, model } = await waitingToPay({ tools: { pay }, hooks })
    await runtime.answer(waiter.id, { decision: "accept", input: { amount: 600 } }, { by: "ops" })
    await turn.result()
    expect([pay.runs, seen, outputsOf(model.requests[1])]).toEqual([
      [{ amount: 600 }],
      [900, 600],
      [`The approver changed this call's input to {"amount":600}.\nok`],
    ])
    expect((await turnsOf(runtime, thread.id))[0].items.slice(1, 3)).toMatchObject([
      { arguments: { amount: 900 }, status: "declined", declined: { by: "ops" } },
      { arguments: { amount: 600 }, status: "completed" },
    ])
  })

  it.each([
    [{ amount: "much" }, "do not fit"],
    [{ amount: 5000 }, "denied: too much"],
  ])("to %o does not run", async (input, told) => {
    const pay = payWith(Amount)
    const hooks = [{ beforeTool: (call) => (call.input.amount > 1000 ? { deny: "too much" } : undefined) }]
    const { runtime, turn, waiter, model } = await waitingToPay({ tools: { pay }, hooks })
    await runtime.answer(waiter.id, { decision: "accept", input })
    await turn.result()
    expect([pay.runs, outputsOf(model.requests[1])]).toEqual([[], [expect.stringContaining(told)]])
  })

  it("is asked about again if a hook changes one of its values, but not if it adds one", async () => {
    const pay = spyTool({ input: z.looseObject({}) })
    const beforeTool = ({ input }) => ({
      input: { ...input, amount: Math.min(input.amount, 100), tenant: "acme" },
      ask: "Sure?",
    })
    const { runtime, turn, waiter } = await waitingToPay({ tools: { pay }, hooks: [{ beforeTool }] })
    await runtime.answer(waiter.id, { decision: "accept", input: { amount: 200 } })
    const again = await waiterOf(turn, 1)
    expect([pay.runs, again.input]).toEqual([[], { amount: 100, tenant: "acme" }])
    await runtime.answer(again.id, { decision: "accept", input: { amount: 50 } })
    await turn.result()
    expect(pay.runs).toEqual([{ amount: 50, tenant: "acme" }])
  })

  it("of a command or a patch has the shape that was shown", async () => {
    const patch = (name) => `*** Begin Patch\n*** Add File: ${name}\n+x\n*** End Patch`
    const calls = [
      { tool: "exec", input: { cmd: "echo a > a" } },
      { tool: "patch", input: { input: patch("c") } },
    ]
    const tools = { exec: execCommandTool(), patch: applyPatchTool({ input: "json" }) }
    const { cwd, run } = await threadWith(tools, calls, { approvalPolicy: "untrusted" })
    await run(({ tool, input }) => ({
      decision: "accept",
      input: tool === "exec" ? { ...input, cmd: "echo b > b" } : { patch: patch("d") },
    }))
    expect(
      ["a", "b", "c", "d"].map((name) => existsSync(join(cwd, name)) && readFileSync(join(cwd, name), "utf8")),
    ).toEqual([false, "b\n", false, "x\n"])
  })

  it("is refused with another decision, and for an approval that a workflow asked for", async () => {
    const tasks = { flow: workflow({ run: (_, { ask }) => ask("ok", { kind: "approval", input: 1 }) }) }
    const { runtime, waiter } = await waitingToPay({ tools: { pay: payWith(Amount) }, tasks })
    const ofFlow = await waiterOf(await (await runtime.start()).run("flow"))
    const answers = [
      runtime.answer(waiter.id, { decision: "acceptForSession", input: {} }),
      runtime.answer(ofFlow.id, { decision: "accept", input: 2 }),
    ]
    expect(await Promise.all(answers.map(failureOf))).toMatchObject(
      Array(2).fill({ _tag: "InvalidInput", field: "answer.input" }),
    )
    expect((await runtime.waiters()).data).toHaveLength(2)
  })
})

describe("after a deploy", () => {
  const InCents = z.object({ amount: z.number().transform((dollars) => dollars * 100) })

  async function deployed(before, after, decision = "accept") {
    const [store, pay] = [DURABLE_STORES.sqlite(), payWith(after)]
    const old = await waitingToPay({ store, tools: { pay: payWith(before) } })
    await old.runtime.close()
    const { runtime } = await open(["Done"], { store, tools: { pay } })
    await runtime.answer(old.waiter.id, { decision })
    return { runtime, pay, turn: runtime.turn(old.thread.id, old.turn.id) }
  }

  it("a tool that reads its input as before runs", async () => {
    const { pay, turn } = await deployed(InCents, InCents.extend({ note: z.string().optional() }))
    await turn.result()
    expect(pay.runs).toEqual([{ amount: 90_000 }])
  })

  it.each([
    [InCents, "{ amount: 90000 }"],
    [Amount.extend({ id: z.string().default(() => crypto.randomUUID()) }), "{ amount: 900, id: "],
  ])("a tool that reads it otherwise asks once more, and says how: %#", async (after, shown) => {
    const { runtime, pay, turn } = await deployed(Amount, after)
    const again = await waiterOf(turn, 1)
    expect([pay.runs, again.input, again.reason]).toEqual([[], { amount: 900 }, expect.stringContaining(shown)])
    await runtime.answer(again.id, { decision: "accept" })
    expect([(await turn.result()).status, pay.runs.length]).toEqual(["completed", 1])
  })

  it("a workflow that reads it otherwise asks once more", async () => {
    const [store, hooks] = [DURABLE_STORES.sqlite(), [{ beforeTool: () => ({ ask: "Sure?" }) }]]
    const optionsFor = (input) => ({ store, hooks, tools: { pay: workflow({ description: "Pays", input, run() {} }) } })
    const old = await waitingToPay(optionsFor(Amount))
    await old.runtime.close()
    const { runtime } = await open([], optionsFor(InCents))
    await runtime.answer(old.waiter.id, { decision: "accept" })
    expect((await waiterOf(runtime.turn(old.thread.id, old.turn.id), 1)).reason).toContain("{ amount: 90000 }")
  })

  it("what was accepted for the session covers only the old reading", async () => {
    const store = DURABLE_STORES.sqlite()
    const old = await waitingToPay({ store, tools: { pay: payWith(Amount) } })
    await old.runtime.answer(old.waiter.id, { decision: "acceptForSession" })
    await old.turn.result()
    await old.runtime.close()
    const { runtime } = await open([{ tool: "pay", input: { amount: 900 } }], {
      store,
      tools: { pay: payWith(InCents) },
    })
    expect(await waiterOf(await (await runtime.resume(old.thread.id)).send("Again"))).toMatchObject({
      kind: "approval",
    })
  })
})

it("a declined call says who and why, and Codex's clients get it in their own words", async () => {
  const { runtime, thread, turn, waiter } = await waitingToPay({
    store: DURABLE_STORES.rollout(),
    tools: { pay: payWith(Amount) },
  })
  await runtime.answer(waiter.id, { decision: "decline" }, { by: "ops", reason: "too much" })
  const { items } = await turn.result()
  const [read] = await turnsOf(runtime, thread.id)
  const { declined, ...item } = read.items[1]
  expect([read.items, item.status, declined]).toEqual([items, "declined", { by: "ops", reason: "too much" }])
  expect(renderTurn(read, 1, { full: false })).toContain("(declined by ops: too much)")
  expect(JSON.parse(inCodexWords(JSON.stringify(read))).items[1]).toEqual({ ...item, status: "failed" })
})
