// The sandbox as a client of `threadloom app-server` meets it.
import { readdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { commandClient, homeFor } from "../app-server/clients.ts"
import { run } from "../cli/run.ts"
import { scratchFolder } from "../store/rollout-file/files.ts"
import { functionCall, responsesServer } from "../support/responses-server.ts"

const exec = (cmd, more = {}) => functionCall("exec_command", { cmd, ...more })

it("a thread gets AGENTS.md, the roots that its client names, and commands that go on", async () => {
  const [cwd, cache] = [scratchFolder(), scratchFolder()]
  const calls = [exec(`touch made "${cache}/made"`), exec("sleep 600", { yield_time_ms: 0 })]
  await using model = await responsesServer([...calls, "Done"])
  writeFileSync(join(cwd, "AGENTS.md"), "Be brief.")
  const home = homeFor(model.url)
  const client = await commandClient(home)
  const { thread, instructionSources } = await client.call("thread/start", { cwd })
  const sandboxPolicy = { type: "workspaceWrite", writableRoots: [cache], networkAccess: false }
  await client.finishedTurn(await client.startTurn(thread.id, "Go", { sandboxPolicy }))

  expect([readdirSync(cwd), readdirSync(cache)]).toEqual([["AGENTS.md", "made"], ["made"]])
  expect(instructionSources).toEqual([join(cwd, "AGENTS.md")])
  expect(JSON.stringify(model.requests[0].body.input)).toContain("Be brief.")
  expect((await client.call("thread/resume", { threadId: thread.id })).sandbox).toMatchObject(sandboxPolicy)
  const { data } = await client.call("thread/backgroundTerminals/list", { threadId: thread.id })
  expect(data).toMatchObject([{ itemId: calls[1].call_id, command: "sleep 600", cwd }])
  expect(await client.close()).toBe(0)

  const later = await (await commandClient(home)).call("thread/resume", { threadId: thread.id })
  expect(later.sandbox).toMatchObject({ type: "workspaceWrite", writableRoots: [] })
})

it("doctor says whether it works", async () => {
  const doctor = async (env) => (await run(["doctor", "--home", scratchFolder()], env)).stdout
  expect(await doctor({})).toContain("The bubblewrap sandbox works.")
  expect(await doctor({ PATH: "/nowhere" })).toMatch(/does not work.*install the package bubblewrap/)
})

it("a command cannot write to the code cache, even inside the thread's folder", async () => {
  const cwd = scratchFolder()
  const THREADLOOM_CODE_CACHE = join(cwd, "code")
  await using model = await responsesServer([exec("touch made code/planted"), "Done"])
  const client = await commandClient(homeFor(model.url), [], { THREADLOOM_CODE_CACHE })
  const { thread } = await client.call("thread/start", { cwd, sandbox: "workspace-write" })
  await client.finishedTurn(await client.startTurn(thread.id, "Go"))

  expect([readdirSync(cwd), readdirSync(THREADLOOM_CODE_CACHE)]).toEqual([["code", "made"], []])
})
