import { existsSync, readdirSync, statSync, utimesSync } from "node:fs"
import { join } from "node:path"
import { Effect, Stream } from "effect"
import { describe, expect, it } from "vitest"
import { memoryStore, subAgentTools } from "../../src/index.ts"
import { pruneStep } from "../../src/store/rules/prune.ts"
import { STATE_SCHEMA } from "../../src/store/rollout/state.ts"
import { openFile } from "../../src/store/sqlite/connection.ts"
import { delegate, taskOf } from "../support/agents.ts"
import { collect, failureOf, open as openRuntime, openThread, spyTool, turnsOf, until } from "../support/runtime.ts"
import { foundIds, freshStores, header, jsonl, logOf, newDraft, newFork, newThread, OPEN_TURN } from "./support.ts"
import {
  allPages,
  importOf,
  open,
  putRollout,
  rolloutStore,
  scratch,
  sqliteStore,
  take,
  turnRecords,
} from "./support.ts"

const ALL = { olderThanMs: 0 }
const isPrune = ({ name }) => name === "prune"
const pruned = (store, untilMs = Date.now()) =>
  allPages((cursor) => store.prune({ untilMs, dryRun: false, includeCodex: true, cursor }))

describe("the runtime", () => {
  it("prunes only what is old enough, unloads it, and tells those who still use it", async () => {
    const { runtime, thread } = await openThread(["Hello"], { idleMs: Infinity }, { key: "ticket" })
    const ephemeral = await runtime.start({ ephemeral: true })
    await (await thread.send("Hi")).result()
    const following = failureOf(collect(runtime.events(thread.id)))
    const unloaded = until(runtime.events(), "status.changed", ({ status }) => status.type === "notLoaded")
    expect(await runtime.prune({ olderThanMs: 60_000 })).toEqual({ threadIds: [] })
    expect(await runtime.prune(ALL)).toEqual({ threadIds: [thread.id] })
    await unloaded
    expect(await runtime.loaded()).toEqual([ephemeral.id])
    const failures = [await following, await failureOf(thread.send("Hi")), await failureOf(runtime.read(thread.id))]
    expect(failures.map(({ _tag }) => _tag)).toEqual(Array(3).fill("ThreadNotFound"))
    expect((await runtime.start({ key: "ticket" })).id).not.toBe(thread.id)
  })

  it("keeps a thread whose message comes first, and refuses a message that comes second", async () => {
    const { runtime, faults, thread } = await openThread(() => "Hello")
    const pruning = faults.hold(isPrune)
    const nothing = runtime.prune({ olderThanMs: 0 })
    await pruning.reached
    const untilMs = Date.now()
    await expect.poll(() => Date.now(), { interval: 1 }).toBeGreaterThan(untilMs)
    await (await thread.send("First")).result()
    pruning.release()
    expect([await nothing, (await turnsOf(runtime, thread.id)).length]).toEqual([{ threadIds: [] }, 1])

    const commit = faults.hold(({ name }) => name === "commit")
    const refused = failureOf(thread.send("Second"))
    await commit.reached
    expect(await runtime.prune(ALL)).toEqual({ threadIds: [thread.id] })
    commit.release()
    expect((await refused)._tag).toBe("ThreadNotFound")
  })

  it("does not find a thread that is pruned while its log is being loaded", async () => {
    const store = memoryStore()
    const other = await open(store)
    const { id } = await newThread(
      other,
      header(),
      Array.from({ length: 100 }, (_, at) => `t${at}`),
    )
    const prunedOnRead = (opened) => ({
      ...opened,
      records: (...input) => Stream.tap(opened.records(...input), () => Effect.promise(() => pruned(other))),
    })
    const { runtime } = await openRuntime([], { store: { open: Effect.map(store.open, prunedOnRead) } })
    await expect(runtime.resume(id)).rejects.toMatchObject({ _tag: "ThreadNotFound" })
  })

  it("keeps a parent for as long as its sub-agent waits for an approval", async () => {
    const script = (request) =>
      taskOf(request) ? (request.input.length > 1 ? "Paid" : { tool: "pay" }) : delegate(request, "Pay")
    const tools = { agents: subAgentTools(), pay: spyTool({ needsApproval: true }) }
    const { runtime, thread } = await openThread(script, { tools })
    const asked = until(runtime.events(), "waiter.opened", ({ waiter }) => waiter.kind === "approval")
    await thread.send("Delegate")
    const { waiter } = await asked
    await thread.interrupt()
    expect(await runtime.prune(ALL)).toEqual({ threadIds: [] })
    await runtime.answer(waiter.id, { decision: "accept" })
    await runtime.turn(waiter.threadId, waiter.turnId!).result()
    expect(await runtime.prune(ALL)).toEqual({ threadIds: [thread.id, waiter.threadId] })
  })

  it("stops when the signal says so, but within no tree, and has told of all that it deleted", async () => {
    const { runtime, store } = await openRuntime([])
    const writer = await open(store)
    const parent = await newDraft(writer)
    const [child, other] = [await newDraft(writer, header({ parent_thread_id: parent.id })), await newDraft(writer)]
    const [stop, told] = [new AbortController(), []]
    const onDeleted = (id) => told.push(id) && stop.abort(new Error("enough"))
    await expect(runtime.prune({ ...ALL, signal: stop.signal, onDeleted })).rejects.toThrow("enough")
    expect([told, await runtime.prune(ALL)]).toEqual([[parent.id, child.id], { threadIds: [other.id] }])
  })

  it.each([
    [undefined, "options"],
    [{}, "olderThanMs"],
    [{ olderThanMs: NaN }, "olderThanMs"],
    [{ olderThanMs: -1 }, "olderThanMs"],
    [{ ...ALL, metadata: { tenant: undefined } }, "metadata.tenant"],
    [{ ...ALL, metadata: { ["__proto__"]: "a" } }, "metadata"],
    [{ ...ALL, dryrun: true }, "options"],
  ])("refuses to prune with %o", async (options, field) => {
    const { runtime } = await openRuntime([])
    await expect(runtime.prune(options)).rejects.toMatchObject({ _tag: "InvalidInput", field })
  })
})

