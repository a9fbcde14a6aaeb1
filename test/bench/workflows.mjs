// Workflows: beside DBOS on the same PostgreSQL server, in a long run, and with many asleep.
// usage: workflows.mjs [--only dbos,long,asleep]
import assert from "node:assert/strict"
import { mkdtempSync, rmSync } from "node:fs"
import { createRequire } from "node:module"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { parseArgs } from "node:util"
import * as Effect from "effect/Effect"
import { postgresStore } from "../../dist/cluster.js"
import { openRuntime, sqliteStore, workflow } from "../../dist/index.js"
import { startPostgres } from "../cluster/postgres.ts"
import { install } from "../peer/setup.mjs"
import { Figures, median, medianOf, rounded, timed } from "./harness.mjs"

const { values: flags } = parseArgs({ options: { only: { type: "string", default: "dbos,long,asleep" } } })
const folder = mkdtempSync(join(tmpdir(), "threadloom-bench-"))
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)))
const STEPS = 10

async function sum(step, steps) {
  let total = 0
  for (let n = 0; n < steps; n++) total += await step(`step ${n}`, async () => 1)
  return total
}

/** Counts the store's commits, each of which is one flush for a run that is alone, and times its search for due threads. */
function watched(store) {
  const seen = { commits: 0, opened: undefined }
  const open = Effect.map(store.open, (opened) => {
    seen.opened = opened
    return { ...opened, commit: (...args) => (seen.commits++, opened.commit(...args)) }
  })
  return { seen, store: { open } }
}

async function besideDbos() {
  const { DBOS } = createRequire(join(install(["@dbos-inc/dbos-sdk@5.3.0"]), "any"))("@dbos-inc/dbos-sdk")
  const postgres = await startPostgres()
  const theirs = DBOS.registerWorkflow(() => sum((name, fn) => DBOS.runStep(fn, { name }), STEPS), { name: "job" })
  DBOS.setConfig({
    name: "bench",
    systemDatabaseUrl: postgres.url,
    systemDatabaseSchemaName: postgres.freshSchema(),
    logLevel: "error",
  })
  await DBOS.launch()
  const job = workflow({ run: (_, { step }) => sum(step, STEPS) })
  const runtime = await openRuntime({
    store: postgresStore(postgres.url, { schema: postgres.freshSchema() }),
    tasks: { job },
  })
  const ours = async () => (await (await (await runtime.start()).run("job")).result()).output

  const figures = new Figures()
  for (let round = 0; round < 6; round++) {
    for (const [side, run] of Object.entries({ Threadloom: ours, DBOS: theirs })) {
      for (const [atOnce, each] of [
        [1, 100],
        [100, 5],
      ]) {
        const play = async () => {
          for (let n = 0; n < each; n++) assert.equal(await run(), STEPS)
        }
        const tookMs = await timed(() => times(atOnce, play))
        // The first round warms both sides up.
        if (round > 0) figures.note(`steps a second, ${atOnce} at once`, side, (1000 * atOnce * each * STEPS) / tookMs)
      }
    }
  }
  figures.print(`Runs of ${STEPS} steps on PostgreSQL`, ({ Threadloom, DBOS: peer }) => ({ ratio: Threadloom / peer }))
  await Promise.all([runtime.close(), DBOS.shutdown()])
  await postgres.stop()
}

async function longRun() {
  const { seen, store } = watched(sqliteStore(join(folder, "long.db")))
  let atMs
  const job = workflow({
    run: (steps, { step }) => sum((name, fn) => step(name, () => (atMs.push(performance.now()), fn())), steps),
  })
  const runtime = await openRuntime({ store, tasks: { job } })
  const figures = new Figures()
  for (let round = 0; round < 4; round++) {
    ;[atMs, seen.commits] = [[], 0]
    assert.equal((await (await (await runtime.start()).run("job", 5050)).result()).output, 5050)
    const around = (step) =>
      median(
        atMs
          .slice(step - 40, step + 40)
          .map((ms, at, all) => ms - all[at - 1])
          .slice(1),
      )
    if (round === 0) continue
    figures.note("a run of 5,050 steps", "step 50, ms", around(50))
    figures.note("a run of 5,050 steps", "step 5,000, ms", around(5000))
    figures.note("a run of 5,050 steps", "commits a step", seen.commits / 5050)
  }
  figures.print("On SQLite", (row) => ({ ratio: row["step 5,000, ms"] / row["step 50, ms"] }))
  await runtime.close()
}

async function asleep() {
  const { seen, store } = watched(sqliteStore(join(folder, "asleep.db")))
  const counts = { awake: 0, running: 0, mostRunning: 0, mostLoaded: 0 }
  async function wake() {
    counts.mostRunning = Math.max(counts.mostRunning, ++counts.running)
    await setTimeout(5)
    counts.running--
    counts.awake++
  }
  const nap = workflow({
    async run(untilMs, { step, sleep }) {
      await sleep("nap", untilMs - (await step("now", Date.now)))
      await step("wake", wake)
    },
  })
  const limits = { maxLoaded: 1000, maxRunning: 50 }
  const runtime = await openRuntime({ store, tasks: { nap }, idleMs: 100, ...limits })
  async function putToSleep(count, untilMs) {
    await times(100, async () => {
      for (let n = 0; n < count / 100; n++) {
        const turn = await (await runtime.start()).run("nap", untilMs)
        for await (const { type } of turn.events()) if (type === "waiter.opened") break
      }
    })
    while ((await runtime.loaded()).length > 0) await setTimeout(100)
  }
  async function gauges() {
    const due = () => Effect.runPromise(seen.opened.due({ nowMs: Date.now(), limit: 100 }))
    const pollMs = await medianOf(500, () => timed(due, (ids) => assert.deepEqual(ids, [])))
    for (const _ of "abc") await setTimeout(50, globalThis.gc())
    return { "heap, MB": rounded(process.memoryUsage().heapUsed / 2 ** 20), "poll, ms": rounded(pollMs) }
  }

  const MONTH = 30 * 86_400_000
  await putToSleep(1000, Date.now() + MONTH)
  const few = await gauges()
  const fillMs = await timed(() => putToSleep(99_000, Date.now() + MONTH))
  console.table({ "1,000 asleep": few, "100,000 asleep": await gauges() })

  const untilMs = Date.now() + fillMs / 5
  await putToSleep(10_000, untilMs)
  assert.equal(counts.awake, 0, "some woke before all were asleep")
  while (counts.awake < 10_000)
    counts.mostLoaded = Math.max(counts.mostLoaded, (await setTimeout(50, runtime.loaded())).length)
  const { mostLoaded, mostRunning } = counts
  console.table({
    "10,000 due at once": {
      "all awake after, s": rounded((Date.now() - untilMs) / 1000),
      mostLoaded,
      mostRunning,
      ...limits,
    },
  })
  await runtime.close()
}

try {
  for (const part of flags.only.split(",")) await { dbos: besideDbos, long: longRun, asleep }[part]()
} finally {
  rmSync(folder, { recursive: true, force: true })
}
