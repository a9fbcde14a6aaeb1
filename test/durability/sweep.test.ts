// Fails the Nth store operation of a scenario. `npm run test:durability` tries every N; `npm test` a few.
import { describe, expect, it } from "vitest"
import { openRuntime, StoreFailed, type HistoryMode, type Store } from "../../src/index.ts"
import { faultyStore, WRITES, type Operation } from "../../src/testing/faulty-store.ts"
import { DURABLE_STORES, folder, gate } from "../support/runtime.ts"
import { checkReading, checkStore, settle } from "./invariants.ts"
import { booksIn, optionsFor, play } from "./scenario.ts"

const STRIDE = Number(process.env.SWEEP_STRIDE ?? 41)

/** The poller's looks come by the clock, so counting them would only move the others about. */
const counts = ({ name }: Operation) => !["revision", "due", "waiters"].includes(name)

const FAULTS = ["fails once", "lands, then reports failure", "is the last before a crash"] as const
type Fault = (typeof FAULTS)[number]

/** False if the scenario has fewer operations than that. */
async function sweepOnce(store: Store, fault: Fault, nth: number) {
  const historyMode: HistoryMode = nth % 2 ? "legacy" : "paginated"
  const books = booksIn(folder())
  const options = { ...optionsFor(books), recovery: nth % 4 < 2 ? "continue" : "interrupt" } as const
  const faults = faultyStore(store)
  const death = gate()
  let seen = 0
  const isNth = (operation: Operation) => counts(operation) && ++seen === nth
  // A read whose reply is lost is a read that has failed.
  if (fault === "lands, then reports failure") faults.loseReply((each) => WRITES.includes(each.name) && isNth(each))
  else {
    faults.fail((operation) => {
      if (!isNth(operation)) return false
      if (fault === "fails once") return true
      faults.die()
      death.open()
      return true
    })
  }

  const runtime = await openRuntime({ ...options, store: faults.store })
  const playing = play(runtime, "job", historyMode, books).catch((error: unknown) => {
    if (faults.isDead) return
    expect(error).toBeInstanceOf(StoreFailed)
    return play(runtime, "job", historyMode, books)
  })
  await Promise.race([playing, death.opened])
  await runtime.close({ drainMs: 0 })
  await playing

  await checkReading(store)
  const reopened = await openRuntime({ ...options, store })
  await play(reopened, "job", historyMode, books)
  await settle(reopened)
  await reopened.close()
  await checkStore(store, books)
  if (seen < nth) expect(books.effects.lines().sort()).toEqual(["command job.1", "note job.2", "pay job.1"])
  return seen >= nth
}

describe.each(Object.entries(DURABLE_STORES))("in the %s store", (name, store) => {
  it.each(FAULTS)(
    "every invariant holds when the Nth operation %s",
    async (fault) => {
      let nth = STRIDE === 1 ? 1 : name.length + fault.length
      const attempt = () =>
        sweepOnce(store(), fault, nth).catch((cause) => Promise.reject(new Error(`at N = ${nth}`, { cause })))
      while (await attempt()) nth += STRIDE
      expect(nth).toBeGreaterThan(30)
      if (STRIDE === 1) console.log(`${name}, ${fault}: ${nth - 1} operations`)
    },
    30_000 + 600_000 / STRIDE,
  )
})