it.each(["SQLite", "rollout"])("the %s store looks at a tree again in the write that deletes", async (kind) => {
  const store = await open(freshStores[kind]())
  const [first, root] = [await newThread(store), await newThread(store)]
  const child = await newThread(store, header({ parent_thread_id: root.id }))
  const step = { untilMs: Date.now(), dryRun: false, includeCodex: true, cursor: first.id }
  await store.prune({ ...step, dryRun: true })
  const [, { data }] = await Promise.all([child.change({ openTurn: OPEN_TURN }), store.prune(step)])
  expect(data).toEqual([])
})

it("a step that fails has told of what it deleted before", async () => {
  const told = []
  const threads = {
    after: () => ["a", "b"].map((id) => ({ id, isDormantRoot: true, archived: false, metadata: {} })),
    dormantTree: (id) => [id],
    remove: async (id) => id === "a" || Promise.reject(new Error("the disk is gone")),
  }
  const step = pruneStep(threads, { untilMs: 0, dryRun: false, onDeleted: (id) => told.push(id) })
  await expect(step).rejects.toThrow("the disk is gone")
  expect(told).toEqual(["a"])
})

it("a SQLite store fills the space of pruned threads before it grows", async () => {
  const file = join(scratch(), "threads.db")
  async function sizeAfterRound() {
    const store = await open(sqliteStore(file, { synchronous: "normal" }))
    await pruned(store)
    for (let count = 0; count < 20; count++) {
      const thread = await newThread(store)
      await thread.append(turnRecords(thread.meta, "t2", { answer: "word ".repeat(2000) }))
    }
    await foundIds(store, "word")
    await store.close()
    return statSync(file).size
  }
  const [first, , third] = [await sizeAfterRound(), await sizeAfterRound(), await sizeAfterRound()]
  expect(third).toBeLessThan(first * 1.2)
})

