// Three runner processes, and what can befall them.
import { EventEmitter, on } from "node:events"
import { watch } from "node:fs"
import { afterAll, beforeAll, expect, it, onTestFailed, onTestFinished } from "vitest"
import { openCluster, postgresStore } from "../../src/cluster/index.ts"
import type { Runtime, ThreadEvent, ThreadHandle } from "../../src/index.ts"
import { checkStore, settle } from "../durability/invariants.ts"
import { booksIn, playJob } from "../durability/scenario.ts"
import { collect, folder, lines, waiterOf } from "../support/runtime.ts"
import { startPostgres, type Postgres } from "./postgres.ts"
import { runnersOf, untilBalanced } from "./runners.ts"

const LANES = 8

let postgres: Postgres
beforeAll(async () => void (postgres = await startPostgres()))
afterAll(() => postgres.stop())

async function cluster() {
  const [place, schema] = [folder(), postgres.freshSchema()]
  const input = { url: postgres.url, schema, folder: place }
  const { start, stop } = await runnersOf(`${import.meta.dirname}/working-runner.ts`, input)
  onTestFinished(stop)
  const runners = await Promise.all([start(), start(), start()])
  await untilBalanced(postgres, 3)
  const store = postgresStore(postgres.url, { schema })
  const client = await openCluster({ store, callTimeoutMs: 90_000 })
  onTestFinished(() => client.close())
  return { client, runners, start, store, place, books: booksIn(place) }
}

/** Plays jobs in several lanes, and follows every thread that they make from its start, and all threads at once. */
function underLoad(client: Runtime, books: ReturnType<typeof booksIn>) {
  const heard = new Map<string, ThreadEvent[]>()
  const news = new EventEmitter()
  const failed = (error: unknown) => news.emit("error", error)
  const heardOfAll = new Map<string, ThreadEvent[]>()
  void collect(client.events(), (event) => {
    if (event.cursor) heardOfAll.set(event.threadId, [...(heardOfAll.get(event.threadId) ?? []), event])
    return news.emit("event") && false
  }).catch(failed)
  const followed = (thread: ThreadHandle) => {
    const events: ThreadEvent[] = []
    heard.set(thread.id, events)
    void collect(client.events(thread.id), (event) => {
      if (event.cursor) events.push(event)
      return news.emit("event") && false
    }).catch(failed)
    return thread
  }
  const following: Runtime = {
    ...client,
    start: (options) => client.start(options).then(followed),
    fork: (id, options) => client.fork(id, options).then(followed),
  }

  const jobs = Array.from({ length: LANES }, () => 0)
  let isOver = false
  const lanes = jobs.map(async (_, lane) => {
    for (; !isOver; jobs[lane]!++, news.emit("job")) await playJob(following, lane, jobs[lane]!, books)
  })
  for (const lane of lanes) lane.catch(failed)

  async function until(type: string, holds: () => boolean) {
    if (!holds()) for await (const _ of on(news, type)) if (holds()) return
  }
  return {
    heard,
    heardOfAll,
    until,
    /** Every lane has finished the job that it is at. */
    progress() {
      const before = [...jobs]
      return until("job", () => jobs.every((job, lane) => job > before[lane]!))
    },
    stop: () => ((isOver = true), Promise.all(lanes)),
  }
}

it("under load, runners are killed, frozen, added and drained, and PostgreSQL restarts", async () => {
  const { client, runners, start, store, place, books } = await cluster()
  const [killed, frozen, drained] = runners
  const load = underLoad(client, books)
  async function strike(runner: typeof killed, signal: string) {
    const changes = watch(place)
    await runner.ask("signalInTool", signal)
    const hasStruck = () => books.effects.lines().includes(`${signal} ${runner.address}`)
    if (!hasStruck()) for await (const _ of on(changes, "change")) if (hasStruck()) break
    changes.close()
  }

  // A timeout does not say where the test stood.
  let lastStep = "the start"
  onTestFailed(() => console.error(`The last step was: ${lastStep}`))
  async function step<A>(name: string, act: () => A) {
    lastStep = name
    const result = await act()
    lastStep = `the jobs after ${name}`
    await load.progress()
    return result
  }

  await load.progress()
  await step("the kill", () => strike(killed, "SIGKILL"))
  await step("the freeze", () => strike(frozen, "SIGSTOP"))
  await step("the thaw", () => frozen.signal("SIGCONT"))
  const added = await step("a runner's start", start)
  await step("the new runner's first tool", () => strike(added, "SIGCONT"))
  await step("the drain", () => drained.ask("drain"))
  await step("the restart", () => postgres.restart?.())
  await step("a tool on the thawed runner", () => strike(frozen, "SIGCONT"))
  await load.stop()
  await settle(client)

  for (const [threadId, events] of load.heard) {
    const { cursor } = await (await client.resume(threadId)).state()
    await load.until("event", () => events.at(-1)?.cursor === cursor)
    const stored = await collect(client.events(threadId), (event) => event.cursor === cursor)
    expect(events).toEqual(stored.filter((event) => event.cursor))
    await expect.poll(() => load.heardOfAll.get(threadId)?.at(-1)?.cursor, { timeout: 30_000 }).toBe(cursor)
    expect(load.heardOfAll.get(threadId)).toEqual(events)
  }
  await Promise.all([frozen.ask("drain"), added.ask("drain")])
  await checkStore(store, books)

  const ends = [...load.heard.values()].flat().filter((event) => event.type === "turn.completed")
  expect(ends.length).toBeGreaterThan(LANES * 7 * 5)
  expect(ends.filter(({ turn }) => turn.status !== "completed")).toEqual([])
}, 300_000)

it("an approval that was opened on one node is answered on another, after the first has died", async () => {
  const { client, runners, books } = await cluster()
  const thread = await client.start()
  const turn = await thread.send("work approval")
  const waiter = await waiterOf(turn)
  const asked = await Promise.all(runners.map((runner) => runner.ask("wasPrompted", "work approval")))
  const [owner] = runners.splice(asked.findIndex(Boolean), 1)
  await owner!.kill()

  expect((await client.waiters()).data).toEqual([waiter])
  expect((await client.read(thread.id)).status).toEqual({ type: "active", activeFlags: ["waitingOnApproval"] })
  expect(await Promise.all([runners[0].ask("answer", waiter.id), runners[1].ask("answer", waiter.id)])).toEqual(
    expect.arrayContaining(["applied", "alreadyAnswered"]),
  )
  const { id, status, items } = await turn.result()
  expect([id, status, lines(items).at(-1)]).toEqual([turn.id, "completed", "agent: Done"])
  expect(books.effects.lines()).toEqual(["pay approval", "command approval"])
})
