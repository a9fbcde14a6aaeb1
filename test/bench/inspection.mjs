// The CPU time of a turn with inspection off and on, against a build from which XState's hooks for it are cut out.
// Usage: npm run build:js && node test/bench/inspection.mjs [rounds]
import { mkdirSync, readFileSync } from "node:fs"
import { resolve } from "node:path"
import { pathToFileURL } from "node:url"
import { build } from "esbuild"
import { inspector } from "../../dist/inspect.js"

const ROUNDS = Number(process.argv[2] ?? 60)
const WARM_UP_ROUNDS = 10
const TURNS = 50
const FOLDER = "node_modules/.cache/threadloom"
const HOOK = /[\w.]+\._sendInspectionEvent\(/g

/** Each variant has its own copy of the runtime and of XState, so that none warms up another. */
async function runtimeCopy(name, { cutHooks = false } = {}) {
  let cuts = 0
  const setup = (build) => {
    build.onResolve({ filter: /^[^./]/ }, ({ path }) => (path === "xstate" ? undefined : { path, external: true }))
    build.onLoad({ filter: /node_modules.xstate/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replace(HOOK, (call) => (cutHooks && ++cuts ? `false && ${call}` : call)),
    }))
  }
  mkdirSync(FOLDER, { recursive: true })
  const outfile = resolve(FOLDER, `bench-${name}.mjs`)
  await build({ entryPoints: ["src/index.ts"], outfile, bundle: true, format: "esm", plugins: [{ name, setup }] })
  if (cutHooks && cuts === 0) throw new Error("XState's hooks were not found")
  return import(pathToFileURL(outfile).href)
}

async function variant(label, { memoryStore, openRuntime, scriptedModel, tool }, inspect) {
  const script = ({ input }) => (input.at(-1).type === "message" ? { tool: "look" } : "word ".repeat(20))
  const runtime = await openRuntime({
    store: memoryStore(),
    model: scriptedModel(script, { keepRequests: false }),
    tools: { look: tool({ description: "Looks", run: () => "x".repeat(1024) }) },
    pollMs: 60_000,
    inspect,
  })
  async function round() {
    const thread = await runtime.start()
    const before = process.cpuUsage()
    for (let turn = 0; turn < TURNS; turn++) {
      const { status } = await (await thread.send("Go")).result()
      if (status !== "completed") throw new Error(`a turn ended as ${status}`)
    }
    const { user, system } = process.cpuUsage(before)
    await thread.close()
    return (user + system) / TURNS
  }
  return { label, runtime, round, times: [] }
}

const variants = [
  await variant("hooks cut out", await runtimeCopy("cut", { cutHooks: true })),
  await variant("hooks cut out, again", await runtimeCopy("cut-again", { cutHooks: true })),
  await variant("off", await runtimeCopy("off")),
  await variant("inspector()", await runtimeCopy("on"), inspector()),
]
for (let round = 0; round < WARM_UP_ROUNDS + ROUNDS; round++) {
  for (const at of variants.keys()) {
    const next = variants[(at + round) % variants.length]
    const time = await next.round()
    if (round >= WARM_UP_ROUNDS) next.times.push(time)
  }
}
for (const { label, runtime, times } of variants) {
  const [low, median, high] = [0.25, 0.5, 0.75].map((at) =>
    times.toSorted((a, b) => a - b)[Math.floor(at * ROUNDS)].toFixed(0),
  )
  console.log(`${label.padEnd(22)} ${median} µs a turn (quartiles ${low} to ${high})`)
  await runtime.close()
}
