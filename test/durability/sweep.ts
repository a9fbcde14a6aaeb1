// Fails the Nth store operation of a scenario.
import { expect, it } from "vitest"
import { openRuntime, StoreFailed, type HistoryMode, type Store } from "../../src/index.ts"
import { faultyStore, WRITES, type Operation } from "../../src/testing/faulty-store.ts"
import { folder, gate } from "../support/runtime.ts"
import { checkReading, checkStore, settle } from "./invariants.ts"
import { booksIn, optionsFor, play } from "./scenario.ts"

/** The poller's looks come by the clock, so counting them would only move the others about. */
const counts = ({ name }: Operation) => !["revision", "due", "waiters"].includes(name)

export const FAULTS = ["fails once", "lands, then reports failure", "is the last before a crash"] as const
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

/** `SWEEP_STRIDE=1` tries every N. */
export function sweep(name: string, store: () => Store, faults: readonly Fault[], defaultStride: number) {
  const stride = Number(process.env.SWEEP_STRIDE ?? defaultStride)
  it.each(faults)(
    `in the ${name} store every invariant holds when the Nth operation %s`,
    async (fault) => {
      let nth = 1 + ((name.length + fault.length) % stride)
      const attempt = () =>
        sweepOnce(store(), fault, nth).catch((cause) => Promise.reject(new Error(`at N = ${nth}`, { cause })))
      while (await attempt()) nth += stride
      expect(nth).toBeGreaterThan(30)
      if (stride === 1) console.log(`${name}, ${fault}: ${nth - 1} operations`)
    },
    30_000 + 600_000 / stride,
  )
}
