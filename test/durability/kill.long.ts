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

const KILLS = Number(process.env.KILLS ?? 26)
const SEED = Number(process.env.SEED ?? randomInt(2 ** 31))
const KILLS_PER_STORE = Math.min(13, KILLS / 2)
const LANES = 4

console.log(`kill test: SEED=${SEED} KILLS=${KILLS}`)

const Kill = fc.record({
  afterEvents: fc.integer({ min: 1, max: 120 }),
  recovery: fc.constantFrom("continue", "interrupt"),
})
const kills = fc.sample(Kill, { seed: SEED, numRuns: KILLS, unbiased: true })
const rounds = Array.from({ length: Math.ceil(KILLS / KILLS_PER_STORE) }, (_, round) => ({
  round,
  kind: round % 2 ? "rollout" : "sqlite",
  kills: kills.slice(round * KILLS_PER_STORE, (round + 1) * KILLS_PER_STORE),
}))

it.each(Object.keys(LOADS).flatMap((load) => rounds.map((round) => ({ ...round, load }))))(
  `kill -9 under load loses nothing and repeats nothing (seed ${SEED}, $load, round $round, $kind)`,
  async ({ kind, kills, load }) => {
    const { optionsFor, playJob } = LOADS[load as keyof typeof LOADS]
    const start = await program("busy-worker")
    const place = folder()
    const books = booksIn(place)
    const store = storeIn(place, kind)

    for (const { afterEvents, recovery } of kills) {
      const { child, exited, hear } = start({ folder: place, kind, lanes: LANES, recovery, load })
      for (let heard = 0; heard < afterEvents; heard++) await hear()
      child.kill("SIGKILL")
      expect(await exited).toEqual([null, "SIGKILL"])
      await noteCutOff(store, books)
      await checkReading(store)
    }

    const runtime = await openRuntime({ ...optionsFor(books), store, recovery: "continue" })
    await Promise.all(Array.from({ length: LANES }, (_, lane) => playJob(runtime, lane, nextJob(books, lane), books)))
    await settle(runtime)
    await runtime.close()
    await checkStore(store, books)
    checkSteps(books)
    expect(books.receipts.lines().length).toBeGreaterThan(LANES * 8)
  },
  300_000,
)
