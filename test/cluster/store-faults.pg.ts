// Connections that break, a server that goes away, and holders that freeze or die.
import { fork } from "node:child_process"
import { once } from "node:events"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { postgresStore } from "../../src/store/postgres-store.ts"
import { allPages, answeredBy, draftOf, header, keyUse, newThread, note, open, OPEN_TURN } from "../store/support.ts"
import { opened, take, turnIds, turnRecords, waiterOf } from "../store/support.ts"
import { failureOf } from "../support/runtime.ts"
import { ANY_WRITE, startProxy } from "./store-proxy.ts"
import { usePostgres } from "./store-support.ts"

const { server, freshStore } = usePostgres()
const RACES = Number(process.env.RACES ?? 30)
const HOUR_MS = 3_600_000
/** Nothing announces that a lease has been renewed or has run out. */
const BY_THE_SERVERS_CLOCK = { timeout: 120_000 }
const EVERY_THREAD = { sortKey: "createdAt", direction: "desc", archived: false, limit: 9 }
const ALL_EVENTS = { after: 0, limit: 1_000_000 }

const notesOf = async (store, id) => (await store.events(id, ALL_EVENTS)).map(({ diff }) => diff)
const countTo = (length) => Array.from({ length }, (_, at) => `${at}`)

async function behindProxy(options = {}) {
  const [proxy, schema] = [await startProxy(server.url), server.freshSchema()]
  const direct = await open(postgresStore(server.url, { schema }))
  return {
    proxy,
    schema,
    direct,
    store: await open(postgresStore(proxy.url, { schema, leaseMs: HOUR_MS, ...options })),
  }
}

const BREAKS = {
  "before the server has it": async ({ cutOff }, _write) => cutOff(),
  "after it has landed": async ({ deliver, cutOff }, _write) => {
    await deliver()
    cutOff()
  },
  "and which reaches the server after its repeat": async ({ deliver, cutOff }, write) => {
    cutOff()
    await write
    await deliver()
  },
}

const GROUP_WRITE = "ORDER BY thread FOR UPDATE"

it("a thread that another writer has changed or taken holds up no other commit of its group", async () => {
  const { store, direct } = await behindProxy()
  const threads = await Promise.all(countTo(6).map(() => newThread(store)))
  const commitAll = (changes) =>
    Promise.all(
      threads.map((thread) =>
        thread.change(changes).then(
          () => "stored",
          ({ _tag }) => _tag,
        ),
      ),
    )
  await commitAll({ entries: { gone: 1, kept: 1 } })
  await direct.rename(threads[2].id, "Renamed")
  await direct.acquire(threads[4].id)

  expect(await commitAll({ entries: { gone: null }, events: [note("once")] })).toEqual([
    "stored",
    "stored",
    "stored",
    "stored",
    "Fenced",
    "stored",
  ])
  for (const [at, { id }] of threads.entries()) {
    const stored = [await notesOf(direct, id), (await direct.journal(id)).entries]
    expect(stored).toEqual(at === 4 ? [[], { gone: 1, kept: 1 }] : [["once"], { kept: 1 }])
  }
})

