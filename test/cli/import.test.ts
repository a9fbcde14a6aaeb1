// The import of Threadloom's own stores, whose journals come along.
import { cpSync, truncateSync } from "node:fs"
import { join } from "node:path"
import Sqlite from "better-sqlite3"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { importThreads } from "../../src/cli/commands/import.ts"
import * as runtimes from "../support/runtime.ts"
import { fill, shown } from "../store/moved.ts"
import { answeredBy, header, importOf, keyUse, listedIds, logOf, newDraft, newThread, note } from "../store/support.ts"
import { onDisk, open, opened, rolloutStore, scratch, take, turnIds, turnRecords, waiterOf } from "../store/support.ts"

const pathOf = (kind, folder) => (kind === "SQLite" ? join(folder, "threads.db") : folder)

/** Runs the command in this process, which is quicker, and gives its report. */
async function imported(path, kind, folder) {
  const write = vi
    .spyOn(process.stdout, "write")
    .mockImplementation((_text, done: unknown) => ((done as () => void)(), true))
  const on = vi.spyOn(process, "on").mockReturnValue(process)
  try {
    await importThreads([path], { [kind === "SQLite" ? "db" : "home"]: pathOf(kind, folder), json: true })
    return JSON.parse(write.mock.calls[0][0] as string)
  } finally {
    for (const spy of [write, on]) spy.mockRestore()
    process.exitCode = undefined
  }
}

async function using(store, work) {
  const session = await open(store)
  return work(session).finally(() => session.close())
}

it.each([
  ["rollout", "SQLite"],
  ["rollout", "rollout"],
  ["SQLite", "rollout"],
])("everything in a %s store arrives in a %s store, once", async (fromKind, toKind) => {
  const [from, to] = [scratch(), scratch()]
  const ids = await using(onDisk[fromKind](from), (store) => fill(store, newThread))

  expect(await imported(pathOf(fromKind, from), toKind, to)).toMatchObject({ imported: 6, failed: [] })
  expect(await imported(pathOf(fromKind, from), toKind, to)).toMatchObject({ unchanged: 6, failed: [] })
  expect(await shown(await open(onDisk[toKind](to)), ids)).toEqual(await shown(await open(onDisk[fromKind](from)), ids))
})

it("a thread that had full access in its source has the new host's default", async () => {
  const [from, to] = [scratch(), scratch()]
  const full = { sandbox: "danger-full-access" }
  const before = await runtimes.openThread(["Hello"], { store: onDisk.rollout(from) }, full)
  await (await before.thread.send("Hi")).result()
  await before.runtime.close()
  await imported(from, "SQLite", to)

  const { runtime, thread: fresh } = await runtimes.openThread([], { store: onDisk.SQLite(to) })
  const { sandbox } = (await fresh.state()).settings
  const { settings } = await (await runtime.resume(before.thread.id)).state()
  expect(settings).toMatchObject({ sandbox })
})

