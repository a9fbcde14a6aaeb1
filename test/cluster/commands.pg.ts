// The built app-server and console as nodes of a cluster.
import { once } from "node:events"
import { existsSync } from "node:fs"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { expect, it } from "vitest"
import { APPROVAL, commandClient, homeFor, socketClient } from "../app-server/clients.ts"
import { run, start } from "../cli/run.ts"
import { pageOf } from "../inspect/support.ts"
import { functionCall, responsesServer } from "../support/responses-server.ts"
import { folder } from "../support/runtime.ts"
import { freeAddress } from "./runners.ts"
import { usePostgres } from "./store-support.ts"

const { freshUrl } = usePostgres()
const freshDb = () => ["--db", freshUrl()]
const runner = async (home, db) => commandClient(home, [...db, "--runner", await freeAddress()])
const firstLine = async (input) => (await once(createInterface({ input }), "line"))[0]

it("a client of the app-server keeps its turn and its approval when the runner dies", async () => {
  await using model = await responsesServer([functionCall("exec_command", { cmd: "touch made", login: false }), "Made"])
  const [home, cwd, db] = [homeFor(model.url), folder(), freshDb()]
  const first = await runner(home, db)
  const { child } = start(["app-server", "--home", home, ...db, "--cluster", "--listen", "ws://127.0.0.1:0"])
  const client = await socketClient((await firstLine(child.stderr)).replace("threadloom: listening on ", ""))
  const threadId = await client.startThread({ cwd, sandbox: "workspace-write", approvalPolicy: "untrusted" })
  const turn = await client.startTurn(threadId, "Make it")
  const asked = await client.next(APPROVAL)

  await first.kill()
  const second = await runner(home, db)
  client.reply(asked, { decision: "accept" })

  expect(await client.finishedTurn(turn)).toMatchObject({ status: "completed", items: [{ text: "Made" }] })
  expect([existsSync(join(cwd, "made")), client.all(APPROVAL).length]).toEqual([true, 1])
  const { thread } = await second.call("thread/read", { threadId, includeTurns: true })
  expect(thread.turns[0].items.map(({ type }) => type)).toEqual(["userMessage", "commandExecution", "agentMessage"])
  expect(await second.close()).toBe(0)
})

it("the console sends a message that a runner answers", async () => {
  await using model = await responsesServer(["Hello"])
  const db = freshDb()
  await runner(homeFor(model.url), db)
  const { child, exited } = start(["console", ...db, "--cluster"])
  const page = await pageOf(await firstLine(child.stdout))
  const threadId = await page.call("send", { threadId: null, text: "Hi", key: "first" })
  await page.call("follow", { threadId })
  await page.first(({ update }) => JSON.stringify(update ?? "").includes('"text":"Hello"'))
  child.kill("SIGINT")
  expect(await exited).toBe(0)
})

it.each([
  [["--cluster"], 2, "a cluster needs --db with a postgres:// URL"],
  [["--cluster", "--read-only"], 2, "cannot be used with option '--read-only'"],
  [["--db", "postgres://127.0.0.1/none", "--bind", "127.0.0.1:1"], 2, "--bind needs --runner"],
  [["--db", "postgres://127.0.0.1/none", "--runner", "here"], 1, "expected host:port"],
])("app-server %j says what is wrong", async (flags, code, message) => {
  expect(await run(["app-server", ...flags])).toMatchObject({ code, stderr: expect.stringContaining(message) })
})