describe.each(Object.entries(BREAKS))("a write whose connection breaks %s", (_, breakIt) => {
  async function broken(proxy, write) {
    const intercepted = proxy.intercept(ANY_WRITE)
    const result = write()
    await breakIt(await intercepted, result)
    return result
  }

  it("lands once, as a commit", async () => {
    const { proxy, store } = await behindProxy()
    const thread = await newThread(store)
    const events = await broken(proxy, () => thread.append(turnRecords(thread.meta, "t2"), { events: [note("once")] }))
    await thread.append(turnRecords(thread.meta, "t3"))
    expect([await store.events(thread.id, ALL_EVENTS), events.length]).toEqual([events, 1])
    expect((await store.records(thread.id)).length).toBe(19)
  })

  it("lands once, as the commits of many threads in one statement", async () => {
    const { proxy, store } = await behindProxy()
    const threads = await Promise.all(countTo(6).map(() => newThread(store)))
    const intercepted = proxy.intercept(GROUP_WRITE)
    const written = Promise.all(threads.map((thread) => thread.change({ events: [note(thread.id)] })))
    await breakIt(await intercepted, written)
    await written
    for (const { id } of threads) expect(await notesOf(store, id)).toEqual([id])
  })

  it("gives its own result, as a creation, an answer or a deletion", async () => {
    const { proxy, store, direct } = await behindProxy()
    const meta = header()
    const created = await broken(proxy, () => store.create(draftOf(meta, { key: keyUse("ticket") })))
    expect(created).toEqual({ lease: { epoch: 1, path: null } })

    const waiter = waiterOf(meta.id)
    await (await take(direct, meta)).change({ events: [opened(waiter)] })
    const { event } = await broken(proxy, () => store.resolveWaiter(waiter.id, answeredBy("me")))
    expect(await store.events(meta.id, { after: 1, limit: 9 })).toEqual([event])

    await broken(proxy, () => store.delete(meta.id))
    expect(await store.key(null, "ticket")).toBeUndefined()
  })
})

it.each([
  ["succeeds if it had landed", true, ["mine", "theirs"]],
  ["is fenced if it had not", false, ["theirs"]],
])("a commit in doubt whose thread is meanwhile taken over %s", async (_, hasLanded, notes) => {
  const { proxy, store, direct } = await behindProxy()
  const thread = await newThread(store)
  const intercepted = proxy.intercept(ANY_WRITE)
  const outcome = thread.change({ events: [note("mine")] }).then(
    () => "landed",
    ({ _tag }) => _tag,
  )
  const { deliver, cutOff } = await intercepted
  if (hasLanded) await deliver()
  await (await take(direct, thread.meta)).change({ events: [note("theirs")] })
  cutOff()
  expect([await outcome, await notesOf(direct, thread.id)]).toEqual([hasLanded ? "landed" : "Fenced", notes])
})

it("a holder's commit is one request, and two only if it starts a turn whose id is not the greatest", async () => {
  const { proxy, store } = await behindProxy()
  const thread = await newThread(store)
  const [first, ...rest] = turnRecords(thread.meta, "t2")
  const counts = []
  for (const records of [[first], rest, turnRecords(thread.meta, "t0")]) {
    const before = proxy.requests()
    await thread.append(records, { entries: { a: 1 }, key: keyUse("k"), events: [note("news")] })
    counts.push(proxy.requests() - before)
  }
  expect(counts).toEqual([1, 1, 2])
})

it("the heartbeat goes on while every connection of the pool is taken", async () => {
  const { proxy, store, schema } = await behindProxy({ poolSize: 1, leaseMs: 300 })
  const thread = await newThread(store)
  const intercepted = proxy.intercept(ANY_WRITE)
  const commit = thread.change({ events: [note("slow")] })
  const { cutOff } = await intercepted
  const [{ now }] = await server.query("SELECT now()::text")
  const renewed = `SELECT FROM owners WHERE expires_at > '${String(now)}'::timestamptz + interval '600 ms'`
  await expect.poll(() => server.query(renewed, schema), BY_THE_SERVERS_CLOCK).toHaveLength(1)
  cutOff()
  await commit
})

it.each([
  ["of one statement", (store, id) => store.events(id, ALL_EVENTS), []],
  ["of a thread, which takes two", (store, id) => store.thread(id), { activity: { openTurn: null } }],
  ["of a listing, which takes two", (store) => store.list(EVERY_THREAD), { data: [{}] }],
])("closing lets a read %s finish", async (_, read, expected) => {
  const place = freshStore()
  const { id } = await newThread(await open(place))
  const reader = await open(place)
  const [found] = await Promise.all([read(reader, id), reader.close()])
  expect(found).toMatchObject(expected)
})

it("closing does not wait for a server that has fallen silent", async () => {
  const { proxy, store } = await behindProxy()
  const thread = await newThread(store)
  proxy.fallSilent()
  const commit = failureOf(thread.change({ events: [note("unheard")] }))
  await store.close()
  expect((await commit).message).toContain("the write may have landed")
})

