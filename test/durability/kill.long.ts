// KILLS sets how many kills there are for each scenario, over both stores, and SEED where they fall. Each run has a new seed.
import { randomInt } from "node:crypto"
import fc from "fast-check"
import { expect, it } from "vitest"
import { openRuntime } from "../../src/index.ts"
import { folder } from "../support/runtime.ts"
import { checkReading, checkStore, settle } from "./invariants.ts"
import { LOADS } from "./loads.ts"
import { program } from "./processes.ts"
import { booksIn, nextJob, storeIn } from "./scenario.ts"
import { checkSteps, noteCutOff } from "./step-invariants.ts"

const KILLS = { turns: Number(process.env.KILLS ?? 26), workflows: Number(process.env.KILLS ?? 10) }
const SEED = Number(process.env.SEED ?? randomInt(2 ** 31))
const LANES = { turns: 4, workflows: 5 }

console.log(`kill test: SEED=${SEED}`)

const Kill = fc.record({
  afterEvents: fc.integer({ min: 1, max: 120 }),
  recovery: fc.constantFrom("continue", "interrupt"),
})

function roundsOf(load: keyof typeof LOADS) {
  const kills = fc.sample(Kill, { seed: SEED, numRuns: KILLS[load], unbiased: true })
  const perStore = Math.min(13, kills.length / 2)
  return Array.from({ length: Math.ceil(kills.length / perStore) }, (_, round) => ({
    load,
    round,
    kind: round % 2 ? "rollout" : "sqlite",
    kills: kills.slice(round * perStore, (round + 1) * perStore),
  }))
}

it.each([...roundsOf("turns"), ...roundsOf("workflows")])(
  `kill -9 under load loses nothing and repeats nothing (seed ${SEED}, $load, round $round, $kind)`,
  async ({ kind, kills, load }) => {
    const { optionsFor, playJob } = LOADS[load]
    const lanes = LANES[load]
    const start = await program("busy-worker")
    const place = folder()
    const books = booksIn(place)
    const store = storeIn(place, kind)

    for (const { afterEvents, recovery } of kills) {
      const { child, exited, hear } = start({ folder: place, kind, lanes, recovery, load })
      for (let heard = 0; heard < afterEvents; heard++) await hear()
      child.kill("SIGKILL")
      expect(await exited).toEqual([null, "SIGKILL"])
      await noteCutOff(store, books)
      await checkReading(store)
    }

    const runtime = await openRuntime({ ...optionsFor(books), store, recovery: "continue" })
    await Promise.all(Array.from({ length: lanes }, (_, lane) => playJob(runtime, lane, nextJob(books, lane), books)))
    await settle(runtime)
    await runtime.close()
    await checkStore(store, books)
    checkSteps(books)
    expect(books.receipts.lines().length).toBeGreaterThan(lanes * (load === "turns" ? 8 : 1))
  },
  300_000,
)