describe("a home", () => {
  const LONG_AGO = new Date(1_000_000)
  function putOld(home, meta, id = meta.id) {
    const path = putRollout(home, id, jsonl(logOf(meta, "t1")))
    utimesSync(path, LONG_AGO, LONG_AGO)
    return path
  }

  it("keeps no file of a pruned thread once its last fork has gone too", async () => {
    const home = scratch()
    const store = await open(rolloutStore(home))
    await newFork(store, await newThread(store))
    expect(await pruned(store)).toHaveLength(2)
    expect(readdirSync(home, { recursive: true }).filter((name) => name.includes("rollout-"))).toEqual([])
  })

  it("spares what only Codex has written, even if it was configured, named, archived or imported here", async () => {
    const home = scratch()
    const [untouched, opened, named, archived, continued, imported] = Array.from({ length: 6 }, () => header())
    for (const meta of [untouched, opened, named, archived, continued]) putOld(home, meta)
    const headless = header().id
    putRollout(home, headless, "not a rollout\n")
    const { runtime } = await openRuntime(() => "Hello", { store: rolloutStore(home) })
    await (await open(rolloutStore(home))).import(importOf(logOf(imported, "t1")))
    await (await runtime.resume(opened.id)).configure({ instructions: "Be brief" })
    await runtime.rename(named.id, "Mine")
    await runtime.archive(archived.id)
    await (await (await runtime.resume(continued.id)).send("Hi")).result()
    const draft = await runtime.start()

    const ours = { threadIds: [continued.id, draft.id] }
    expect([await runtime.prune({ ...ALL, dryRun: true }), await runtime.prune(ALL)]).toEqual([ours, ours])
    expect(await runtime.prune({ ...ALL, includeCodex: true })).toEqual({
      threadIds: [untouched.id, opened.id, named.id, archived.id, imported.id, headless],
    })
  })

  it("goes by the time of Codex's files and by their parents, and counts what is done to them here", async () => {
    const home = scratch()
    const [old, named, archived, parent] = [header(), header(), header(), header()]
    for (const meta of [old, named, archived, parent]) putOld(home, meta)
    const child = header({ source: { subagent: { thread_spawn: { parent_thread_id: parent.id, depth: 1 } } } })
    putRollout(home, child.id, jsonl(logOf(child, "t1")))
    const store = await open(rolloutStore(home))
    await store.rename(named.id, "Kept")
    await store.archive(archived.id)
    expect(await pruned(store, LONG_AGO.getTime())).toEqual([old.id])
  })

  it("keeps what a fork of Codex's continues, since Codex would not find it among the retained files", async () => {
    const [home, source] = [scratch(), header({ history_mode: "paginated" })]
    const path = putOld(home, source)
    const end = { end_ordinal_exclusive: logOf(source, "t1").length, end_byte_offset: statSync(path).size }
    const history_base = { thread_id: source.id, ...end }
    const fork = header({ originator: "codex_cli_rs", history_mode: "paginated", history_base })
    putRollout(home, fork.id, jsonl(logOf(fork)))
    const store = await open(rolloutStore(home))
    expect([await pruned(store, LONG_AGO.getTime()), existsSync(path)]).toEqual([[], true])
    expect([await pruned(store), await pruned(store)]).toEqual([[fork.id], [source.id]])
  })

  it("does not take the fork of one of Codex's older sub-agents for a sub-agent", async () => {
    const [home, parent] = [scratch(), header()]
    const child = header({ source: { subagent: { thread_spawn: { parent_thread_id: parent.id, depth: 1 } } } })
    for (const meta of [parent, child]) putOld(home, meta)
    const { runtime } = await openRuntime([], { store: rolloutStore(home) })
    await runtime.fork(child.id)
    await runtime.archive(parent.id)
    expect(await runtime.prune({ ...ALL, archived: true, includeCodex: true })).toEqual({
      threadIds: [parent.id, child.id],
    })
  })

  it("keeps a file that is named for another thread than its header, which may have a turn open", async () => {
    const [home, meta] = [scratch(), header()]
    const path = putOld(home, meta, header().id)
    const store = await open(rolloutStore(home))
    await (await take(store, meta)).change({ openTurn: OPEN_TURN })
    expect([await pruned(store), existsSync(path)]).toEqual([[], true])
  })

  it("that is read-only allows only a dry run, also with a state database of the first version", async () => {
    const [home, meta] = [scratch(), header()]
    putOld(home, meta)
    const first = { ...STATE_SCHEMA, migrations: STATE_SCHEMA.migrations.slice(0, 1) }
    ;(await openFile(join(home, "threadloom", "state.sqlite"), first, "normal")).handle.close()
    const { runtime } = await openRuntime([], { store: rolloutStore(home, { readOnly: true }) })
    expect(await runtime.prune({ ...ALL, dryRun: true, includeCodex: true })).toEqual({ threadIds: [meta.id] })
    await expect(runtime.prune(ALL)).rejects.toMatchObject({ _tag: "StoreReadOnly" })
  })
})
