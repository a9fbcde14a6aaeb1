import { expect, it } from "vitest"
import { workflow } from "../../src/index.ts"
import { DAY, waitOf } from "../workflows/support.ts"
import { APPROVAL, host } from "./clients.ts"

const job = workflow({
  async run(_, { ask, receive, sleep }) {
    await sleep("pause", 1)
    await Promise.race([receive("parcel"), sleep("remind", DAY)])
    return ask("sign-off", { kind: "approval", reason: "Refund 40?" })
  },
})

it("clients are asked a run's question, and nothing for a timer or a signal, also when they join it parked", async () => {
  const { runtime, connect } = await host([], { tasks: { job } })
  const [early, late] = [await connect(), await connect()]
  const threadId = await early.startThread()
  const turn = await (await runtime.resume(threadId)).run("job")
  await waitOf(turn, "remind")

  const { thread } = await late.call("thread/resume", { threadId })
  expect(thread.status).toEqual({ type: "active", activeFlags: [] })
  expect(thread.turns[0].items.map(({ namespace, tool, status }) => [namespace, tool, status])).toEqual([
    ["sleep", "pause", "completed"],
    ["receive", "parcel", "inProgress"],
    ["sleep", "remind", "inProgress"],
  ])
  await runtime.signal(threadId, "parcel")
  late.reply(await late.next(APPROVAL), { decision: "accept" })

  for (const client of [early, late]) {
    await client.finishedTurn(turn)
    const requests = client.received.filter(({ id, method }) => method && id !== undefined)
    expect(requests).toMatchObject([{ method: APPROVAL, params: { reason: "Refund 40?" } }])
    expect(client.all("serverRequest/resolved").map(({ params }) => params.requestId)).toEqual([requests[0].id])
  }
  expect((await turn.result()).output).toMatchObject({ decision: "accept" })
})

it.each([
  [
    "item/tool/requestUserInput",
    { kind: "userInput", questions: [{ id: "why", question: "Why?" }] },
    { answers: { why: { answers: ["Torn"] } } },
  ],
  ["item/permissions/requestApproval", { kind: "permissions", permissions: {} }, { permissions: {}, scope: "turn" }],
  ["item/tool/call", { kind: "dynamicTool" }, { success: true, contentItems: [] }],
  [
    "mcpServer/elicitation/request",
    { kind: "elicitation", request: { message: "Why?" } },
    { action: "accept", content: {} },
  ],
])("a client answers a run's %s, beside a sleep without end", async (method, request, answer) => {
  const asking = workflow({ run: (_, { ask, sleep }) => Promise.race([sleep("ever", Infinity), ask("a", request)]) })
  const { runtime, connect } = await host([], { tasks: { asking } })
  const client = await connect({ experimentalApi: true })
  const turn = await (await runtime.resume(await client.startThread())).run("asking")
  client.reply(await client.next(method), answer)

  expect((await turn.result()).output).toMatchObject(answer)
})
