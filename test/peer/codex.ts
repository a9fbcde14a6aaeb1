// A client for the real Codex app-server, on a scratch home. `npm run test:peer` says where the binary is.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"

/** A home whose only provider, `mock`, is at `modelUrl`. By default nothing listens there. */
export function codexHome(modelUrl = "http://127.0.0.1:9/v1") {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "threadloom-peer-")))
  const config = [
    'model = "gpt-5.5"',
    'model_provider = "mock"',
    "check_for_update_on_startup = false",
    "analytics.enabled = false",
    "feedback.enabled = false",
    "features = { plugins = false, apps = false, shell_snapshot = false }",
    "skills.bundled.enabled = false",
    `model_providers.mock = { name = "mock", base_url = "${modelUrl}", wire_api = "responses" }`,
  ]
  writeFileSync(join(path, "config.toml"), config.join("\n"))
  return {
    path,
    /** `records` begins with the header. */
    addRollout(records) {
      const { id, timestamp } = records[0].payload
      const folder = join(path, "sessions", ...timestamp.slice(0, 10).split("-"))
      const file = join(folder, `rollout-${timestamp.slice(0, 19).replaceAll(":", "-")}-${id}.jsonl`)
      mkdirSync(folder, { recursive: true })
      writeFileSync(file, records.map((record) => `${JSON.stringify(record)}\n`).join(""))
      return file
    },
    remove: () => rmSync(path, { recursive: true, force: true, maxRetries: 3 }),
  }
}

/** `request` gives the result, or throws the error. `notification` gives the next one with that method. */
export async function startCodex(home: string) {
  const bin = process.env.CODEX_BIN
  if (!bin) throw new Error("CODEX_BIN is not set: run this through `npm run test:peer`")
  const env = { PATH: process.env.PATH, CODEX_HOME: home, HOME: home, TZ: "UTC" }
  const child = spawn(bin, ["app-server"], { cwd: home, env, stdio: ["pipe", "pipe", "ignore"] })
  const closed = once(child, "close")
  const waiting = new Map()
  let lastId = 0

  let unfinished = ""
  child.stdout.setEncoding("utf8").on("data", (chunk) => {
    const lines = (unfinished + chunk).split("\n")
    unfinished = lines.pop()
    for (const line of lines) {
      const message = JSON.parse(line)
      waiting.get(message.method ?? message.id)?.resolve(message)
    }
  })
  child.on("close", (code) => waiting.forEach(({ reject }) => reject(new Error(`Codex exited with code ${code}`))))

  const receive = (key) =>
    new Promise((resolve, reject) => waiting.set(key, { resolve, reject })).finally(() => waiting.delete(key))
  const send = (message) => child.stdin.write(`${JSON.stringify(message)}\n`)

  async function request(method, params = {}) {
    const id = ++lastId
    send({ id, method, params })
    const { result, error } = await receive(id)
    if (error) throw new Error(`${method}: ${error.message}`, { cause: error })
    return result
  }

  await request("initialize", { clientInfo: { name: "peer", version: "0" }, capabilities: { experimentalApi: true } })
  send({ method: "initialized" })
  return {
    request,
    notification: async (method) => (await receive(method)).params,
    async close() {
      child.stdin.end()
      await closed
    },
  }
}
