import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import Sqlite from "better-sqlite3"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { storeOf } from "../../src/store/rules/backend.ts"
import { sqliteBackend, STORE_SCHEMA } from "../../src/store/sqlite/backend.ts"
import { openFile } from "../../src/store/sqlite/connection.ts"
import { fromStored } from "../../src/store/sqlite/pack.ts"
import {
  asStored,
  everything,
  foundIds,
  logOf,
  newThread,
  note,
  onDisk,
  open,
  rolloutStore,
  scratch,
} from "./support.ts"
import { answeredBy, newFork, opened, sqliteStore, turnIds, turnRecords, waiterOf } from "./support.ts"

/** A SQLite store whose connection the test can reach. */
async function exposed(file = join(scratch(), "threads.db")) {
  const connection = await openFile(file, STORE_SCHEMA, "full")
  const backend = sqliteBackend(connection, 3_600_000, () => connection.handle.close())
  return { connection, store: await open(storeOf({ location: file, open: async () => backend })) }
}

const execute = (file, sql) => new Sqlite(file).exec(sql).close()

it("commits that are started together share one transaction, written ahead and flushed", async () => {
  const { connection, store } = await exposed()
  const threads = await Promise.all(Array.from({ length: 30 }, () => newThread(store)))
  // With the clock stopped, no group is cut short.
  vi.useFakeTimers({ toFake: ["performance"] })
  onTestFinished(() => vi.useRealTimers())
  const before = connection.commits
  await Promise.all(threads.map((thread) => thread.append(turnRecords(thread.meta, "t2"))))
  expect(connection.commits - before).toBe(1)
  const settings = ["journal_mode", "synchronous"].map((name) => connection.handle.pragma(name, { simple: true }))
  expect(settings).toEqual(["wal", 2])
})

it("a full disk fails the commit that does not fit, and leaves the rest intact", async () => {
  const file = join(scratch(), "threads.db")
  const { connection, store } = await exposed(file)
  const [first, large, last] = [await newThread(store), await newThread(store), await newThread(store)]
  connection.handle.pragma(`max_page_count = ${connection.handle.pragma("page_count", { simple: true }) + 20}`)
  const tooMuch = turnRecords(large.meta, "lost", { answer: "x".repeat(1_000_000) })
  const outcomes = await Promise.allSettled([
    first.append(turnRecords(first.meta, "t2")),
    large.append(tooMuch, { events: [note("lost")] }),
    last.append(turnRecords(last.meta, "t2")),
  ])
  expect(outcomes.map(({ reason }) => reason?.message)).toEqual([
    undefined,
    expect.stringMatching(/disk is full/),
    undefined,
  ])
  await large.append(turnRecords(large.meta, "t2"))
  await store.close()

  const again = await open(sqliteStore(file))
  for (const { id, meta } of [first, large, last]) {
    expect(await again.records(id)).toEqual(asStored(meta, logOf(meta, "t1", "t2")))
    expect([await turnIds(again, id), (await again.activity(id)).lastSequence]).toEqual([["t1", "t2"], 0])
  }
})

it("a projection of another version is built again from the log", async () => {
  const { connection, store } = await exposed()
  const { id } = await newThread(store, undefined, ["t1", "t2"])
  const before = await everything(store, id)
  const outdate = () => connection.handle.exec("UPDATE projections SET version = 0; DELETE FROM items")
  outdate()
  expect(await everything(store, id)).toEqual(before)
  outdate()
  expect(await foundIds(store, "answer t2")).toEqual([id])
})

it("records that no thread reaches any more are removed", async () => {
  const { connection, store } = await exposed()
  const count = () =>
    connection.handle
      .prepare("SELECT body FROM records")
      .pluck()
      .all()
      .flatMap((body) => fromStored(body).records).length
  const source = await newThread(store, undefined, ["t1", "t2"])
  const fork = await newFork(store, source, "t1")
  expect(count()).toBe(14)
  await store.delete(source.id)
  expect(count()).toBe(8)
  await store.delete(fork.id)
  expect(count()).toBe(0)
})

it.each([
  ["deleted", (store, id) => store.delete(id)],
  ["pruned", (store) => store.prune({ untilMs: Number.MAX_SAFE_INTEGER, dryRun: false, metadata: { is: "old" } })],
])("the text of a thread that was %s leaves the files, also while others have them open", async (_, remove) => {
  const folder = scratch()
  const [store, other] = [await open(onDisk.SQLite(folder)), await open(onDisk.SQLite(folder))]
  const holds = (text) => readdirSync(folder).some((name) => readFileSync(join(folder, name)).includes(text))
  const [kept, gone] = [await newThread(store), await newThread(store, undefined, ["t1"], { is: "old" })]
  await gone.append(turnRecords(gone.meta, "t2", { question: "密码是", answer: "a secret ".repeat(2000) }))
  expect([await foundIds(store, "密码是"), holds("a secret")]).toEqual([[gone.id], true])

  await remove(store, gone.id)
  expect(holds("a secret")).toBe(false)
  await store.close()
  expect([holds("密码是"), await foundIds(other, "answer t1")]).toEqual([false, [kept.id]])
})

