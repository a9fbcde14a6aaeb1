import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import { message } from "../../src/history/context/prompt.ts"
import { memoryStore, rolloutStore, ThreadNotFound, type Store, type ThreadId } from "../../src/index.ts"
import type { ThreadStore } from "../../src/store/contract.ts"
import { commitOf, WRITES } from "../../src/testing/faulty-store.ts"
import { failureOf, folder, forever, lines, open, openThread, pause, turnsOf } from "../support/runtime.ts"

const STRANGER = "01890000-0000-7000-8000-000000000000" as ThreadId

const altered = (store: Store, change: (inner: ThreadStore) => Partial<ThreadStore>): Store => ({
  open: Effect.map(store.open, (inner) => ({ ...inner, ...change(inner) })),
})

async function storedThread(turns: number, historyMode: "legacy" | "paginated" = "paginated") {
  const { runtime, thread, store } = await openThread(() => "Ok", {}, { historyMode })
  for (let n = 0; n < turns; n++) await (await thread.send(`m${n}`)).result()
  await runtime.close()
  return { id: thread.id, store }
}

describe("a thread that has had no turn", () => {
  it("has a summary with its path, though the file is not there yet, and no history", async () => {
    const { runtime, thread } = await openThread(["Ok"], { store: rolloutStore(folder()) })
    const read = await runtime.read(thread.id)
    expect(read).toMatchObject({
      id: thread.id,
      sessionId: thread.id,
      preview: "",
      status: { type: "idle" },
      turns: [],
    })
    expect(existsSync(read.path!)).toBe(false)
    for (const attempt of [
      runtime.read(thread.id, { includeTurns: true }),
      runtime.turns(thread.id),
      runtime.items(thread.id),
    ].map(failureOf)) {
      expect(await attempt).toMatchObject({ _tag: "ThreadNotMaterialized" })
    }
    expect((await runtime.list()).data).toEqual([])

    await (await thread.send("Hi")).result()
    expect([existsSync(read.path!), await runtime.read(thread.id)]).toMatchObject([
      true,
      { path: read.path, preview: "Hi" },
    ])
  })
})

it("an ephemeral thread runs and has a summary, but no history, and leaves nothing in the store", async () => {
  const { runtime, thread, faults, model } = await openThread(["One", "Two"], {}, { ephemeral: true })
  await (await thread.send("1")).result()

  expect(lines((await (await thread.send("2")).result()).items)).toEqual(["user: 2", "agent: Two"])
  expect(lines(model.requests[1]!.input)).toEqual(["user: 1", "assistant: One", "user: 2"])
  expect(await runtime.read(thread.id)).toMatchObject({ ephemeral: true, path: null, status: { type: "idle" } })
  expect(await failureOf(runtime.read(thread.id, { includeTurns: true }))).toMatchObject({ _tag: "ThreadEphemeral" })
  await thread.close()
  expect(await failureOf(runtime.read(thread.id))).toMatchObject({ _tag: "ThreadNotFound" })
  expect(faults.log.filter(({ name }) => WRITES.includes(name))).toEqual([])
})

