import { describe, expect, it } from "vitest"
import { ModelFailed, type Runtime, type ThreadHandle, type ToolContext } from "../../src/index.ts"
import { commitOf } from "../../src/testing/faulty-store.ts"
import {
  collect,
  failureOf,
  forever,
  lines,
  open,
  openThread,
  pause,
  spyTool,
  until,
  waiterOf,
} from "../support/runtime.ts"

const pay = { tool: "pay", input: { cents: 5 } }
const ACCEPT = { decision: "accept" } as const
const QUESTION = { kind: "userInput", questions: [] } as const
const asking = (timeoutMs?: number) =>
  spyTool({ run: (_: unknown, { ask }: ToolContext) => ask({ ...QUESTION, questions: [] }, timeoutMs) })

async function awaitingApproval(script: Parameters<typeof open>[0] = [pay, "Done"], options = {}) {
  const tools = { pay: spyTool({ needsApproval: true, ...options }) }
  const opened = await openThread(script, { tools })
  const turn = await opened.thread.send("Pay")
  return { ...opened, runs: tools.pay.runs, turn, waiter: await waiterOf(turn) }
}

describe("an approval", () => {
  it("holds the call back until it is accepted, and records who accepted it", async () => {
    const { runtime, thread, turn, waiter, runs } = await awaitingApproval()
    expect(waiter).toMatchObject({
      kind: "approval",
      tool: "pay",
      input: { cents: 5 },
      threadId: thread.id,
      turnId: turn.id,
    })
    expect([runs, (await runtime.read(thread.id)).status]).toEqual([
      [],
      { type: "active", activeFlags: ["waitingOnApproval"] },
    ])

    expect(await runtime.answer(waiter.id, ACCEPT, { by: "desk-2" })).toMatchObject({
      status: "applied",
      resolution: { by: "desk-2" },
    })
    expect([(await turn.result()).text, runs]).toEqual(["Done", [{ cents: 5 }]])
  })

  it("counts only its first answer", async () => {
    const { runtime, turn, waiter, runs } = await awaitingApproval()
    const answers = await Promise.all([
      runtime.answer(waiter.id, ACCEPT),
      runtime.answer(waiter.id, { decision: "decline" }),
    ])
    await turn.result()

    expect(answers).toMatchObject([
      { status: "applied" },
      { status: "alreadyAnswered", resolution: { answer: ACCEPT } },
    ])
    expect(runs).toHaveLength(1)
  })

  it("that is declined tells the model why, and the turn goes on", async () => {
    const { runtime, turn, waiter, runs, model } = await awaitingApproval()
    await runtime.answer(waiter.id, { decision: "decline" }, { reason: "too much" })

    expect([lines((await turn.result()).items), runs]).toEqual([["user: Pay", "pay: declined", "agent: Done"], []])
    expect(lines(model.requests[1]!.input)[2]).toMatch(/declined.*too much/)
  })

  it("that is cancelled interrupts the turn", async () => {
    const { runtime, turn, waiter, runs } = await awaitingApproval()
    await runtime.answer(waiter.id, { decision: "cancel" })

    expect([(await turn.result()).status, runs]).toEqual(["interrupted", []])
  })

  it("for the session covers later calls with the same input, and no others", async () => {
    const { runtime, turn, waiter, runs } = await awaitingApproval([pay, pay, { tool: "pay", input: { cents: 500 } }])
    await runtime.answer(waiter.id, { decision: "acceptForSession" })

    expect([await waiterOf(turn, 1), runs]).toMatchObject([{ input: { cents: 500 } }, [{ cents: 5 }, { cents: 5 }]])
  })

  it("counts as declined once its deadline has passed", async () => {
    const { runtime, turn, waiter, runs, model } = await awaitingApproval(undefined, { approvalTimeoutMs: 5 })
    await turn.result()

    expect([runs, lines(model.requests[1]!.input)[2]]).toEqual([[], expect.stringContaining("Nobody approved")])
    expect(await runtime.answer(waiter.id, ACCEPT)).toMatchObject({
      status: "cancelled",
      resolution: { cause: "expired" },
    })
  })

  it("can depend on the input", async () => {
    const needsApproval = ({ cents }: { cents: number }) => cents > 100
    const { waiter, runs } = await awaitingApproval([pay, { tool: "pay", input: { cents: 500 } }], { needsApproval })

    expect([waiter, runs]).toMatchObject([{ input: { cents: 500 } }, [{ cents: 5 }]])
  })

  it("lets its call run while a sibling is still running", async () => {
    const slow = pause<string>()
    const tools = {
      slow: spyTool({ run: slow.here }),
      pay: spyTool({ needsApproval: true, run: () => slow.release("after pay") }),
    }
    const { runtime, thread } = await openThread([[{ tool: "slow" }, pay], "Done"], { tools })
    const turn = await thread.send("Go")
    await runtime.answer((await waiterOf(turn)).id, ACCEPT)

    expect((await turn.result()).text).toBe("Done")
  })

  it("stays open after an answer of the wrong shape", async () => {
    const { runtime, waiter } = await awaitingApproval()

    expect(await failureOf(runtime.answer(waiter.id, { decision: "yes" } as never))).toMatchObject({
      field: "answer.decision",
    })
    expect(await failureOf(runtime.answer("nothing", ACCEPT))).toMatchObject({ _tag: "WaiterNotFound" })
    expect((await runtime.waiters()).data).toEqual([waiter])
  })
})

