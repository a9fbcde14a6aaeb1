// A real llama-server with a tiny model that calls one tool on cue. Run it with `npm run test:llama`.
// The tool's schema must allow the model's one call: the server aborts if a token breaks its grammar.
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createOpenAICompatible } from "@ai-sdk/openai-compatible"
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest"
import { aiSdkModel, responsesModel } from "../../src/index.ts"
import { freePort } from "../cluster/postgres.ts"
import { openThread } from "../support/runtime.ts"
import { providerTurns, refundTool, typesOf } from "./turns.ts"

/** The model has a token for each byte. */
const CONTEXT = 4096
const folder = mkdtempSync(join(tmpdir(), "threadloom-llama-"))
const servers = new Map()

async function start(tool) {
  const [file, port] = [join(folder, `${tool}.gguf`), await freePort()]
  execFileSync(process.execPath, [process.env.MAKE_MODEL, file, tool])
  const flags = `--jinja --offline --host 127.0.0.1 --port ${port} --ctx-size ${CONTEXT} --parallel 1 --threads 1 --temp 0`
  const child = spawn(process.env.LLAMA_SERVER, ["--model", file, ...flags.split(" ")], { stdio: "ignore" })
  servers.set(tool, { child, exited: once(child, "exit"), baseURL: `http://127.0.0.1:${port}/v1` })
  const isReady = async () => expect((await fetch(`http://127.0.0.1:${port}/health`)).status).toBe(200)
  await vi.waitFor(isReady, { timeout: 60_000, interval: 100 })
}

beforeAll(() => Promise.all(["refund", "mcp__shop__refund"].map(start)))
afterAll(async () => {
  await Promise.all([...servers.values()].map(({ child, exited }) => (child.kill("SIGKILL"), exited)))
  rmSync(folder, { recursive: true })
})

describe.each([
  ["responsesModel", (baseURL) => responsesModel({ model: "tiny", baseURL })],
  [
    "the AI SDK",
    (baseURL) => aiSdkModel(createOpenAICompatible({ name: "llama", baseURL, includeUsage: true })("tiny")),
  ],
])("llama.cpp through %s", (_, modelAt) => {
  const modelFor = (tool) => modelAt(servers.get(tool).baseURL)
  providerTurns(modelFor, "x".repeat(2 * CONTEXT))

  it("compacts as often as a long conversation needs", async () => {
    const { thread } = await openThread([], { model: modelFor("refund") })
    const results = []
    for (let n = 0; n < 12; n++) results.push(await (await thread.send(`${n} ${"x".repeat(CONTEXT / 5)}`)).result())
    expect(results.flatMap(({ error }) => error ?? [])).toEqual([])
    expect(results.flatMap(typesOf).filter((type) => type === "contextCompaction").length).toBeGreaterThan(1)
  })

  it("goes on after a picture that it cannot see, and half of an emoji", async () => {
    const { thread } = await openThread([], {
      model: modelFor("refund"),
      tools: { refund: refundTool({ run: () => "" }) },
    })
    const input = [
      { type: "text", text: "Look \ud83d" },
      { type: "image", url: "data:image/png;base64,iVBORw0KGgo=" },
    ]
    expect(await (await thread.send(input)).result()).toMatchObject({ error: null, text: "Refunded." })
  })
})
