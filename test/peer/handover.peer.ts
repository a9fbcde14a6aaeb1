// A thread goes from Threadloom to Codex and back.
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it, onTestFinished } from "vitest"
import { rolloutStore } from "../../src/index.ts"
import { APPROVAL, commandClient, say } from "../app-server/clients.ts"
import { run } from "../cli/run.ts"
import { scratchFolder } from "../store/rollout-file/files.ts"
import { functionCall, reasoning, responsesServer } from "../support/responses-server.ts"
import { open } from "../support/runtime.ts"
import { codexHome, startCodex } from "./codex.ts"

const PATCH = "*** Begin Patch\n*** Add File: notes.txt\n+hello\n*** End Patch"
const patchCall = { type: "custom_tool_call", call_id: "patch_1", name: "apply_patch", input: PATCH }

function homeOf(model) {
  const home = codexHome(model.url)
  onTestFinished(home.remove)
  return home.path
}

/** Has tools, a declined command, a failure, an interrupt, a compaction and a turn that is taken back. */
async function eventfulThread(historyMode, { storeArgs = [], rewinds = true }) {
  const model = await responsesServer([
    [reasoning("Thinking it over"), functionCall("exec_command", { cmd: "echo é", login: false })],
    patchCall,
    functionCall("exec_command", { cmd: "touch never", login: false }),
    "Written",
    { status: 400, body: { error: { message: "scripted failure", param: "temperature" } } },
    { hold: "interrupted" },
    "A summary of it all",
    ...(rewinds ? ["To be taken back"] : []),
    "The last answer",
    "From Codex",
    "Back again",
  ])
  onTestFinished(model.close)
  const home = homeOf(model)
  const client = await commandClient(home, storeArgs)
  const settings = { cwd: scratchFolder(), approvalPolicy: "untrusted", sandbox: "danger-full-access" }
  const threadId = await client.startThread({ historyMode, ...settings })

  const first = await client.startTurn(threadId, "Write it\u2028down")
  client.reply(await client.next(APPROVAL), { decision: "accept" })
  client.reply(await client.next("item/fileChange/requestApproval"), { decision: "accept" })
  client.reply(await client.next(APPROVAL), { decision: "decline" })
  await client.finishedTurn(first)
  await client.runTurn(threadId, "Fail")
  const stopped = await client.startTurn(threadId, "Wait")
  await model.held("interrupted")
  await client.call("turn/interrupt", { threadId, turnId: stopped.id })
  await client.finishedTurn(stopped)
  await client.call("thread/compact/start", { threadId })
  await client.next("turn/completed")
  if (rewinds) {
    const { id: beforeTurnId } = await client.runTurn(threadId, "A mistake")
    const method = historyMode === "legacy" ? "thread/rollback" : "thread/revert"
    await client.call(method, { threadId, numTurns: 1, beforeTurnId })
  }
  await client.runTurn(threadId, "The last question")

  const { turns } = (await client.call("thread/read", { threadId, includeTurns: true })).thread
  expect(turns.map(({ status }) => status)).toEqual(["completed", "failed", "interrupted", "completed", "completed"])
  await client.close()
  return { model, home, threadId, turns }
}

async function inCodex(home, use) {
  const codex = await startCodex(home)
  try {
    return await use(codex)
  } finally {
    await codex.close()
  }
}

/** Only we know which of our errors failed a turn. */
const asCodexShows = (turns) => JSON.parse(JSON.stringify(turns, (key, value) => (key === "_tag" ? undefined : value)))