describe.each(["legacy", "paginated"] as const)("a stored %s thread", (historyMode) => {
  it("reads without a path, without being loaded and without a write", async () => {
    const { id, store } = await storedThread(2, historyMode)
    const { runtime, faults } = await open([], { store })

    expect((await runtime.read(id)).turns).toEqual([])
    const read = await runtime.read(id, { includeTurns: true })
    expect(read).toMatchObject({
      path: null,
      historyMode,
      preview: "m0",
      status: { type: "notLoaded" },
      canAcceptDirectInput: null,
    })
    expect(read.turns.map(({ status, itemsView, items }) => [status, itemsView, lines(items)])).toEqual([
      ["completed", "full", ["user: m0", "agent: Ok"]],
      ["completed", "full", ["user: m1", "agent: Ok"]],
    ])
    expect([await runtime.loaded(), faults.log.filter(({ name }) => WRITES.includes(name))]).toEqual([[], []])

    await runtime.resume(id)
    expect(await runtime.read(id, { includeTurns: true })).toEqual({
      ...read,
      status: { type: "idle" },
      canAcceptDirectInput: true,
    })
  })

  it("keeps the spans of a user's text", async () => {
    const { runtime, thread } = await openThread(["Ok"], {}, { historyMode })
    const text = {
      type: "text" as const,
      text: "see <a>",
      text_elements: [{ byteRange: { start: 4, end: 7 }, placeholder: "a" }],
    }
    await (await thread.send([text])).result()

    expect((await turnsOf(runtime, thread.id))[0]!.items[0]).toMatchObject({ content: [text] })
  })

  it("shows a turn that was cut off as interrupted, before and after a resume", async () => {
    const first = await openThread(["Ok", [forever]], { recovery: "interrupt" }, { historyMode })
    await (await first.thread.send("whole")).result()
    await first.thread.send("cut off")
    const statuses = async ({ runtime }: { runtime: typeof first.runtime }) => {
      const { status, turns } = await runtime.read(first.thread.id, { includeTurns: true })
      return [status.type, ...turns.map((turn) => turn.status), (await runtime.turns(first.thread.id)).data[0]!.status]
    }
    expect(await statuses(first)).toEqual(["active", "completed", "inProgress", "inProgress"])
    await first.crash()

    const second = await open([], { store: first.store })
    expect(await statuses(second)).toEqual(["notLoaded", "completed", "interrupted", "interrupted"])
    expect(second.faults.log.filter(({ name }) => WRITES.includes(name))).toEqual([])
    await second.runtime.resume(first.thread.id)
    expect(await statuses(second)).toEqual(["idle", "completed", "interrupted", "interrupted"])
  })
})

describe("a full read", () => {
  it("crosses pages, and fails whole when one page fails", async () => {
    const { id, store } = await storedThread(105)
    const { runtime, faults } = await open([], { store })
    expect((await turnsOf(runtime, id)).map(({ items }) => lines(items)[0])).toEqual(
      Array.from({ length: 105 }, (_, n) => `user: m${n}`),
    )
    expect([(await runtime.turns(id)).data.length, (await runtime.turns(id, { limit: 1000 })).data.length]).toEqual([
      25, 100,
    ])

    faults.fail(({ name, args }) => name === "turns" && (args[1] as { cursor?: string }).cursor !== undefined)
    expect(await failureOf(turnsOf(runtime, id))).toMatchObject({ _tag: "StoreFailed" })
  })

  it.each(["turns", "items"] as const)("fails when the store's %s do not advance", async (listing) => {
    const { id, store } = await storedThread(1)
    const stuck = altered(store, (inner) => ({
      turns: (threadId, query) => Effect.map(inner.turns(threadId, query), (page) => ({ ...page, itemsJson: [null] })),
      [listing]: (threadId: never, query: object) =>
        Effect.map(
          inner[listing](threadId, { ...query, cursor: undefined } as never) as Effect.Effect<object>,
          (page) => ({ ...page, nextCursor: "same" }),
        ),
    }))
    const { runtime } = await open([], { store: stuck })

    expect(await failureOf(turnsOf(runtime, id))).toMatchObject({ _tag: "RepeatedCursor" })
  })

  it("is the same as objects and as JSON, however large the turns", async () => {
    const sizes = [1, 1_500_000, 1_500_000, 1, 3_000_000, 1]
    const { runtime: writer } = await open(
      sizes.map((size) => ({ item: message("assistant", "é\u2028".repeat(size / 5) + ".") })),
    )
    const thread = await writer.start()
    for (const size of sizes) await (await thread.send(`${size}`)).result()
    const paged = (await writer.turns(thread.id, { itemsView: "full", sortDirection: "asc" })).data

    expect(paged.map(({ items }) => items.length)).toEqual(sizes.map(() => 2))
    const texts = []
    for await (const page of writer.history(thread.id, { format: "json" })) texts.push(...page)
    expect(texts.map((text) => JSON.parse(text))).toEqual(paged)
    expect(await turnsOf(writer, thread.id)).toEqual(paged)
  })

  it("is refused past a size, where paging still works", async () => {
    const { id, store } = await storedThread(3)
    const { runtime } = await open([], { store, maxReadBytes: 300 })

    expect(await failureOf(turnsOf(runtime, id))).toMatchObject({ _tag: "HistoryTooLarge", limitBytes: 300 })
    expect((await runtime.turns(id, { itemsView: "full" })).data).toHaveLength(3)
  })

  it("of a loaded thread waits for what the thread is storing", async () => {
    const { runtime, thread, faults } = await openThread(["Ok"])
    const ending = faults.hold(commitOf("turn.completed"))
    await thread.send("Go")
    await ending.reached
    const reading = turnsOf(runtime, thread.id)
    await runtime.read(thread.id)
    ending.release()

    expect(await reading).toMatchObject([{ status: "completed" }])
  })
})

