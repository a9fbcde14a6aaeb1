import { existsSync, mkdirSync, readdirSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { omit } from "effect/Struct"
import { describe, expect, it } from "vitest"
import { collect, open as openRuntime, spyTool, waiterOf } from "../support/runtime.ts"
import { everything, freshStores, header, linesOf, memoryStore, newFork, newThread, note, open } from "./support.ts"
import { listedIds, logOf, newDraft, rolloutStore, scratch, sqliteStore, turnIds, turnRecords } from "./support.ts"

describe.each([
  ["memory", sqliteStore],
  ["SQLite", sqliteStore],
  ["rollout", rolloutStore],
])("a backup of the %s store", (kind, storeAt) => {
  it("carries on a parked turn, with its keys and cursors, while the original is still held", async () => {
    const copy = join(scratch(), "copy")
    const [livePay, pay] = [spyTool({ needsApproval: true }), spyTool({ needsApproval: true })]
    const live = await openRuntime([{ tool: "pay" }], { store: freshStores[kind](), tools: { pay: livePay } })
    const start = { key: "ticket", metadata: { tenant: "a" } }
    const thread = await live.runtime.start(start)
    const turn = await thread.send("Pay", { key: "message" })
    const waiter = await waiterOf(turn)
    const { cursor } = await thread.state()
    await live.runtime.backup(copy)
    expect(statSync(copy).mode & 0o077).toBe(0)

    const { runtime } = await openRuntime(["Paid"], { store: storeAt(copy), tools: { pay } })
    expect((await runtime.waiters({ metadata: start.metadata })).data).toEqual([waiter])
    await runtime.answer(waiter.id, { decision: "accept" })
    const [next] = await collect(runtime.events(thread.id, { after: cursor }), () => true)
    const again = await (await runtime.start(start)).send("Pay", { key: "message" })
    expect([next?.type, again.id, (await again.result()).text]).toEqual(["waiter.resolved", turn.id, "Paid"])
    expect([pay.runs.length, livePay.runs.length, (await live.runtime.waiters()).data]).toEqual([1, 0, [waiter]])
  })

  it("ends, and is of one moment, while two writers never pause", async () => {
    const [store, copy] = [freshStores[kind](), join(scratch(), "copy")]
    const [first, second] = [await open(store), await open(store)]
    const ballast = await newThread(first)
    await ballast.append([{ timestamp: "2026-01-02T03:04:05Z", type: "ballast", payload: "x".repeat(4_000_000) }])
    const pair = [await newThread(first, header(), []), await newThread(second, header(), [])]
    let isOver = false
    async function addTurns() {
      for (let count = 1; !isOver; count++)
        for (const thread of pair) await thread.append(turnRecords(thread.meta, `t${count}`), { events: [note("")] })
    }
    const churned: string[] = []
    async function churn() {
      while (!isOver) {
        const { id } = await newThread(second)
        churned.push(id)
        await second.archive(id)
        await second.delete(id)
      }
    }
    await Promise.all([addTurns(), churn(), first.backup(copy).finally(() => (isOver = true))])

    const restored = await open(storeAt(copy, { readOnly: true }))
    const turns = await Promise.all(pair.map(async ({ id }) => (await turnIds(restored, id)).length))
    const events = await Promise.all(pair.map(async ({ id }) => (await restored.activity(id)).lastSequence))
    expect(turns).toEqual(events)
    expect([0, 1]).toContain(turns[0]! - turns[1]!)
    expect((await turnIds(first, pair[0]!.id)).length).toBeGreaterThan(turns[0]!)
    const listed = [...(await listedIds(restored)), ...(await listedIds(restored, { archived: true }))]
    for (const id of churned) {
      const isKnown = await restored.journal(id).then(
        ({ materialized }) => materialized,
        () => false,
      )
      expect(listed.includes(id)).toBe(isKnown)
    }
  })

  it("replaces nothing, not even another backup that is under way", async () => {
    const [store, folder] = [await open(freshStores[kind]()), scratch()]
    await newThread(store)
    mkdirSync(join(folder, "empty"))
    symlinkSync(join(folder, "nowhere"), join(folder, "link"))
    writeFileSync(join(folder, "crashed-wal"), "")
    const names = ["empty", "link", "crashed", "twice", "twice"]
    const outcomes = await Promise.allSettled(names.map((name) => store.backup(join(folder, name))))
    const refusals = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : []))
    expect(refusals).toMatchObject(Array(4).fill({ _tag: "InvalidInput", field: "destination" }))
    expect(readdirSync(folder).sort()).toEqual(["crashed-wal", "empty", "link", "twice"])
  })
})

describe("a backup of a home", () => {
  it("has names, the archive, and what a fork keeps of a deleted source", async () => {
    const [store, copy] = [await open(freshStores.rollout()), join(scratch(), "copy")]
    const source = await newThread(store, header(), ["t1", "t2"])
    const fork = await newFork(store, source)
    await store.rename(fork.id, "Kept")
    await store.archive(fork.id)
    await store.delete(source.id)
    await store.backup(copy)
    const expected = await everything(store, fork.id)
    const path = expect.stringContaining(join(copy, "archived_sessions"))
    expect(await everything(await open(rolloutStore(copy)), fork.id)).toEqual({
      ...expected,
      thread: { ...expected.thread, path },
    })
  })

  it("has in its files a commit that the original's file still lacks", async () => {
    const [home, copy] = [scratch(), join(scratch(), "copy")]
    const store = await open(rolloutStore(home))
    const thread = await newDraft(store)
    const { path } = await store.acquire(thread.id)
    writeFileSync(join(home, "sessions"), "in the way of the thread's folder")
    await thread.append(logOf(thread.meta, "t1"))
    rmSync(join(home, "sessions"))
    await store.backup(copy)
    expect([existsSync(path!), linesOf(path!.replace(home, copy)).length]).toEqual([false, 7])
  })

  it("that nobody has open leaves no file in it", async () => {
    const [home, copy] = [scratch(), join(scratch(), "copy")]
    const writer = await open(rolloutStore(home))
    const { id } = await newThread(writer)
    await writer.close()
    await (await open(rolloutStore(home, { readOnly: true }))).backup(copy)
    expect([home, copy].map((each) => readdirSync(join(each, "threadloom")))).toEqual([
      ["state.sqlite", "state.sqlite-reserve"],
      ["state.sqlite"],
    ])
    expect(await turnIds(await open(rolloutStore(copy)), id)).toEqual(["t1"])
  })

  it("leaves nothing behind when a file cannot be read, and is refused inside the home", async () => {
    const [home, folder] = [scratch(), scratch()]
    const store = await open(rolloutStore(home))
    await newThread(store)
    await expect(store.backup(join(home, "sessions", "copy"))).rejects.toThrow("it lies inside the home")
    symlinkSync("archived_sessions", join(home, "archived_sessions"))
    await expect(store.backup(join(folder, "copy"))).rejects.toMatchObject({ _tag: "StoreFailed" })
    expect(readdirSync(folder)).toEqual([])
  })
})

it("a store without backups still runs turns, and says what it lacks", async () => {
  const bare = { open: Effect.map(memoryStore().open, (store) => omit(store, ["backup"])) }
  const { runtime } = await openRuntime(["Hello"], { store: bare })
  expect((await (await (await runtime.start()).send("Hi")).result()).text).toBe("Hello")
  await expect(runtime.backup("copy")).rejects.toMatchObject({ _tag: "StoreUnsupported" })
})
