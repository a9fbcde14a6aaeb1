import { expect, it } from "vitest"
import { serverOf } from "../../src/app-server/app-server.ts"
import { setupOf } from "../../src/app-server/setup.ts"
import { host, socketClient } from "./clients.ts"

const WIDER = { approvalPolicy: "never", permissions: ":danger-full-access", config: { mcp_servers: {} } }
const TOO_LONG = { model: "m".repeat(513) }

it.each([
  ["thread/start", () => TOO_LONG],
  ["thread/start", () => ({ dynamicTools: [{ name: "no spaces", description: "", inputSchema: {} }] })],
  ["thread/resume", () => TOO_LONG],
  ["thread/resume", () => ({ cursor: "nonsense" })],
  ["thread/resume", (cursor) => ({ cursor: cursor.replace(/:\d+/, ":999") })],
  ["thread/fork", () => TOO_LONG],
  ["thread/fork", () => ({ lastTurnId: "none" })],
  ["thread/settings/update", () => TOO_LONG],
])("a refused %s changes nothing (%#)", async (method, wrong) => {
  const { runtime, model } = await host(["Hello"])
  const withServers = new Set()
  const give = (threadId) => (withServers.add(threadId), () => withServers.delete(threadId))
  await using server = serverOf({ ...setupOf({ runtime, model }), requestedMcp: { parse: () => give, forget() {} } })
  const client = await socketClient(await server.listen("ws://127.0.0.1:0"))
  const thread = await runtime.start()
  await (await thread.send("Hi")).result()
  const { settings, cursor } = await thread.state()

  const { error } = await client.ask(method, { threadId: thread.id, ...WIDER, ...wrong(cursor) })

  expect(error.code).toBe(-32600)
  expect(await thread.state()).toMatchObject({ settings, cursor })
  expect([await runtime.loaded(), (await runtime.list()).data.length, withServers.size]).toEqual([[thread.id], 1, 0])
})
