// The rules of `thread/read` as a client meets them. test/runtime/reading.test.ts has those of `runtime.read`.
import { existsSync, readFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import { memoryStore, rolloutStore } from "../../src/index.ts"
import { commitOf, faultyStore, WRITES } from "../../src/testing/faulty-store.ts"
import { APPROVAL, host } from "../app-server/clients.ts"
import { event, header, idOf, jsonl, legacyTurn, numbered, paginatedTurn } from "../store/rollout-file/files.ts"
import { pathIn, put, record, TIME } from "../store/rollout-file/files.ts"
import { folder, lines, pause } from "../support/runtime.ts"

const STORED = idOf(1)

async function serving(script = [], { store = memoryStore(), ...options } = {}) {
  const faults = faultyStore(store)
  const served = await host(script, { ...options, store: faults.store })
  const client = await served.connect()
  const read = async (threadId, params = {}) => (await client.call("thread/read", { threadId, ...params })).thread
  const refusal = async (threadId, params = {}) => (await client.ask("thread/read", { threadId, ...params })).error
  return { ...served, faults, client, read, refusal }
}

function homeWith(records) {
  const home = folder()
  put(pathIn(home, 1), jsonl(records))
  return rolloutStore(home)
}

const servingLog = (records, options = {}) => serving([], { store: homeWith(records), ...options })

const altered = (store, change) => ({ open: Effect.map(store.open, (inner) => ({ ...inner, ...change(inner) })) })

/** As if every turn were too large to come with its page. Its items are then paged, a turn at a time. */
const withLargeTurns = (store) =>
  altered(store, (inner) => ({
    turns: (id, query) =>
      Effect.map(inner.turns(id, query), (page) => ({ ...page, itemsJson: page.data.map(() => null) })),
  }))

describe("the request", () => {
  it("gives turns only when it asks for them", async () => {
    const { read } = await servingLog([header(1), ...legacyTurn("t", "Hi", "Ho")])

    expect([(await read(STORED)).turns, (await read(STORED, { includeTurns: false })).turns]).toEqual([[], []])
    expect((await read(STORED, { includeTurns: true })).turns).toMatchObject([{ id: "t", itemsView: "full" }])
  })

  it("gets one answer under its own id, and loads, starts and announces nothing", async () => {
    const { client, runtime, model } = await servingLog([header(1), ...legacyTurn("t", "Hi", "Ho")])
    client.sendText(JSON.stringify({ id: 7, method: "thread/read", params: { threadId: STORED, includeTurns: true } }))
    await client.take(({ id }) => id === 7)

    expect([await runtime.loaded(), model.requests]).toEqual([[], []])
    await client.leave()
    expect(client.received.slice(1)).toEqual([{ id: 7, result: { thread: expect.objectContaining({ id: STORED }) } }])
  })
})

describe("the summary", () => {
  it("has the log's times in seconds, not the time of the read", async () => {
    const { read } = await servingLog([header(1), ...legacyTurn("t", "Hi", "Ho")])
    const seconds = Date.parse(TIME) / 1000

    expect(await read(STORED)).toMatchObject({ createdAt: seconds, updatedAt: seconds })
  })

  it.each([
    ["acme", "acme"],
    [undefined, "fallback"],
  ])("takes the server's provider only if the log names none: %s reads as %s", async (model_provider, shown) => {
    const log = [header(1, { model_provider }), ...legacyTurn("t", "Hi", "Ho")]
    const { read } = await servingLog(log, { fallbackProvider: "fallback" })

    expect((await read(STORED)).modelProvider).toBe(shown)
  })

  it("takes only its session id, status and readiness for input from a loaded thread", async () => {
    const log = [header(1, { session_id: idOf(9), git: { branch: "main" } }), ...legacyTurn("t", "Hi", "Ho")]
    const { runtime } = await servingLog(log, { defaults: { cwd: "/elsewhere" } })
    await runtime.rename(STORED, "Named")
    const stored = await runtime.read(STORED)
    await runtime.resume(STORED)

    expect(stored).toMatchObject({ sessionId: STORED, name: "Named", cwd: "/workspace", canAcceptDirectInput: null })
    expect(await runtime.read(STORED)).toEqual({
      ...stored,
      sessionId: idOf(9),
      status: { type: "idle" },
      canAcceptDirectInput: true,
    })
  })
})

describe("the turns", () => {
  it("are the same from a read and a resume, with an updated item in its place and a cut-off turn interrupted", async () => {
    const [start, question, ...rest] = paginatedTurn(1, "a", "Hi", "Ho")
    const again = event("item_completed", { ...question.payload, item: { ...question.payload.item, client_id: "c" } })
    const body = [start, question, ...rest, again, ...paginatedTurn(1, "b", "More", "").slice(0, 2)]
    const { client, read } = await servingLog(numbered([header(1, { history_mode: "paginated" }), ...body]))
    const { turns } = await read(STORED, { includeTurns: true })

    expect(turns).toMatchObject([
      { id: "a", status: "completed", items: [{ clientId: "c" }, { text: "Ho" }] },
      { id: "b", status: "interrupted", items: [{ id: "b-q" }] },
    ])
    expect((await client.call("thread/resume", { threadId: STORED })).thread.turns).toEqual(turns)
    expect((await read(STORED, { includeTurns: true })).turns).toEqual(turns)
  })

  it("leave out records that are no items, and open no turn for them", async () => {
    const unshown = [
      record("world_state", { full: true, state: {} }),
      record("response_item", { type: "message", role: "user", content: [{ type: "input_text", text: "Context" }] }),
      record("inter_agent_communication", { author: "/a", recipient: "/b", content: "Psst", trigger_turn: false }),
      event("token_count"),
    ]
    const { read } = await servingLog([header(1), ...unshown, ...legacyTurn("t", "Hi", "Ho", ...unshown), ...unshown])
    const { turns, skipped } = await read(STORED, { includeTurns: true })

    expect([turns.map(({ items }) => lines(items)), skipped]).toEqual([[["user: Hi", "agent: Ho"]], undefined])
  })

  it("lose what was rolled back, though the file keeps it", async () => {
    const { client } = await servingLog([header(1), ...legacyTurn("a", "1", "One"), ...legacyTurn("b", "2", "Two")])
    const before = readFileSync((await client.call("thread/resume", { threadId: STORED })).thread.path, "utf8")
    const { thread } = await client.call("thread/rollback", { threadId: STORED, numTurns: 1 })

    expect(thread.turns.map(({ id }) => id)).toEqual(["a"])
    expect(readFileSync(thread.path, "utf8").slice(0, before.length)).toBe(before)
  })

  it("show interrupted only the one that has no end, and nothing is written for it", async () => {
    const failed = [
      event("task_started", { turn_id: "b" }),
      event("task_complete", { turn_id: "b", error: { message: "" } }),
    ]
    const log = [header(1), ...legacyTurn("a", "Hi", "Ho"), ...failed, event("task_started", { turn_id: "c" })]
    const { read, faults } = await servingLog(log)
    const { turns, path } = await read(STORED, { includeTurns: true })

    expect(turns.map(({ status }) => status)).toEqual(["completed", "failed", "interrupted"])
    expect([readFileSync(path, "utf8"), faults.log.filter(({ name }) => WRITES.includes(name))]).toEqual([
      jsonl(log),
      [],
    ])
  })

  it("hold nothing of a commit that failed while the read waited for it", async () => {
    const { runtime, faults } = await serving(["One"])
    const thread = await runtime.start()
    await (await thread.send("kept")).result()
    const commit = pause()
    const isStart = commitOf("turn.started")
    faults.onRequest.add((operation) => (isStart(operation) ? commit.here() : undefined))
    const sending = thread.send("lost").catch(({ _tag }) => _tag)
    await commit.reached
    const reading = runtime.read(thread.id, { includeTurns: true })
    commit.release(Promise.reject(new Error("the disk is full")))

    expect([await sending, (await reading).preview, (await reading).turns.length]).toEqual(["StoreFailed", "kept", 1])
  })

  it("are paged newest first and as summaries, unless the request says otherwise", async () => {
    const thought = event("agent_reasoning", { text: "Hm" })
    const { client } = await servingLog([header(1), ...["a", "b"].flatMap((id) => legacyTurn(id, "Hi", "Ho", thought))])
    async function page(params) {
      const { data } = await client.call("thread/turns/list", { threadId: STORED, ...params })
      return data.map(({ id, itemsView, items }) => `${id} ${itemsView} ${items.length}`)
    }

    expect(await page({})).toEqual(["b summary 2", "a summary 2"])
    expect(await page({ sortDirection: "asc", itemsView: "full" })).toEqual(["a full 3", "b full 3"])
    expect(await page({ itemsView: "notLoaded", limit: 1 })).toEqual(["b notLoaded 0"])
  })

  it("hold all items in order however many pages those take, or the answer is an error", async () => {
    const texts = Array.from({ length: 250 }, (_, n) => `${n}`)
    const log = [
      header(1),
      ...legacyTurn("t", "Hi", "Ho", ...texts.map((message) => event("agent_message", { message }))),
    ]
    const { read, refusal, faults } = await serving([], { store: withLargeTurns(homeWith(log)) })
    const [{ items }] = (await read(STORED, { includeTurns: true })).turns

    expect(items.slice(1).map(({ text }) => text)).toEqual([...texts, "Ho"])
    faults.fail(({ name, args }) => name === "items" && args[1].cursor !== undefined)
    expect(await refusal(STORED, { includeTurns: true })).toMatchObject({ code: -32603 })
  })
})

describe("the status", () => {
  it("is resolved after the turns are read, so a turn that ends meanwhile leaves it idle", async () => {
    const model = pause()
    const { client, read, faults } = await serving([[model.here, "Done"]])
    const threadId = await client.startThread()
    const turn = await client.startTurn(threadId, "Go")
    const page = faults.hold(({ name }) => name === "turns")
    const reading = read(threadId, { includeTurns: true })
    await page.reached
    model.release()
    await client.finishedTurn(turn)
    page.release()

    expect(await reading).toMatchObject({ status: { type: "idle" }, turns: [{ status: "completed" }] })
  })

  it("keeps its flags and the open turn while a turn waits, with or without a path or turns", async () => {
    const { client, read } = await serving([{ tool: "refund" }])
    const threadId = await client.startThread()
    await client.startTurn(threadId, "Go")
    await client.next(APPROVAL)
    const status = { type: "active", activeFlags: ["waitingOnApproval"] }

    expect(await read(threadId)).toMatchObject({ path: null, turns: [], status })
    expect(await read(threadId, { includeTurns: true })).toMatchObject({ turns: [{ status: "inProgress" }], status })
  })
})

describe("an error", () => {
  it("for a malformed id comes before the store is asked", async () => {
    const { refusal, faults } = await serving()

    for (const includeTurns of [false, true]) {
      expect(await refusal("nope", { includeTurns })).toEqual({
        code: -32600,
        message: expect.stringMatching(/^invalid thread id: /),
      })
    }
    expect(faults.log.filter(({ args }) => args.includes("nope"))).toEqual([])
  })

  it.each([false, true])("answers an unknown thread, never null (includeTurns %s)", async (includeTurns) => {
    const { refusal } = await serving()

    expect(await refusal(STORED, { includeTurns })).toEqual({ code: -32600, message: `thread not loaded: ${STORED}` })
  })

  it.each(["legacy", "paginated"])(
    "says that a new %s thread has no turns yet, and the thread goes on",
    async (historyMode) => {
      const { client, read, refusal } = await serving(["Ho"], { store: rolloutStore(folder()) })
      const id = await client.startThread({ historyMode })

      expect(await refusal(id, { includeTurns: true })).toEqual({
        code: -32600,
        message: `thread ${id} is not materialized yet; includeTurns is unavailable before first user message`,
      })
      expect(existsSync((await read(id)).path)).toBe(false)
      expect((await client.runTurn(id, "Hi")).status).toBe("completed")
    },
  )

  it("refuses the turns of an ephemeral thread, which has a summary all the same", async () => {
    const { client, read, refusal } = await serving()
    const id = await client.startThread({ ephemeral: true })

    expect(await refusal(id, { includeTurns: true })).toEqual({
      code: -32600,
      message: "ephemeral threads do not support includeTurns",
    })
    expect(await read(id)).toMatchObject({ id, ephemeral: true })
  })

  it.each(["thread", "turns"])("of the store's %s is internal, and the thread goes on", async (operation) => {
    const { client, refusal, faults } = await serving(["One", "Two"])
    const id = await client.startThread()
    await client.runTurn(id, "1")
    faults.fail(({ name }) => name === operation)

    expect(await refusal(id, { includeTurns: true })).toEqual({
      code: -32603,
      message: expect.stringMatching(/^failed to read thread: .*disk is full/),
    })
    expect((await client.runTurn(id, "2")).status).toBe("completed")
  })

  it("for a cursor that does not advance is internal", async () => {
    const store = altered(homeWith([header(1), ...legacyTurn("t", "Hi", "Ho")]), (inner) => ({
      turns: (id, query) =>
        Effect.map(inner.turns(id, { ...query, cursor: undefined }), (page) => ({ ...page, nextCursor: "same" })),
    }))
    const { refusal } = await serving([], { store })

    expect(await refusal(STORED, { includeTurns: true })).toEqual({
      code: -32603,
      message: expect.stringContaining("cursor"),
    })
  })
})