describe("migrations", () => {
  const schema = (...migrations) => ({ applicationId: 7, migrations })
  const [first, second] = ["CREATE TABLE a (x); INSERT INTO a VALUES (1)", "UPDATE a SET x = x + 1"]
  async function stateAfter(file, ...migrations) {
    const { handle } = await openFile(file, schema(...migrations), "full")
    const state = [handle.pragma("user_version", { simple: true }), handle.prepare("SELECT x FROM a").pluck().get()]
    handle.close()
    return state
  }

  it("run once each, and all or none", async () => {
    const file = join(scratch(), "a.db")
    expect(await stateAfter(file, first)).toEqual([1, 1])
    await expect(stateAfter(file, first, second, "nonsense")).rejects.toThrow(/syntax error/)
    expect(await stateAfter(file, first)).toEqual([1, 1])
    expect(await Promise.all([stateAfter(file, first, second), stateAfter(file, first, second)])).toEqual([
      [2, 2],
      [2, 2],
    ])
  })
})

describe.each([
  ["SQLite", "threads.db"],
  ["rollout", "threadloom/state.sqlite"],
])("the %s store refuses, and does not change,", (kind, name) => {
  async function newer(file, folder) {
    await (await open(onDisk[kind](folder))).close()
    execute(file, "PRAGMA user_version = 99")
  }
  it.each([
    ["a newer schema", newer, /a newer Threadloom wrote it \(schema version 99/],
    ["another program's database", (file) => execute(file, "CREATE TABLE theirs (x)"), /of another kind/],
    ["a file that is no database", (file) => writeFileSync(file, "some notes\n".repeat(99)), /not a database/],
  ])("%s", async (_, prepare, cause) => {
    const folder = scratch()
    const file = join(folder, name)
    mkdirSync(dirname(file), { recursive: true })
    await prepare(file, folder)
    const before = readFileSync(file, "latin1")
    for (const readOnly of [false, true]) {
      const refusal = { _tag: "StoreFailed", message: expect.stringMatching(cause) }
      await expect(open(onDisk[kind](folder, { readOnly }))).rejects.toMatchObject(refusal)
    }
    expect(readFileSync(file, "latin1")).toBe(before)
  })
})

describe.each([
  ["SQLite", "threads.db"],
  ["rollout", "threadloom/state.sqlite"],
])("the %s store", (kind, name) => {
  const modesOf = (file) => ["", "-wal", "-shm"].map((suffix) => statSync(file + suffix).mode & 0o777)

  it("makes files and folders that only their owner may use", async () => {
    const umask = process.umask(0)
    onTestFinished(() => void process.umask(umask))
    const outer = scratch()
    const store = await open(onDisk[kind](join(outer, "new")))
    await newThread(store)
    await foundIds(store, "answer")
    const names = readdirSync(outer, { recursive: true, encoding: "utf8" })
    expect(names).toContain(`new/${name}-shm`)
    expect(names.filter((each) => statSync(join(outer, each)).mode & 0o077)).toEqual([])
  })

  it.each([
    ["closes files that everyone may read", 0o644, 0o600],
    ["leaves files that are shared with a group", 0o660, 0o660],
  ])("%s", async (_, before, after) => {
    const folder = scratch()
    await newThread(await open(onDisk[kind](folder)))
    for (const suffix of ["", "-wal", "-shm"]) chmodSync(join(folder, name) + suffix, before)
    await open(onDisk[kind](folder))
    expect(modesOf(join(folder, name))).toEqual([after, after, after])
  })

  it("stores no commit, answer, heartbeat or farewell once a newer release has migrated it", async () => {
    vi.useFakeTimers({ toFake: ["setInterval", "Date"] })
    onTestFinished(() => vi.useRealTimers())
    const folder = scratch()
    const store = await open(onDisk[kind](folder))
    const thread = await newThread(store)
    const waiter = waiterOf(thread.id)
    await thread.change({ events: [opened(waiter)] })
    const newer = new Sqlite(join(folder, name)).exec("PRAGMA user_version = 99")
    onTestFinished(() => void newer.close())
    const before = newer.pragma("data_version")

    vi.advanceTimersByTime(10_000)
    const refusal = { _tag: "StoreFailed", message: expect.stringContaining("a newer Threadloom wrote it") }
    await expect(thread.append(turnRecords(thread.meta, "t2"))).rejects.toMatchObject(refusal)
    await expect(store.resolveWaiter(waiter.id, answeredBy("someone"))).rejects.toMatchObject(refusal)
    await expect(store.delete(thread.id)).rejects.toMatchObject(refusal)
    await store.close()
    expect(newer.pragma("data_version")).toEqual(before)
  })
})

it.each([
  ["file", () => sqliteStore("")],
  ["file", () => sqliteStore(":memory:")],
  ["synchronous", () => sqliteStore("a.db", { synchronous: "off" })],
  ["home", () => rolloutStore(undefined)],
  ["leaseMs", () => rolloutStore("home", { leaseMs: 0 })],
  ["options", () => rolloutStore("home", { readonly: true })],
  ["options", () => sqliteStore("a.db", { readonly: true })],
  ["readOnly", () => rolloutStore("home", { readOnly: "false" })],
])("a bad %s is refused at once", (field, make) => {
  expect(make).toThrow(expect.objectContaining({ _tag: "InvalidInput", field }))
})
