// What a page of `findTurns` costs among many threads, as a ratio to its cost among 100. Each thread has one real turn.
// Usage: npm run build:js && node test/bench/turns.mjs [threads]
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { openRuntime, scriptedModel, sqliteStore } from "../../dist/index.js"

const [FEW, MANY] = [100, Number(process.argv[2] ?? 100_000)]
const ROUNDS = 200
const AT_ONCE = 100
const folder = mkdtempSync(join(tmpdir(), "threadloom-bench-"))

/** In both stores the first 60 turns fail, half of them for the tenant "small". So a scan would meet them last. */
async function filled(threads) {
  const script = ({ input }) => (input[0].content[0].text === "fail" ? new Error("outage") : "Ok")
  const model = scriptedModel(script, { keepRequests: false })
  const runtime = await openRuntime({ store: sqliteStore(join(folder, `${threads}.db`)), model })
  async function one(n) {
    const thread = await runtime.start({ metadata: { tenant: n < 30 ? "small" : "large" } })
    await (await thread.send(n < 60 ? "fail" : "go")).result()
    await thread.close()
  }
  for (let n = 0; n < threads; n += AT_ONCE) await Promise.all(Array.from({ length: AT_ONCE }, (_, at) => one(n + at)))
  return runtime
}

const runtimes = [await filled(FEW), await filled(MANY)]
const QUERIES = [
  {},
  { status: "failed" },
  { metadata: { tenant: "small" } },
  { status: "failed", metadata: { tenant: "large" } },
  { status: "failed", task: "regular", sinceMs: 0 },
]
for (const query of QUERIES) {
  const times = [[], []]
  for (let round = 0; round < ROUNDS; round++) {
    for (const [at, runtime] of runtimes.entries()) {
      const before = performance.now()
      const { data } = await runtime.findTurns(query)
      times[at].push(performance.now() - before)
      if (data.length !== 25) throw new Error(`a page has ${data.length} turns`)
    }
  }
  const [few, many] = times.map((all) => all.toSorted((a, b) => a - b)[ROUNDS / 2])
  console.log(`${(many / few).toFixed(2)}× (${few.toFixed(2)} ms, ${many.toFixed(2)} ms)  ${JSON.stringify(query)}`)
}
await Promise.all(runtimes.map((runtime) => runtime.close()))
rmSync(folder, { recursive: true })
