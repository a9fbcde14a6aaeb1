// What must be true of a store, whatever happened to the runtimes that wrote it.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { expect } from "vitest"
import { replay } from "../support/replay.ts"
import { openRuntime, type Runtime, type Store, type ThreadId } from "../../src/index.ts"
import type { DurableEvent } from "../../src/protocol/thread-event.ts"
import { faultyStore, WRITES } from "../../src/testing/faulty-store.ts"
import { sequenceOf } from "../../src/protocol/cursor.ts"
import { lines } from "../support/runtime.ts"
import type { Books, Receipt } from "./scenario.ts"

async function allThreads(runtime: Runtime) {
  const threads = []
  for (let cursor: string | null | undefined; cursor !== null;) {
    const page = await runtime.list({ cursor, limit: 100 })
    threads.push(...page.data)
    cursor = page.nextCursor
  }
  return threads
}

/** Right after a crash: reading changes nothing, and a turn is in progress only where its thread is active. */
export async function checkReading(store: Store) {
  const faults = faultyStore(store)
  await using runtime = await openRuntime({ store: faults.store })
  for (const { id } of await allThreads(runtime)) {
    const { status, turns } = await runtime.read(id, { includeTurns: true })
    const open = turns.filter((turn) => turn.status === "inProgress")
    expect(open.map((turn) => turn.id)).toEqual(status.type === "active" ? [turns.at(-1)!.id] : [])
  }
  expect([await runtime.loaded(), faults.log.filter(({ name }) => WRITES.includes(name))]).toEqual([[], []])
}

/** Once the faults have stopped, every turn reaches an end. */
export async function settle(runtime: Runtime) {
  for (let known = -1; ;) {
    const threads = await allThreads(runtime)
    if (threads.length === known) return
    known = threads.length
    for (const { id } of threads) {
      await runtime.resume(id)
      const [last] = (await runtime.turns(id, { limit: 1 })).data
      if (last) await runtime.turn(id, last.id).result()
    }
  }
}

function checkEvents(threadId: string, events: DurableEvent[]) {
  expect(events.map(({ cursor }) => sequenceOf(threadId, cursor))).toEqual(events.map((_, n) => n + 1))
  const edges = events.filter(({ type }) => type.startsWith("turn."))
  const started = edges.filter(({ type }) => type === "turn.started").map(({ turnId }) => turnId)
  expect(new Set(started).size).toBe(started.length)
  expect(edges.map(({ type, turnId }) => [type, turnId])).toEqual(
    started.flatMap((id) => [
      ["turn.started", id],
      ["turn.completed", id],
    ]),
  )

  const waiters = (type: string) =>
    events.flatMap((event) => (event.type === type && "waiter" in event ? [event.waiter.id] : [])).sort()
  expect(waiters("waiter.resolved")).toEqual(waiters("waiter.opened"))
  const calls = (type: string) =>
    events
      .flatMap((event) => (event.type === type && "item" in event && "status" in event.item ? [event.item.id] : []))
      .sort()
  expect(calls("item.completed")).toEqual(calls("item.started"))
}

/** When all is settled and closed. */
export async function checkStore(store: Store, books: Books) {
  const receipts = books.receipts.lines().map((line) => JSON.parse(line) as Receipt)
  const effects = books.effects.lines()
  expect(books.complaints.lines()).toEqual([])
  expect(effects, "a tool started twice").toEqual([...new Set(effects)])
  expect(new Set(receipts.map((receipt) => JSON.stringify(receipt))).size, "a key gave two results").toBe(
    new Set(receipts.map(({ key }) => key)).size,
  )
  const answers = receipts.filter(({ type }) => type === "answer").map(({ key }) => key)
  expect(answers, "an answer was applied twice").toEqual([...new Set(answers)])

  await using runtime = await openRuntime({ store })
  const threads = await allThreads(runtime)
  // The sub-agent of a workflow in the background has no message. A second one would start its steps again.
  const agents = threads
    .filter(({ parentThreadId, preview }) => parentThreadId && preview)
    .map(({ preview }) => preview)
  expect(agents, "an agent was spawned twice").toEqual([...new Set(agents)])

  for (const { id } of threads) {
    const { records, events, journal } = await contentsOf(store, id)
    const { turns } = await runtime.read(id, { includeTurns: true })
    checkEvents(id, events)
    expect(turns).toEqual(replay(records).turns)
    expect([journal.waiters, Object.keys(journal.entries).filter((name) => /^(turn|queued)\//.test(name))]).toEqual([
      [],
      [],
    ])

    const own = receipts.filter((receipt) => "threadId" in receipt && receipt.threadId === id)
    for (const receipt of own) {
      const turn = "turnId" in receipt ? turns.find((candidate) => candidate.id === receipt.turnId) : undefined
      if (receipt.type === "rewound") expect(turn).toBeUndefined()
      else if (receipt.type === "task") expect(turn).toBeDefined()
      else if (receipt.type === "report") {
        const reports = turns.flatMap(({ items }) => items).filter((item) => JSON.stringify(item).includes(receipt.key))
        expect(reports, "the result of a workflow in the background came once").toHaveLength(1)
      } else if (receipt.type === "answer") {
        expect(events).toContainEqual(
          expect.objectContaining({
            waiter: expect.objectContaining({ id: receipt.key }),
            resolution: expect.objectContaining({ status: "answered" }),
          }),
        )
      } else if (receipt.type === "message" && !receipt.key.startsWith("drop")) {
        const sent = `user: ${receipt.key}`
        expect(lines(turn?.items ?? []).filter((line) => line === sent)).toEqual([sent])
      }
    }
  }
  const listed = new Set<string>(threads.map(({ id }) => id))
  expect(receipts.filter((receipt) => "threadId" in receipt && !listed.has(receipt.threadId))).toEqual([])
}

const contentsOf = (store: Store, id: ThreadId) =>
  Effect.gen(function* () {
    const opened = yield* store.open
    return {
      records: yield* Stream.runCollect(opened.records(id, "asc")),
      events: yield* opened.events(id, { after: 0, limit: 100_000 }),
      journal: yield* opened.journal(id),
    }
  }).pipe(Effect.scoped, Effect.runPromise)