describe.each(["legacy", "paginated"])("a %s thread", (historyMode) => {
  it("that we wrote is resumed by Codex with the same turns and context, and then by us again", async () => {
    const { model, home, threadId, turns } = await eventfulThread(historyMode, { rewinds: historyMode === "legacy" })

    const grown = await inCodex(home, async (codex) => {
      expect((await codex.request("thread/resume", { threadId })).thread.turns).toEqual(asCodexShows(turns))
      await Promise.all([
        codex.notification("turn/completed"),
        codex.request("turn/start", { threadId, input: say("Go on") }),
      ])
      return (await codex.request("thread/read", { threadId, includeTurns: true })).thread.turns
    })
    const sentByCodex = JSON.stringify(model.requests.at(-1).body.input)
    expect(sentByCodex).toMatch(/A summary of it all.*The last question.*The last answer.*Go on/)
    expect(sentByCodex).not.toContain("A mistake")

    const client = await commandClient(home)
    expect(asCodexShows((await client.call("thread/resume", { threadId })).thread.turns)).toEqual(grown)
    await client.runTurn(threadId, "And on")
    expect(JSON.stringify(model.requests.at(-1).body.input)).toMatch(/The last answer.*Go on.*From Codex.*And on/)
  })

  it.each(["rollouts", "SQLite"])("that we export from %s is resumed by Codex with the same turns", async (store) => {
    const storeArgs = store === "SQLite" ? ["--db", join(scratchFolder(), "threads.db")] : []
    const { model, home, threadId, turns } = await eventfulThread(historyMode, { storeArgs })
    const target = homeOf(model)

    expect(await run(["export", threadId, "--home", home, ...storeArgs, "--into", target])).toMatchObject({ code: 0 })

    const { thread } = await inCodex(target, (codex) => codex.request("thread/resume", { threadId }))
    expect(thread.turns).toEqual(asCodexShows(turns))
  })
})

// Codex indexes only the file that it resumes, and a revert begins a new one. Its own copied homes fare the same.
it("a reverted thread keeps its whole context in Codex, which shows only the turns since the revert", async () => {
  const { model, home, threadId, turns } = await eventfulThread("paginated", {})

  await inCodex(home, async (codex) => {
    expect((await codex.request("thread/resume", { threadId })).thread.turns).toEqual(turns.slice(-1))
    await Promise.all([
      codex.notification("turn/completed"),
      codex.request("turn/start", { threadId, input: say("Go on") }),
    ])
  })

  const sent = JSON.stringify(model.requests.at(-1).body.input)
  expect(sent).toMatch(/A summary of it all.*The last question.*Go on/)
  expect(sent).not.toContain("A mistake")
})

describe("the writer lock", () => {
  async function ourThread() {
    const model = await responsesServer(["From Codex"])
    onTestFinished(model.close)
    const home = homeOf(model)
    const start = async () => (await open(() => "From us", { store: rolloutStore(home) })).runtime
    const runtime = await start()
    const thread = await runtime.start({ cwd: home })
    await (await thread.send("First")).result()
    return { home, start, runtime, threadId: thread.id, path: (await runtime.read(thread.id)).path }
  }
  const resumeIn = (codex, threadId) => codex.request("thread/resume", { threadId, modelProvider: "mock" })

  it("keeps Codex from a thread that we have loaded, until we let go", async () => {
    const { home, runtime, threadId } = await ourThread()
    await inCodex(home, async (codex) => {
      await expect(resumeIn(codex, threadId)).rejects.toThrow("already has an active writer")
      for (const method of ["thread/archive", "thread/delete"]) {
        await expect(codex.request(method, { threadId })).rejects.toThrow("already has an active writer")
      }
      await runtime.close()
      expect((await resumeIn(codex, threadId)).thread.turns).toHaveLength(1)
    })
  })

  it("keeps us from a thread that Codex has open, and afterwards Codex shows the turns of both", async () => {
    const { home, start, runtime: first, threadId, path } = await ourThread()
    await first.close()
    const runtime = await start()
    const send = async (text) => (await (await runtime.resume(threadId)).send(text)).result()
    await inCodex(home, async (codex) => {
      await resumeIn(codex, threadId)
      for (const write of [() => send("Too soon"), () => runtime.archive(threadId), () => runtime.delete(threadId)]) {
        await expect(write()).rejects.toMatchObject({ _tag: "ThreadLeased" })
      }
      expect(await runtime.prune({ olderThanMs: 0 })).toEqual({ threadIds: [] })
      expect(readFileSync(path, "utf8")).not.toContain("Too soon")
      await Promise.all([
        codex.notification("turn/completed"),
        codex.request("turn/start", { threadId, input: say("Second") }),
      ])
    })
    await send("Third")
    await runtime.close()

    const { thread } = await inCodex(home, (codex) => resumeIn(codex, threadId))
    expect(thread.turns.map(({ items }) => items[0].content[0].text)).toEqual(["First", "Second", "Third"])
  })
})