describe("the choice of source", () => {
  it("fails for a thread that is neither stored nor loaded", async () => {
    const { runtime } = await open([])
    for (const includeTurns of [false, true]) {
      expect(await failureOf(runtime.read(STRANGER, { includeTurns }))).toMatchObject({
        _tag: "ThreadNotFound",
        threadId: STRANGER,
      })
    }
  })

  it("does not fall back to the loaded thread when the store fails", async () => {
    const { runtime, thread, faults } = await openThread([])
    faults.fail(({ name }) => name === "thread")

    expect(await failureOf(runtime.read(thread.id))).toMatchObject({ _tag: "StoreFailed" })
  })

  it("does not fall back when it is another thread that is missing", async () => {
    const store = altered(memoryStore(), () => ({
      thread: () => Effect.fail(new ThreadNotFound({ threadId: STRANGER })),
    }))
    const { runtime, thread } = await openThread([], { store })

    expect(await failureOf(runtime.read(thread.id))).toMatchObject({ _tag: "ThreadNotFound", threadId: STRANGER })
  })

  it("reads an archived thread, and leaves it archived", async () => {
    const { id, store } = await storedThread(1)
    const { runtime } = await open([], { store })
    await runtime.archive(id)

    expect(await runtime.read(id, { includeTurns: true })).toMatchObject({ archived: true, turns: [{}] })
    expect(await failureOf(runtime.resume(id))).toMatchObject({ _tag: "ThreadArchived" })
  })
})

it("a thread is active as soon as its agent runs, before the watch has heard", async () => {
  const { runtime, thread, faults } = await openThread([[forever]])
  const starting = faults.hold(commitOf("turn.started"))
  const sending = thread.send("Go")
  await starting.reached

  expect((await runtime.read(thread.id)).status).toEqual({ type: "active", activeFlags: [] })
  starting.release()
  await sending
})

it("a list shows each thread's status, and filters by metadata", async () => {
  const held = pause()
  const { runtime } = await open(["Ok", [held.here]])
  const [resting, busy] = [
    await runtime.start({ metadata: { tenant: "a" } }),
    await runtime.start({ metadata: { tenant: "b" } }),
  ]
  await (await resting.send("find the needle")).result()
  await busy.send("2")

  expect((await runtime.list()).data.map(({ id, status }) => [id, status.type])).toEqual([
    [busy.id, "active"],
    [resting.id, "idle"],
  ])
  expect((await runtime.list({ metadata: { tenant: "a" } })).data).toMatchObject([{ id: resting.id }])
  expect((await runtime.search("NEEDLE")).data).toMatchObject([
    { thread: { id: resting.id }, snippet: "find the needle" },
  ])
})

it.each([
  ["C:\\Users\\me\\app", "C:\\Users\\me\\app"],
  ["/srv/app/../web/", "/srv/web"],
  ["app", "/base/app"],
  ["", "/base"],
])("the stored folder %j reads as %j", async (cwd, shown) => {
  const { id, store } = await storedThread(1)
  const elsewhere = altered(store, (inner) => ({
    thread: (threadId) => Effect.map(inner.thread(threadId), (thread) => ({ ...thread, cwd })),
  }))
  const { runtime } = await open([], { store: elsewhere, defaults: { cwd: "/base" } })

  expect((await runtime.read(id)).cwd).toBe(shown)
})

it.each([false, true])("a damaged state database is named, with readOnly %s", async (readOnly) => {
  const home = folder()
  const file = join(home, "threadloom", "state.sqlite")
  mkdirSync(dirname(file))
  writeFileSync(file, "not a database ".repeat(100))

  expect((await failureOf(open([], { store: rolloutStore(home, { readOnly }) }))).message).toContain(file)
})
