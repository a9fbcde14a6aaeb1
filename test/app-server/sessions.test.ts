import { expect, it } from "vitest"
import { memoryStore } from "../../src/index.ts"
import { APPROVAL, host, say } from "./clients.ts"

const refund = { tool: "refund", input: { order: "7" } }

it("what was accepted for the session is asked again in a later one", async () => {
  const store = memoryStore()
  const first = await host([refund, refund, "Done"], { store })
  const client = await first.connect()
  const threadId = await client.startThread()
  const turn = await client.startTurn(threadId, "Refund twice")
  client.reply(await client.next(APPROVAL), { decision: "acceptForSession" })
  await client.finishedTurn(turn)
  await first.server.close()
  await first.runtime.close()

  const second = await host([refund], { store })
  const later = await second.connect()
  await later.call("thread/resume", { threadId })
  await later.startTurn(threadId, "Again")
  await later.next(APPROVAL)
  expect([first.refunds.length, second.refunds.length]).toEqual([2, 0])
})

it("a turn/start that is refused changes no setting", async () => {
  const { runtime, connect } = await host(["Hello"])
  const client = await connect()
  const threadId = await client.startThread()
  await client.runTurn(threadId, "Hello", { clientUserMessageId: "taken" })
  const params = { threadId, approvalPolicy: "never", sandboxPolicy: { type: "dangerFullAccess" } }
  for (const wrong of [
    { input: [] },
    { input: [{ type: "localImage", path: "/no/such.png" }] },
    { input: say("Other"), clientUserMessageId: "taken" },
  ]) {
    await expect(client.call("turn/start", { ...params, ...wrong })).rejects.toThrow("Invalid request")
  }
  const { settings } = await (await runtime.resume(threadId)).state()
  expect(settings).toMatchObject({ sandbox: "read-only", approvalPolicy: "on-request" })
})
