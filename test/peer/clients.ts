// Drives Codex's unmodified clients, as an editor or a person would.
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { expect, onTestFinished } from "vitest"
import { CLI, THREADLOOM_CODE_CACHE } from "../cli/run.ts"
import { codexHome } from "./codex.ts"

export const installed = (path) => join(process.env.CODEX_CLIENTS, path)

/** The editor's side of the Agent Client Protocol. It allows whatever it is asked, once. */
export async function editor(home) {
  const env = { PATH: process.env.PATH, HOME: home, CODEX_PATH: CLI, THREADLOOM_HOME: home, THREADLOOM_CODE_CACHE }
  const adapter = installed("@agentclientprotocol/codex-acp/dist/index.js")
  const child = spawn(process.execPath, [adapter], { env, stdio: ["pipe", "pipe", "inherit"] })
  const closed = once(child, "close")
  onTestFinished(() => void child.kill())
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`)
  const [updates, asked, waiting] = [[], [], []]
  createInterface({ input: child.stdout }).on("line", (line) => {
    const { id, method, params, result, error } = JSON.parse(line)
    if (method === "session/update") updates.push(params.update)
    else if (method === "session/request_permission") {
      asked.push(params.toolCall)
      const { optionId } = params.options.find(({ kind }) => kind === "allow_once")
      send({ id, result: { outcome: { outcome: "selected", optionId } } })
    } else if (!method) waiting[id](error ? Promise.reject(new Error(JSON.stringify(error))) : result)
  })
  const call = (method, params) => new Promise((resolve) => send({ id: waiting.push(resolve) - 1, method, params }))
  await call("initialize", { protocolVersion: 1, clientCapabilities: {} })
  const said = () =>
    updates.flatMap((update) => (update.sessionUpdate === "agent_message_chunk" ? update.content.text : []))
  return { call, asked, said: () => said().join(""), close: () => (child.stdin.end(), closed) }
}

/** Codex's terminal UI, in a tmux server of its own. It has its own home: all that it shows comes over the socket. */
export function terminal(cwd, args) {
  const home = codexHome()
  const env = { PATH: process.env.PATH, HOME: home.path, CODEX_HOME: home.path, LANG: "C.UTF-8" }
  const tmux = (...words) => execFileSync("tmux", ["-S", join(home.path, "tmux"), ...words], { env, encoding: "utf8" })
  const bin = process.env.CODEX_TUI_BIN ?? process.env.CODEX_BIN
  tmux("new-session", "-d", "-x", "120", "-y", "50", "-c", cwd, bin, ...args, ";", "set", "remain-on-exit", "on")
  onTestFinished(() => {
    tmux("kill-server")
    home.remove()
  })
  const shows = (text) => expect.poll(() => tmux("capture-pane", "-p")).toContain(text)
  return {
    shows,
    /** Presses the key for as long as the question is shown, since the UI can miss one that comes right after it. */
    async answer(question, key) {
      const isAsking = () => tmux("capture-pane", "-p").includes(question) && (tmux("send-keys", key), true)
      await expect.poll(isAsking, { interval: 500 }).toBe(false)
    },
    /** Pasted, since the UI takes an Enter that follows fast typing for part of a paste. */
    async enter(text) {
      tmux("set-buffer", text, ";", "paste-buffer", "-p")
      await shows(text)
      tmux("send-keys", "Enter")
    },
  }
}