describe("every way that a turn ends resolves each open waiter once, with an event", () => {
  type Way = (parts: { runtime: Runtime; thread: ThreadHandle; breakStore: () => void }) => unknown
  const ways: Record<string, Way> = {
    interrupt: ({ thread }) => thread.interrupt(),
    replacement: ({ thread }) => thread.send("Instead", { ifBusy: "interrupt" }),
    close: ({ thread }) => thread.close(),
    archive: ({ runtime, thread }) => runtime.archive(thread.id),
    cancel: async ({ runtime }) =>
      runtime.answer((await runtime.waiters({ kind: "approval" })).data[0]!.id, { decision: "cancel" }),
    failure: ({ breakStore }) => breakStore(),
  }

  it.each(Object.keys(ways))("%s", async (way) => {
    const slow = pause<string>()
    const tools = { pay: spyTool({ needsApproval: true }), ask: asking(), slow: spyTool({ run: slow.here }) }
    const { runtime, thread, faults } = await openThread([[pay, pay, { tool: "ask" }, { tool: "slow" }], "Next"], {
      tools,
    })
    const turn = await thread.send("Go")
    await Promise.all([waiterOf(turn, 2), slow.reached])
    const breakStore = () => {
      faults.fail(commitOf("item.completed"))
      slow.release("unstorable")
    }
    await ways[way]!({ runtime, thread, breakStore })

    const events = await collect(turn.events())
    const ids = (type: string) =>
      events.flatMap((event) => (event.type === type && "waiter" in event ? [event.waiter.id] : [])).sort()
    expect([ids("waiter.opened").length, ids("waiter.resolved")]).toEqual([3, ids("waiter.opened")])
    expect([(await runtime.waiters()).data, tools.pay.runs]).toEqual([[], []])
  })
})

it("every call that the model is sent has exactly one output, however its turn ended", async () => {
  const calls = [pay, { tool: "hang" }, { tool: "quick" }]
  const failure = new ModelFailed({ message: "cut", info: "other", retryable: false })
  const tools = { pay: spyTool({ needsApproval: true }), hang: spyTool({ run: forever }), quick: spyTool() }
  const { thread, model } = await openThread([calls, [...calls, failure], "Done"], { tools })
  await waiterOf(await thread.send("interrupted"))
  await thread.interrupt()
  await (await thread.send("failed")).result()
  await (await thread.send("last")).result()

  const ids = (type: string) =>
    model.requests[2]!.input.flatMap((item) => (item.type === type && "call_id" in item ? [item.call_id] : []))
  expect([ids("function_call").length, ids("function_call_output")]).toEqual([3, ids("function_call")])
})

describe("a question from running code", () => {
  it("flags the thread, and gives the tool the answer", async () => {
    const { runtime, thread, model } = await openThread([{ tool: "ask" }, "Done"], { tools: { ask: asking() } })
    const turn = await thread.send("Go")
    const waiter = await waiterOf(turn)
    expect([waiter.durable, (await runtime.read(thread.id)).status]).toEqual([
      false,
      { type: "active", activeFlags: ["waitingOnUserInput"] },
    ])
    await runtime.answer(waiter.id, { answers: { q: { answers: ["blue"] } } })
    await turn.result()

    expect(lines(model.requests[1]!.input)[2]).toBe('output: {"answers":{"q":{"answers":["blue"]}}}')
  })

  it("gives null at its deadline", async () => {
    const { thread, model } = await openThread([{ tool: "ask" }, "Done"], { tools: { ask: asking(1) } })
    await (await thread.send("Go")).result()

    expect(lines(model.requests[1]!.input)[2]).toBe("output: null")
  })

  it("is withdrawn when its call returns without it", async () => {
    const run = (_: unknown, { ask }: ToolContext) => void ask({ kind: "userInput", questions: [] })
    const { thread } = await openThread([{ tool: "ask" }, [forever]], { tools: { ask: spyTool({ run }) } })

    expect((await until((await thread.send("Go")).events(), "waiter.resolved")).resolution).toMatchObject({
      cause: "withdrawn",
    })
  })
})

