// Codex and its clients open the thread of a workflow, whether its run has ended or is parked.
import { describe, expect, it, onTestFinished } from "vitest"
import { appServer } from "../../src/app-server/index.ts"
import { rolloutStore } from "../../src/index.ts"
import { listeningCommand, say } from "../app-server/clients.ts"
import { scratchFolder } from "../store/rollout-file/files.ts"
import { parkedRun } from "../support/eventful-run.ts"
import { responsesServer } from "../support/responses-server.ts"
import { open, turnsOf } from "../support/runtime.ts"
import { editor, terminal } from "./clients.ts"
import { codexHome, startCodex } from "./codex.ts"

async function storedRun(state, historyMode = "paginated") {
  const model = await responsesServer(["From Codex"])
  const home = codexHome(model.url)
  onTestFinished(model.close)
  onTestFinished(home.remove)
  const cwd = scratchFolder()
  const { runtime, thread, turn, store, tasks } = await parkedRun(
    { store: rolloutStore(home.path) },
    { cwd, historyMode },
  )
  if (state === "ended") await runtime.signal(thread.id, "parcel").then(() => turn.result())
  const turns = await turnsOf(runtime, thread.id)
  await runtime.close()

  /** Fails unless a runtime with the code can still take the run to its end. */
  async function finish() {
    const { runtime: next } = await open([], { store, tasks })
    await next.signal(thread.id, "parcel")
    expect((await next.turn(thread.id, turn.id).result()).status).toBe("completed")
  }
  return { model, home: home.path, cwd, threadId: thread.id, turns, finish }
}

describe.each(["ended", "parked"])("a run that has %s", (state) => {
  it.each(["paginated", "legacy"])("in a %s thread is resumed by Codex, and unharmed", async (historyMode) => {
    const { model, home, threadId, turns, finish } = await storedRun(state, historyMode)
    const codex = await startCodex(home)
    onTestFinished(() => codex.close())

    const { thread } = await codex.request("thread/resume", { threadId, modelProvider: "mock" })
    // Codex knows nothing of the journal, so to it a parked turn has no end.
    expect(thread.turns).toEqual([{ ...turns[0], status: state === "ended" ? "completed" : "interrupted" }])
    const input = say("Go on")
    await Promise.all([codex.notification("turn/completed"), codex.request("turn/start", { threadId, input })])
    expect(JSON.stringify(model.requests[0].body.input)).toMatch(/Is it fair.*It is fair.*Send it back.*Go on/)
    await codex.close()
    await finish()
  })

  it("is loaded by codex-acp, and unharmed", async () => {
    const { home, cwd, threadId, finish } = await storedRun(state)
    const client = await editor(home)
    await client.call("session/load", { sessionId: threadId, cwd, mcpServers: [] })

    expect([client.said(), client.asked]).toEqual(["It is fairSend it back", []])
    await client.close()
    await finish()
  })

  it("is shown by Codex's terminal UI, and unharmed", async () => {
    const { home, cwd, threadId, finish } = await storedRun(state)
    const server = await listeningCommand(home)

    await terminal(cwd, ["resume", threadId, "--remote", server.url]).shows("Send it back")
    await server.stop()
    await finish()
  })
})

it("Codex's terminal UI follows a parked run to its end", async () => {
  const cwd = scratchFolder()
  const { runtime, model, thread, turn } = await parkedRun({}, { cwd })
  await using server = appServer({ runtime, model })
  const ui = terminal(cwd, ["resume", thread.id, "--remote", await server.listen("ws://127.0.0.1:0")])
  await ui.shows("Send it back")

  await runtime.signal(thread.id, "parcel")
  await turn.result()
  await ui.enter("Thank you")
  await ui.shows("You are welcome")
})
