// Many threads coming and going on one runtime with its default limits. Needs `npm run build:js`.
// usage: node --expose-gc threads.mjs [--threads 100000]
import assert from "node:assert/strict"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { parseArgs } from "node:util"
import { openRuntime, scriptedModel, sqliteStore, tool } from "../../dist/index.js"

const { values: flags } = parseArgs({ options: { threads: { type: "string", default: "100000" } } })
const THREADS = Number(flags.threads)
/** More than may run, so that some always wait for a slot. */
const CALLERS = 1200
const RUNNING = 1000

const folder = mkdtempSync(join(tmpdir(), "threadloom-bench-"))
const figures = {}
const times = (n, make) => Promise.all(Array.from({ length: n }, make))
const ask = async (thread) => assert.equal((await (await thread.send("question")).result()).text, "An answer")

async function heapMb() {
  for (let pass = 0; pass < 3; pass++) await sleep(20).then(() => globalThis.gc())
  return process.memoryUsage().heapUsed / 2 ** 20
}

async function startMs(runtime) {
  const ms = []
  for (let n = 0; n < 201; n++) {
    const start = performance.now()
    const thread = await runtime.start()
    ms.push(performance.now() - start)
    await runtime.delete(thread.id)
  }
  return ms.toSorted((a, b) => a - b)[100]
}

async function churn() {
  const running = { now: 0, most: 0 }
  let full = Promise.resolve()
  let onFull = () => {}
  async function respond() {
    running.most = Math.max(running.most, ++running.now)
    if (running.now === RUNNING) onFull()
    await full
    running.now--
    return "An answer"
  }
  const model = scriptedModel(respond, { keepRequests: false })
  const runtime = await openRuntime({ store: sqliteStore(join(folder, "churn.db")), model, idleMs: Infinity })
  await times(100, async () => ask(await runtime.start()))
  await startMs(runtime)
  figures["start among 100 threads, ms"] = await startMs(runtime)

  // The first requests are held until as many are open as may be.
  full = new Promise((resolve) => (onFull = resolve))
  const start = performance.now()
  let made = 0
  for (let fifth = 1; fifth <= 5; fifth++) {
    await times(CALLERS, async () => {
      while (made < (THREADS * fifth) / 5) {
        made++
        const thread = await runtime.start()
        await ask(thread)
        await ask(thread)
      }
    })
    figures[`heap after ${2 * made} turns, MB`] = await heapMb()
  }
  figures["turns a second meanwhile"] = (2 * made * 1000) / (performance.now() - start)
  figures["most running at once"] = running.most
  figures["loaded at the end"] = (await runtime.loaded()).length
  figures[`start among ${THREADS} threads, ms`] = await startMs(runtime)
  await runtime.close({ drainMs: 60_000 })
}

/** What 2,000 more threads add to the heap, once `use` has left each of them as it should be. */
async function heapEach(name, options, use) {
  const model = scriptedModel(({ input }) => (input[0].content[0].text === "pay" ? { tool: "pay" } : "An answer"), {
    keepRequests: false,
  })
  const tools = { pay: tool({ description: "Pays", needsApproval: true, run() {} }) }
  const runtime = await openRuntime({ store: sqliteStore(join(folder, `${name}.db`)), model, tools, ...options })
  async function add() {
    for (let batch = 0; batch < 20; batch++) await times(100, async () => use(await runtime.start()))
    while (options.idleMs === 1 && (await runtime.loaded()).length > 0) await sleep(50)
    return heapMb()
  }
  const before = await add()
  figures[`heap per ${name} thread, KB`] = (((await add()) - before) * 1024) / 2000
  await runtime.close()
}

await heapEach("new loaded", { idleMs: Infinity }, () => {})
await heapEach("idle loaded", { idleMs: Infinity }, ask)
await heapEach("unloaded", { idleMs: 1 }, ask)
await heapEach("parked and unloaded", { idleMs: 1 }, (thread) => thread.send("pay"))
await churn()
rmSync(folder, { recursive: true })
console.log(`Many threads, on Node ${process.versions.node}`)
console.table(Object.fromEntries(Object.entries(figures).map(([name, value]) => [name, Number(value.toPrecision(4))])))