describe.skipIf(process.env.THREADLOOM_TEST_POSTGRES)("when the server goes away", () => {
  it.each([false, true])("commits land once and in order (crash: %s)", async (crash) => {
    const store = await open(freshStore())
    const threads = await Promise.all(countTo(4).map(() => newThread(store)))
    const commits = threads.map((thread) => countTo(100).map((text) => thread.change({ events: [note(text)] })))
    await commits[0][10]
    let listed: Promise<string[]> | undefined
    await server.restart({ crash, whileDown: () => void (listed = turnIds(store, threads[0].id)) })
    for (const [at, { id }] of threads.entries()) {
      const told = (await Promise.all(commits[at])).flat()
      expect([await store.events(id, ALL_EVENTS), await notesOf(store, id)]).toEqual([told, countTo(100)])
    }
    expect(await listed).toEqual(["t1"])
  })

  it("operations fail once the outage has lasted 30 seconds, and work again after it", async () => {
    const store = await open(freshStore())
    const thread = await newThread(store)
    await server.restart({
      async whileDown() {
        let nowMs = performance.now()
        const clock = vi.spyOn(performance, "now").mockImplementation(() => (nowMs += 3000))
        const failures = await Promise.all(
          countTo(20).map((text) => failureOf(thread.change({ events: [note(text)] }))),
        )
        clock.mockRestore()
        expect(new Set(failures.map(({ _tag }) => _tag))).toEqual(new Set(["StoreFailed"]))
        expect(failures.at(-1).message).toContain("ECONNREFUSED")
      },
    })
    await thread.change({ events: [note("back")] })
    expect(await notesOf(store, thread.id)).toEqual(["back"])
  })

  it("a store closes, and fails the write that was waiting", async () => {
    const store = await open(freshStore())
    const thread = await newThread(store)
    await server.restart({
      async whileDown() {
        const commit = failureOf(thread.change({ events: [note("late")] }))
        await store.close()
        expect((await commit)._tag).toBe("StoreFailed")
      },
    })
  })
})

describe("a holder in another process that commits without a pause", () => {
  async function busyHolder(leaseMs) {
    const schema = server.freshSchema()
    const env = { ...process.env, STORE: JSON.stringify({ url: server.url, schema, leaseMs }) }
    const child = fork(new URL("store-holder.ts", import.meta.url), { execArgv: ["--import", "tsx"], env })
    onTestFinished(() => void child.kill("SIGKILL"))
    const [meta] = await once(child, "message")
    const store = await open(postgresStore(server.url, { schema }))
    return { child, meta, store }
  }

  it("starves no other writer, and is fenced by force with each of its commits accounted for", async () => {
    const { child, meta, store } = await busyHolder(HOUR_MS)
    for (const name of countTo(20)) await store.rename(meta.id, name)
    await expect(store.acquire(meta.id)).rejects.toMatchObject({ _tag: "ThreadLeased" })
    const [[{ _tag, commits }]] = await Promise.all([once(child, "message"), store.acquire(meta.id, true)])
    expect([_tag, await notesOf(store, meta.id)]).toEqual(["Fenced", countTo(commits)])
  })

  it("keeps its lease though the clock of another host says that it has run out", async () => {
    const { meta, store } = await busyHolder(HOUR_MS)
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 2 * HOUR_MS })
    const { holder } = await store.activity(meta.id).finally(() => vi.useRealTimers())
    expect(holder).toBe("other")
  })

  it("blocks nobody when it is frozen, loses its lease, and is fenced when it wakes", async () => {
    const { child, meta, store } = await busyHolder(1500)
    child.kill("SIGSTOP")
    await store.rename(meta.id, "While frozen")
    const due = () => store.due({ nowMs: 0, limit: 9 })
    await expect.poll(due, BY_THE_SERVERS_CLOCK).toEqual([meta.id])
    await (await take(store, meta)).change({ events: [note("taken")] })
    child.kill("SIGCONT")
    const [{ _tag, commits }] = await once(child, "message")
    expect([_tag, await notesOf(store, meta.id)]).toEqual(["Fenced", [...countTo(commits), "taken"]])
  })

  it("loses its thread at once when it is killed, however long its lease", async () => {
    const { child, meta, store } = await busyHolder(HOUR_MS)
    child.kill("SIGKILL")
    await once(child, "exit")
    expect((await store.activity(meta.id)).holder).toBe("nobody")
    await (await take(store, meta)).append(turnRecords(meta, "t2"))
    expect(await turnIds(store, meta.id)).toEqual(["t1", "t2"])
  })
})

