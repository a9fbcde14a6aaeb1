// Fails the Nth store operation of a scenario.
import { expect, it } from "vitest"
import {
  openRuntime,
  StoreFailed,
  type HistoryMode,
  type Runtime,
  type RuntimeOptions,
  type Store,
} from "../../src/index.ts"
import { faultyStore, WRITES, type Operation } from "../../src/testing/faulty-store.ts"
import { folder, gate } from "../support/runtime.ts"
import { checkReading, checkStore, settle } from "./invariants.ts"
import { booksIn, optionsFor, play, type Books } from "./scenario.ts"
import { checkSteps, noteCutOff } from "./step-invariants.ts"
import { JOB_KINDS, playWorkflow } from "./workflow-jobs.ts"
import { workflowOptionsFor } from "./workflow-scenario.ts"

/** The poller's looks come by the clock, so counting them would only move the others about. */
const counts = ({ name }: Operation) => !["revision", "due", "admitted", "schedules", "waiters"].includes(name)

export const FAULTS = ["fails once", "lands, then reports failure", "is the last before a crash"] as const
type Fault = (typeof FAULTS)[number]

interface Scenario {
  title: string
  /** It has at least this many operations. */
  least: number
  options(books: Books, recovery: "continue" | "interrupt"): Omit<RuntimeOptions, "store">
  play(runtime: Runtime, historyMode: HistoryMode, books: Books): Promise<void>
  /** Those of a play without a fault. */
  effects: string[]
}

export const TURNS: Scenario = {
  title: "every invariant holds",
  least: 30,
  options: (books, recovery) => ({ ...optionsFor(books), recovery }),
  play: (runtime, historyMode, books) => play(runtime, "job", historyMode, books),
  effects: ["command job.1", "note job.2", "pay job.1"],
}

export const WORKFLOWS = JOB_KINDS.map((kind): Scenario => ({
  title: `the result of ${kind} is the same`,
  least: 7,
  options: (books, recovery) => ({ ...workflowOptionsFor(books), recovery }),
  play: (runtime, historyMode, books) => playWorkflow(runtime, kind, "job", historyMode, books),
  effects: [],
}))

/** False if the scenario has fewer operations than that. */
async function sweepOnce(scenario: Scenario, store: Store, fault: Fault, nth: number) {
  const historyMode: HistoryMode = nth % 2 ? "legacy" : "paginated"
  const books = booksIn(folder())
  const options = scenario.options(books, nth % 4 < 2 ? "continue" : "interrupt")
  const faults = faultyStore(store)
  const death = gate()
  let seen = 0
  const isNth = (operation: Operation) => counts(operation) && ++seen === nth
  // A read whose reply is lost is a read that has failed.
  if (fault === "lands, then reports failure") faults.loseReply((each) => WRITES.includes(each.name) && isNth(each))
  else if (fault === "fails once") {
    faults.fail(isNth)
    // A refusal cuts steps off by unloading their thread.
    faults.onRequest.add(({ name }) => (name === "acquire" && seen >= nth ? noteCutOff(store, books) : undefined))
  } else {
    faults.fail((operation) => {
      if (!isNth(operation)) return false
      faults.die()
      death.open()
      return true
    })
  }

  const runtime = await openRuntime({ ...options, store: faults.store })
  const playing = scenario.play(runtime, historyMode, books).catch((error: unknown) => {
    if (faults.isDead) return
    if (!(error instanceof StoreFailed)) throw error
    return scenario.play(runtime, historyMode, books)
  })
  await Promise.race([playing, death.opened]).finally(() => runtime.close({ drainMs: 0 }))
  await playing
  if (faults.isDead) await noteCutOff(store, books)

  await checkReading(store)
  const reopened = await openRuntime({ ...options, store })
  await scenario.play(reopened, historyMode, books)
  await settle(reopened)
  await reopened.close()
  await checkStore(store, books)
  checkSteps(books)
  const mayEndTurn = fault === "fails once" || (faults.isDead && options.recovery === "interrupt")
  expect(new Set(books.failures.lines()).size, "turns that a fault ended").toBeLessThanOrEqual(mayEndTurn ? 1 : 0)
  if (seen < nth) expect(books.effects.lines().sort()).toEqual(scenario.effects)
  return seen >= nth
}

/** `SWEEP_STRIDE=1` tries every N. */
export function sweep(
  scenario: Scenario,
  name: string,
  store: () => Store,
  faults: readonly Fault[],
  defaultStride: number,
) {
  const stride = Number(process.env.SWEEP_STRIDE ?? defaultStride)
  it.each(faults)(
    `in the ${name} store ${scenario.title} when the Nth operation %s`,
    async (fault) => {
      let nth = 1 + ((name.length + fault.length) % Math.min(stride, scenario.least))
      const attempt = () =>
        orStuck(sweepOnce(scenario, store(), fault, nth)).catch((cause) =>
          Promise.reject(new Error(`at N = ${nth}`, { cause })),
        )
      while (await attempt()) nth += stride
      expect(nth).toBeGreaterThan(scenario.least)
      if (stride === 1) console.log(`${name}, ${scenario.title}, ${fault}: ${nth - 1} operations`)
    },
    30_000 + 600_000 / stride,
  )
}

/** A run that has lost its signal waits for ever. This names the N at which it did. */
function orStuck<Result>(work: Promise<Result>) {
  return new Promise<Result>((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error("the scenario is stuck")), 10_000)
    void work.then(resolve, reject).finally(() => clearTimeout(timer))
  })
}
