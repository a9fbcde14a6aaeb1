// What must be true of the steps of `workflow-scenario.ts`, whatever happened to the runtimes that ran them.
import * as Effect from "effect/Effect"
import { expect } from "vitest"
import type { Store } from "../../src/index.ts"
import { entriesOf, operations } from "../../src/tasks/journal.ts"
import { LIST } from "../../src/testing/store-contract/samples.ts"
import type { Books, Receipt } from "./scenario.ts"

type Start = { name: string; attempt: number; idempotencyKey: string; retries: number; repeatable: boolean }

/** After a fault: notes the steps whose start is stored, and whose end is not. */
export const noteCutOff = (store: Store, { cutOff }: Books) =>
  Effect.gen(function* () {
    const opened = yield* store.open
    for (const { id } of (yield* opened.list({ ...LIST, limit: 1000 })).data) {
      for (const { name, isRunning } of operations.all(entriesOf(yield* opened.journal(id))))
        if (isRunning) cutOff.add(name as string)
    }
  }).pipe(Effect.scoped, Effect.runPromise)

/** When all is settled. */
export function checkSteps(books: Books) {
  const starts = books.starts.lines().map((line) => JSON.parse(line) as Start)
  const [cutOff, unknown] = [books.cutOff.lines(), books.unknown.lines()]
  const keys = new Map(starts.map(({ name, idempotencyKey }) => [name, idempotencyKey]))
  expect(new Set(keys.values()).size, "two steps had one idempotency key").toBe(keys.size)
  expect(
    unknown.filter((name) => !cutOff.includes(name)),
    "an outcome is unknown for no reason",
  ).toEqual([])

  for (const { name, idempotencyKey, retries, repeatable } of starts) {
    const attempts = starts.filter((start) => start.name === name).map(({ attempt }) => attempt)
    const repeats = repeatable ? cutOff.filter((each) => each === name).length : 0
    expect(attempts, `an attempt of ${name} started twice`).toEqual([...new Set(attempts)])
    expect(Math.max(...attempts), `attempts of ${name}`).toBeLessThanOrEqual(1 + retries + repeats)
    expect(idempotencyKey, `the key of ${name}`).toBe(keys.get(name))
  }

  const receipts = books.receipts.lines().map((line) => JSON.parse(line) as Receipt)
  for (const name of receipts.flatMap((receipt) => (receipt.type === "finished" && receipt.steps) || [])) {
    const last = starts.findLast((start) => start.name === name)
    if (unknown.includes(name)) expect(last?.repeatable, `${name} was not repeated`).not.toBe(true)
    else expect(last && last.attempt > last.retries, `${name} has succeeded`).toBe(true)
  }
}
