// Unmodified clients of Codex, each through a turn with an approval, and then a resume on a new server.
import { existsSync, readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { expect, it, onTestFinished } from "vitest"
import { listeningCommand } from "../app-server/clients.ts"
import { CLI, THREADLOOM_CODE_CACHE } from "../cli/run.ts"
import { scratchFolder } from "../store/rollout-file/files.ts"
import { functionCall, responsesServer } from "../support/responses-server.ts"
import { editor, installed, terminal } from "./clients.ts"
import { codexHome } from "./codex.ts"

const ESCALATED = { sandbox_permissions: "require_escalated", justification: "It writes outside the sandbox." }

async function scene() {
  const model = await responsesServer(({ input, text }) => {
    const sent = JSON.stringify(input)
    if (text?.format) return '{"title":"A title"}'
    if (sent.includes("Second question")) return sent.includes("First answer") ? "Second answer" : "I have forgotten"
    return sent.includes("function_call_output")
      ? "First answer"
      : functionCall("exec_command", { cmd: "touch made", login: false, ...ESCALATED })
  })
  const home = codexHome(model.url)
  onTestFinished(model.close)
  onTestFinished(home.remove)
  const cwd = scratchFolder()
  return { home: home.path, cwd, made: () => existsSync(join(cwd, "made")) }
}

it("ai-sdk-provider-codex-cli", async () => {
  const { home, cwd, made } = await scene()
  const { createCodexAppServer } = await import(
    pathToFileURL(installed("ai-sdk-provider-codex-cli/dist/index.js")).href
  )
  const asked = []
  const warnings = []
  async function generate(text, options) {
    const provider = createCodexAppServer({
      defaultSettings: {
        codexPath: CLI,
        cwd,
        env: { THREADLOOM_HOME: home, THREADLOOM_CODE_CACHE },
        approvalPolicy: "untrusted",
        threadMode: "persistent",
        logger: { debug() {}, info() {}, warn: (text) => warnings.push(text), error: (text) => warnings.push(text) },
        serverRequests: {
          onCommandExecutionApproval({ params }) {
            asked.push([params.command, made()])
            return Promise.resolve({ decision: "accept" })
          },
        },
      },
    })
    try {
      expect((await provider.listModels()).defaultModel.id).toBe("gpt-5.5")
      const prompt = [{ role: "user", content: [{ type: "text", text }] }]
      return await provider("gpt-5.5").doGenerate({ prompt, providerOptions: { "codex-app-server": options } })
    } finally {
      await provider.close()
    }
  }

  const first = await generate("First question", {})
  const second = await generate("Second question", { threadId: first.providerMetadata["codex-app-server"].threadId })

  expect(asked).toEqual([[expect.stringContaining("touch made"), false]])
  expect(made()).toBe(true)
  expect([first, second].map(({ content }) => content.findLast(({ type }) => type === "text").text)).toEqual([
    "First answer",
    "Second answer",
  ])
  // It warns of each notification that it drops, and of our `userAgent`, which claims no version of Codex.
  expect(warnings.filter((text) => !text.includes("userAgent"))).toEqual([])
})

it("@agentclientprotocol/codex-acp", async () => {
  const { home, cwd, made } = await scene()
  const prompt = (text) => [{ type: "text", text }]
  const first = await editor(home)
  const { sessionId } = await first.call("session/new", { cwd, mcpServers: [] })

  expect(await first.call("session/prompt", { sessionId, prompt: prompt("First question") })).toMatchObject({
    stopReason: "end_turn",
  })
  expect(JSON.stringify(first.asked)).toContain("touch made")
  expect([first.said(), made()]).toEqual(["First answer", true])
  await first.close()

  const second = await editor(home)
  expect((await second.call("session/list", {})).sessions).toMatchObject([{ sessionId }])
  await second.call("session/load", { sessionId, cwd, mcpServers: [] })
  expect(second.said()).toBe("First answer")
  await second.call("session/prompt", { sessionId, prompt: prompt("Second question") })
  expect(second.said()).toBe("First answerSecond answer")
  await second.close()
})

it("Codex's terminal UI", async () => {
  const { home, cwd, made } = await scene()
  const server = await listeningCommand(home)
  const first = terminal(cwd, ["--remote", server.url, "--cd", cwd])
  await first.shows("gpt-5.5 default")
  await first.enter("First question")
  await first.shows("Would you like to run the following command?")
  expect(made()).toBe(false)
  await first.answer("Would you like to run the following command?", "y")
  await first.shows("First answer")
  expect(made()).toBe(true)
  await server.stop()

  const second = terminal(cwd, ["resume", "--last", "--remote", (await listeningCommand(home)).url])
  await second.shows("First answer")
  await second.enter("Second question")
  await second.shows("Second answer")
})

it("Codex's terminal UI is asked only about what leaves the sandbox", async () => {
  const [cwd, outside] = [scratchFolder(), scratchFolder()]
  const patch = (path) =>
    functionCall("apply_patch", { input: `*** Begin Patch\n*** Add File: ${path}\n+x\n*** End Patch` })
  const script = [
    functionCall("exec_command", { cmd: `echo ran > by-command; touch "${outside}/sneaked"` }),
    patch("by-patch"),
    patch(join(outside, "by-patch")),
    functionCall("exec_command", { cmd: `touch "${outside}/by-command"`, ...ESCALATED }),
    functionCall("exec_command", { cmd: "sleep 600", yield_time_ms: 0 }),
    "All done",
  ]
  const model = await responsesServer(({ text }) => (text?.format ? '{"title":"A title"}' : script.shift()))
  const home = codexHome(model.url)
  onTestFinished(model.close)
  onTestFinished(home.remove)
  const server = await listeningCommand(home.path)
  const ui = terminal(cwd, ["--remote", server.url, "--cd", cwd, "--sandbox", "workspace-write"])
  await ui.shows("gpt-5.5 default")
  await ui.enter("Go")

  await ui.shows("Would you like to make the following edits?")
  expect([readFileSync(join(cwd, "by-command"), "utf8"), readdirSync(cwd)]).toEqual([
    "ran\n",
    ["by-command", "by-patch"],
  ])
  expect(readdirSync(outside)).toEqual([])
  await ui.answer("Would you like to make the following edits?", "y")
  await ui.shows(ESCALATED.justification)
  expect(readdirSync(outside)).toEqual(["by-patch"])
  await ui.answer("Would you like to run the following command?", "y")
  await ui.shows("All done")
  expect(readdirSync(outside)).toEqual(["by-command", "by-patch"])
})
