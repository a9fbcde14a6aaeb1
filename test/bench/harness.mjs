// What the benchmarks of the wire share: a scratch home with a model on loopback, a client, and tables of medians.
import { execFileSync, spawn } from "node:child_process"
import { EventEmitter, once } from "node:events"
import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { tmpdir } from "node:os"
import { join } from "node:path"

export const CLI = join(import.meta.dirname, "../../dist/cli.js")
/** It outlasts the scratch homes, as a user's does. */
const THREADLOOM_CODE_CACHE = join(import.meta.dirname, "../../node_modules/.cache/threadloom/code")
const WORDS = Array.from({ length: 20 }, () => "word ")
export const REPLY = WORDS.join("")

/** Speaks the Responses API, and answers every request in 20 deltas. */
async function startModel() {
  const server = createServer((request, response) => {
    request.resume().once("end", () => {
      const send = (type, data) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`)
      const message = (...content) => ({ item: { type: "message", role: "assistant", content } })
      response.writeHead(200, { "content-type": "text/event-stream" })
      send("response.created", { response: { id: "resp_1" } })
      send("response.output_item.added", message())
      for (const delta of WORDS) send("response.output_text.delta", { delta })
      send("response.output_item.done", message({ type: "output_text", text: REPLY }))
      const usage = { input_tokens: 10, output_tokens: 20, total_tokens: 30 }
      send("response.completed", { response: { id: "resp_1", usage } })
      response.end()
    })
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  return server
}

export async function withHome(use) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "threadloom-bench-")))
  const model = await startModel()
  const baseUrl = `http://127.0.0.1:${model.address().port}/v1`
  const config = [
    'model = "gpt-5.5"',
    'model_provider = "mock"',
    "check_for_update_on_startup = false",
    "analytics.enabled = false",
    "feedback.enabled = false",
    "features = { plugins = false, apps = false, shell_snapshot = false }",
    "skills.bundled.enabled = false",
    `model_providers.mock = { name = "mock", base_url = "${baseUrl}", wire_api = "responses" }`,
  ]
  writeFileSync(join(home, "config.toml"), config.join("\n"))
  try {
    return await use(home)
  } finally {
    model.close().closeAllConnections()
    rmSync(home, { recursive: true, force: true, maxRetries: 3 })
  }
}

/** So that no server's first fsync waits for the files that the benchmark has just written. */
export const flushFiles = (home) => execFileSync("sync", ["--file-system", home])

/** Starts an app-server on stdio, shakes hands, and stops it after `use`. */
export async function withServer([program, ...args], home, use) {
  const startedAtMs = performance.now()
  const env = { PATH: process.env.PATH, HOME: home, CODEX_HOME: home, THREADLOOM_HOME: home, TZ: "UTC" }
  const child = spawn(program, args, { cwd: home, env: { ...env, THREADLOOM_CODE_CACHE } })
  const closed = once(child, "close")
  const messages = new EventEmitter().setMaxListeners(0)
  let complaints = ""
  let unfinished = ""
  let lastId = 0
  child.stderr.on("data", (text) => (complaints = (complaints + text).slice(-2000)))
  child.stdout.setEncoding("utf8").on("data", (text) => {
    const lines = text.split("\n")
    lines[0] = unfinished + lines[0]
    unfinished = lines.pop()
    for (const line of lines) {
      const message = JSON.parse(line)
      messages.emit(message.method ? `${message.method} ${message.params?.threadId}` : `answer ${message.id}`, message)
    }
  })
  const send = (message) => child.stdin.write(`${JSON.stringify(message)}\n`)

  const server = {
    async ask(method, params) {
      send({ id: ++lastId, method, params })
      const [{ result, error }] = await once(messages, `answer ${lastId}`)
      if (error) throw new Error(`${method}: ${error.message}`)
      return result
    },
    /** Gives the turn's last status, the text of its deltas, and how long `turn/start` took to be answered. */
    async runTurn(threadId, text) {
      let streamed = ""
      const hear = ({ params }) => (streamed += params.delta)
      messages.on(`item/agentMessage/delta ${threadId}`, hear)
      const [[{ params }], startMs] = await Promise.all([
        once(messages, `turn/completed ${threadId}`),
        timed(() => server.ask("turn/start", { threadId, input: [{ type: "text", text }] })),
      ])
      messages.off(`item/agentMessage/delta ${threadId}`, hear)
      return { status: params.turn.status, streamed, startMs }
    },
    ageMs: () => performance.now() - startedAtMs,
    peakMb: () => /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))[1] / 1024,
  }

  async function session() {
    await server.ask("initialize", {
      clientInfo: { name: "bench", version: "0" },
      capabilities: { experimentalApi: true },
    })
    send({ method: "initialized" })
    return use(server)
  }
  const died = closed.then(([code, signal]) =>
    Promise.reject(new Error(`${program} ended (${signal ?? code}): ${complaints}`)),
  )
  try {
    return await Promise.race([session(), died])
  } finally {
    child.stdin.end()
    await closed
  }
}

/** Gives the milliseconds that `work` took. What it gives is checked afterwards. */
export async function timed(work, check) {
  const startedAtMs = performance.now()
  const result = await work()
  const tookMs = performance.now() - startedAtMs
  check?.(result)
  return tookMs
}

export const percentile = (list, part) => list.toSorted((a, b) => a - b)[Math.floor(list.length * part)]
export const median = (list) => percentile(list, 0.5)
export const rounded = (value) => Number(value.toPrecision(3))

export async function medianOf(count, measure) {
  const samples = []
  while (samples.length < count) samples.push(await measure())
  return median(samples)
}

/** Samples by row and column. */
export class Figures {
  #rows = {}

  note(row, column, value) {
    ;((this.#rows[row] ??= {})[column] ??= []).push(value)
  }

  /** `derive` gives further columns from a row's medians. */
  print(title, derive) {
    const mapValues = (object, map) =>
      Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value)]))
    console.log(title)
    console.table(
      mapValues(this.#rows, (row) => {
        const medians = mapValues(row, median)
        return mapValues({ ...medians, ...derive?.(medians) }, rounded)
      }),
    )
  }
}
