// Three processes on one store fire schedules, and are killed at random.
import { randomInt } from "node:crypto"
import { expect, onTestFinished } from "vitest"
import { openRuntime } from "../../src/index.ts"
import { program } from "./processes.ts"

/** Half of the schedules share five threads, and each of the others starts its own. Gives the number of kills. */
export async function fireEachOnce(store, place: object, count: number) {
  const runtime = await openRuntime({ store })
  onTestFinished(() => runtime.close())
  const shared = await Promise.all(Array.from({ length: 5 }, async () => (await runtime.start()).id))
  const numbers = Array.from({ length: count }, (_, n) => n)
  const fromMs = Date.now()
  for (const n of numbers) {
    const where = n % 2 === 0 ? { threadId: shared[n % 5] } : { start: {} }
    await runtime.schedule(`s${n}`, { atMs: fromMs + 10 * n, ...where, run: { task: "note", input: n } })
  }

  const start = await program("schedule-worker")
  let [isOver, kills] = [false, 0]
  const workers = []
  const lanes = [0, 1, 2].map(async (lane) => {
    while (!isOver) {
      const worker = (workers[lane] = start(place))
      for (let left = randomInt(1, Math.ceil(count / 12)); left > 0 && (await worker.hear()); left--);
      worker.child.kill("SIGKILL")
      await worker.exited
      if (!isOver) kills++
    }
  })
  async function allOf(page, cursor?) {
    const { data, nextCursor } = await page({ cursor, limit: 100 })
    return nextCursor ? [...data, ...(await allOf(page, nextCursor))] : data
  }
  const schedules = () => allOf((query) => runtime.schedules(query))
  await expect
    .poll(async () => (await schedules()).filter(({ last }) => last).length, { timeout: 170_000, interval: 500 })
    .toBe(count)
  const outputs = []
  for (const { id, last } of await schedules()) {
    expect(last.status).toBe("fired")
    outputs[Number(id.slice(1))] = (await runtime.turn(last.threadId, last.turnId).result()).output
  }
  isOver = true
  for (const { child } of workers) child.kill("SIGKILL")
  await Promise.all(lanes)

  let turns = 0
  for (const { id } of await allOf((query) => runtime.list(query)))
    turns += (await allOf((query) => runtime.turns(id, query))).length
  expect({ outputs, turns }).toEqual({ outputs: numbers, turns: count })
  return kills
}