it("a writer that stalls while others give way to it holds them up only for a moment", async () => {
  const { proxy, store, direct } = await behindProxy()
  const thread = await newThread(direct)
  const firstTry = proxy.intercept(ANY_WRITE)
  const renamed = store.rename(thread.id, "Slow")
  const { cutOff } = await firstTry
  await thread.change({ events: [note("wins the race")] })
  const underClaim = proxy.intercept("AS claimed")
  cutOff()
  const stalled = await underClaim
  await thread.change({ events: [note("goes on")] })
  stalled.cutOff()
  await renamed
  expect((await direct.thread(thread.id)).name).toBe("Slow")
})

describe("a fork whose source changes while it looks for the end of a turn", () => {
  async function forkDuring(change) {
    const { proxy, store, direct } = await behindProxy()
    const [source, meta] = [await newThread(direct, header(), ["t1", "t2", "t3"]), header()]
    const intercepted = proxy.intercept("AS batch")
    const forked = store.fork(source.id, draftOf(meta), "t2")
    const { cutOff } = await intercepted
    await change(direct, source)
    cutOff()
    return forked.then(
      () => turnIds(store, meta.id),
      ({ _tag }) => _tag,
    )
  }
  const revertFrom = (turnId) => (store, source) =>
    store.commit(source.id, source.epoch, { revertFrom: turnId, records: [], journal: {} })

  it.each([
    ["goes on if the turn stays", revertFrom("t3"), ["t1", "t2"]],
    ["misses a turn that is reverted", revertFrom("t2"), "TurnNotFound"],
    ["misses a source that is deleted", (store, { id }) => store.delete(id), "ThreadNotFound"],
  ])("%s", async (_, change, outcome) => expect(await forkDuring(change)).toEqual(outcome))
})

it("commits, answers, takeovers, forks and deletions that race give only the contract's refusals", async () => {
  const place = freshStore()
  const [holder, ...others] = await Promise.all(countTo(4).map(() => open(place)))
  for (let round = 0; round < RACES; round++) {
    const thread = await newThread(holder, header(), ["t1", "t2"])
    const waiter = waiterOf(thread.id)
    await thread.change({ events: [opened(waiter)] })
    const forks = [header(), header()]
    const attempts = [
      () => holder.commit(thread.id, thread.epoch, { revertFrom: "t2", records: [], journal: { openTurn: OPEN_TURN } }),
      () => others[0].resolveWaiter(waiter.id, answeredBy("0")),
      () => others[1].resolveWaiter(waiter.id, answeredBy("1")),
      () => others[2].acquire(thread.id, true),
      () => others[0].fork(thread.id, draftOf(forks[0])),
      () => others[1].fork(thread.id, draftOf(forks[1]), "t1"),
      () => others[2].search("answer", { limit: 9, direction: "asc", sortKey: "createdAt", archived: false }),
      () => others[round % 3].delete(thread.id),
    ]
    const outcomes = await Promise.all(attempts.map((attempt) => attempt().catch((error) => error)))
    const failures = outcomes.filter((outcome) => outcome instanceof Error)
    expect(failures.filter(({ _tag }) => !["Fenced", "ThreadNotFound", "ThreadLeased"].includes(_tag))).toEqual([])
    expect(outcomes.filter((outcome) => outcome?.event).length).toBeLessThanOrEqual(1)
    for (const { id } of forks.filter((_, at) => outcomes[4 + at].lease)) {
      const items = await allPages((cursor) => holder.items(id, { limit: 9, direction: "asc", cursor }))
      const turns = (await turnIds(holder, id)).length
      expect([(await holder.records(id)).length, items.length]).toEqual([1 + 6 * turns, 2 * turns])
    }
  }
})