describe("a home", () => {
  function places() {
    const [home, folder] = [scratch(), scratch()]
    return {
      home,
      inSource: (work) => using(rolloutStore(home), work),
      inTarget: (work) => using(onDisk.SQLite(folder), work),
      move: (path = home) => imported(path, "SQLite", folder),
    }
  }

  it("gives the journal with a single file too, but nothing that its users allowed", async () => {
    const { inSource, inTarget, move } = places()
    const { id, path } = await inSource(async (store) => {
      const thread = await newThread(store, header(), ["t1"], { tenant: "acme" })
      await thread.change({ entries: { "approved/a": true, "grant/b": {}, "agent/c": { path: "/c" } } })
      return store.thread(thread.id)
    })
    await move(path)
    const { metadata, entries } = await inTarget((store) => store.journal(id))
    expect([metadata, entries]).toEqual([{ tenant: "acme" }, { access: {}, "agent/c": { path: "/c" } }])
  })

  it("refuses a thread whose queued shell command would run on this host", async () => {
    const { inSource, inTarget, move } = places()
    const op = { type: "task", name: "shell", input: "make deploy", ifBusy: "queue" }
    await inSource(async (store) => (await newThread(store)).change({ entries: { "queued/t2": { id: "t2", op } } }))
    expect((await move()).failed).toMatchObject([{ problem: expect.stringContaining("a shell command queued") }])
    expect(await inTarget((store) => listedIds(store))).toEqual([])
  })

  it("adds the journal to a thread that has come as a log alone", async () => {
    const { inSource, inTarget, move } = places()
    const { id, meta } = await inSource((store) => newThread(store, header(), ["t1"], { tenant: "acme" }))
    await inTarget((store) => store.import(importOf(logOf(meta, "t1"))))
    expect(await move()).toMatchObject({ imported: 1, records: 0 })
    expect(await inTarget((store) => listedIds(store, { metadata: { tenant: "acme" } }))).toEqual([id])
  })

  it("brings again what has gone on only there, and reports what it cannot bring", async () => {
    const { inSource, inTarget, move } = places()
    const [there, here, both, reverted] = await inSource((store) =>
      Promise.all(Array.from({ length: 4 }, () => newThread(store, header(), ["t1", "t2"]))),
    )
    const waiter = waiterOf(there.id)
    await inSource(async (store) => (await take(store, there.meta)).change({ events: [opened(waiter)] }))
    await move()
    const goOn = async (store, { meta }, turn) =>
      (await take(store, meta)).append(turnRecords(meta, turn), { events: [note(turn)] })
    await inTarget(async (store) => {
      for (const thread of [here, both]) await goOn(store, thread, "here")
      await newDraft(store, header(), { key: keyUse("ticket", "theirs") })
    })
    await inSource(async (store) => {
      await store.resolveWaiter(waiter.id, answeredBy("someone"))
      for (const thread of [there, both]) await goOn(store, thread, "there")
      const { epoch } = await store.acquire(reverted.id)
      await store.commit(reverted.id, epoch, { revertFrom: "t2", records: [], journal: { events: [note("back")] } })
      await newDraft(store, header(), { key: keyUse("ticket") })
    })

    const { failed, ...counts } = await move()
    expect([counts.imported, counts.unchanged, ...failed.map(({ problem }) => problem)]).toEqual([
      1,
      1,
      "it has gone on in this store, and differently in the source",
      expect.stringContaining("the store has this thread with another history"),
      "another thread has its key",
    ])
    await inTarget(async (store) => {
      const last = await Promise.all([there, here, both].map(async ({ id }) => (await turnIds(store, id)).at(-1)))
      expect([last, (await store.waiter(waiter.id)).resolution]).toEqual([
        ["there", "here", "here"],
        answeredBy("someone"),
      ])
    })
  })

  it("gives a commit that a crash kept from its file", async () => {
    const { home, inTarget, move } = places()
    // The flush that would empty the outbox never comes.
    vi.useFakeTimers({ toFake: ["setTimeout"] })
    onTestFinished(() => vi.useRealTimers())
    const live = scratch()
    const store = await open(rolloutStore(live))
    const { id } = await newThread(store)
    const { path } = await store.thread(id)
    cpSync(live, home, { recursive: true, filter: (file) => !file.includes(".sqlite") })
    const state = new Sqlite(join(live, "threadloom/state.sqlite"))
    state.prepare("VACUUM INTO ?").run(join(home, "threadloom/state.sqlite"))
    state.close()
    truncateSync(path.replace(live, home), 10)

    expect(await move()).toMatchObject({ imported: 1, failed: [] })
    expect(await inTarget((target) => turnIds(target, id))).toEqual(["t1"])
  })

  it("is refused while a runtime has it open", async () => {
    const { inSource, move } = places()
    await inSource(() => expect(move()).rejects.toThrow("another process has it open"))
  })
})