describe("a dynamic tool", () => {
  const lookup = { name: "lookup", description: "Looks up", inputSchema: { type: "object" } }
  const call = { tool: "lookup", input: { key: "k" } }

  it.each([true, false])("is run by the client, with success %s", async (success) => {
    const { runtime, thread, model } = await openThread([call, "Done"], {}, { dynamicTools: [lookup] })
    const turn = await thread.send("Go")
    const waiter = await waiterOf(turn)
    expect(waiter).toMatchObject({ kind: "dynamicTool", tool: "lookup", input: { key: "k" } })
    await runtime.answer(waiter.id, { success, contentItems: [{ type: "inputText", text: "alpha" }] })

    expect((await turn.result()).items[1]).toMatchObject({ success, contentItems: [{ text: "alpha" }] })
    expect(lines(model.requests[1]!.input)[2]).toBe("output: alpha")
  })

  it("fails at its deadline", async () => {
    const { thread } = await openThread([call, "Done"], {}, { dynamicTools: [{ ...lookup, timeoutMs: 1 }] })

    expect(lines((await (await thread.send("Go")).result()).items)).toEqual([
      "user: Go",
      "lookup: failed",
      "agent: Done",
    ])
  })

  it("is called within its namespace, and ends with an interrupt", async () => {
    const { thread, model } = await openThread(
      [{ ...call, namespace: "crm" }],
      {},
      { dynamicTools: [{ ...lookup, namespace: "crm" }] },
    )
    const turn = await thread.send("Go")
    expect(await waiterOf(turn)).toMatchObject({ namespace: "crm" })
    await thread.interrupt()

    expect(model.requests[0]!.tools).toMatchObject([{ type: "namespace", name: "crm", tools: [{ name: "lookup" }] }])
    expect(lines((await turn.result()).items)).toEqual(["user: Go", "lookup: failed"])
  })
})

it("waiters are listed a page at a time, ephemeral threads' too, and by metadata", async () => {
  const { runtime } = await open(() => pay, { tools: { pay: spyTool({ needsApproval: true }) } })
  const all = []
  for (const [index, ephemeral] of [false, false, true, true, true].entries()) {
    const thread = await runtime.start({ ephemeral, metadata: { tenant: `t${index % 2}` } })
    all.push(await waiterOf(await thread.send("Pay")))
  }

  for (const limit of [1, 2, 3, 9]) {
    const listed = []
    for (let cursor: string | null | undefined; cursor !== null;) {
      const page = await runtime.waiters({ limit, cursor })
      listed.push(...page.data)
      cursor = page.nextCursor
    }
    expect(listed).toEqual(all)
  }
  expect((await runtime.waiters({ metadata: { tenant: "t1" } })).data).toEqual([all[1], all[3]])
})

it("an answer that is held to other metadata finds no waiter, and leaves it open", async () => {
  const tools = { refund: spyTool({ needsApproval: true }) }
  const { runtime, thread } = await openThread(
    [{ tool: "refund" }, "Done"],
    { tools },
    { metadata: { tenant: "a", desk: "1" } },
  )
  const { id } = await waiterOf(await thread.send("Go"))
  const answerAs = (metadata: Record<string, string>) => runtime.answer(id, { decision: "accept" }, { metadata })

  for (const metadata of [{ tenant: "b" }, { tenant: "a", region: "" }]) {
    await expect(answerAs(metadata)).rejects.toMatchObject({ _tag: "WaiterNotFound" })
  }
  expect((await answerAs({ tenant: "a" })).status).toBe("applied")
})

it("needsApproval sees the thread's metadata and the turn's settings", async () => {
  const seen: unknown[] = []
  const needsApproval = (_, { metadata, settings }) => seen.push(metadata, settings.approvalPolicy) < 0
  const start = { metadata: { tenant: "a" }, approvalPolicy: "never" } as const
  const { thread } = await openThread(
    [{ tool: "look" }, "Done"],
    { tools: { look: spyTool({ needsApproval }) } },
    start,
  )
  await (await thread.send("Go")).result()

  expect(seen).toEqual([{ tenant: "a" }, "never"])
})
