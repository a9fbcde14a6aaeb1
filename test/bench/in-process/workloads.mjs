// Runs one workload on one side, in a process of its own, and prints its figures as JSON.
import assert from "node:assert/strict"
import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { ANSWER } from "./turn.mjs"

const [sidePath, name] = process.argv.slice(2)
const [workload, variant] = name.split("-")
const folder = mkdtempSync(join(tmpdir(), "threadloom-bench-"))
const count = { calls: 0, turns: 0 }
const side = await (
  await import(pathToFileURL(sidePath))
).open(join(folder, "db"), () => count.calls++, variant === "flushed")

const times = (n, make) => Array.from({ length: n }, (_, index) => make(index))
const median = (list) => list.toSorted((a, b) => a - b)[list.length >> 1]
/** Without Threadloom's reserve for a full disk, which stops growing at 16 MB. */
const diskBytes = () =>
  readdirSync(folder).reduce(
    (sum, file) => sum + (file.endsWith("-reserve") ? 0 : statSync(join(folder, file)).size),
    0,
  )

/** The time of each turn. */
async function converse(thread, turns) {
  const ms = []
  for (let n = 0; n < turns; n++) {
    const start = performance.now()
    assert.equal(await side.turn(thread, `question ${n}`), ANSWER)
    ms.push(performance.now() - start)
    count.turns++
  }
  return ms
}

/** `rounds` times, that many new threads take their turns at once. */
async function turnsASecond(rounds, threads, turns) {
  let ms = 0
  for (let round = 0; round < rounds; round++) {
    const started = await Promise.all(times(threads, side.start))
    const start = performance.now()
    await Promise.all(started.map((thread) => converse(thread, turns)))
    ms += performance.now() - start
  }
  return (rounds * threads * turns * 1000) / ms
}

function heapBytes() {
  globalThis.gc()
  globalThis.gc()
  return process.memoryUsage().heapUsed
}

const workloads = {
  one: async () => ({ "turns a second, 1 thread": await turnsASecond(20, 1, 20) }),
  hundred: async () => ({ "turns a second, 100 threads": await turnsASecond(2, 100, 10) }),
  async long() {
    const thread = await side.start()
    const ms = await converse(thread, 1010)
    const around = (turn) => median(ms.slice(turn - 10, turn + 10))
    return {
      "turn 10, ms": around(10),
      "turn 1,000, ms": around(1000),
      "turn 1,000 over turn 10": around(1000) / around(10),
    }
  },
  /** The figure is taken once the store is closed, and its write-ahead log is gone. */
  async disk() {
    await converse(await side.start(), 500)
  },
  async idle() {
    const before = heapBytes()
    const threads = []
    for (let batch = 0; batch < 10; batch++) threads.push(...(await Promise.all(times(100, side.start))))
    await Promise.all(threads.map((thread) => converse(thread, 1)))
    return { "heap per idle thread after one turn, KB": (heapBytes() - before) / threads.length / 1024 }
  },
}

if (workload !== "disk") await turnsASecond(1, 30, 10) // So that the code is compiled.
const measured = await workloads[workload]()
assert.equal(count.calls, count.turns)
await side.close()
const figures = Object.entries(measured ?? { "disk a turn, KB": diskBytes() / count.turns / 1000 })
rmSync(folder, { recursive: true })
console.log(
  JSON.stringify(
    Object.fromEntries(figures.map(([figure, value]) => [variant ? `${figure}, ${variant}` : figure, value])),
  ),
)
