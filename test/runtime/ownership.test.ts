// A thread has one owner, and goes on from what the store holds.
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import { memoryStore, openRuntime, sqliteStore, tool } from "../../src/index.ts"
import { commitOf } from "../../src/testing/faulty-store.ts"
import {
  collect,
  failureOf,
  folder,
  forever,
  gate,
  lines,
  open,
  openThread,
  pause,
  spyTool,
  turnsOf,
  until,
  waiterOf,
} from "../support/runtime.ts"

const QUESTION = { kind: "elicitation", server: "shop", request: {} } as const
const isCommit = ({ name }) => name === "commit"
const warningsTo = (said: string[]) => ({
  debug() {},
  info() {},
  error() {},
  warn: ({ problem }) => said.push(problem),
})

describe("a commit that lands but reports failure", () => {
  it.each(["turn.started", "waiter.opened", "item.completed", "turn.completed"])(
    "at %s changes nothing that anyone sees",
    async (type) => {
      async function play(isLost: boolean) {
        const pay = spyTool({ needsApproval: true })
        const { runtime, thread, faults } = await openThread([{ tool: "pay" }, "Paid"], { tools: { pay } })
        if (isLost) faults.loseReply(commitOf(type))
        const turn = await thread.send("Pay")
        await runtime.answer((await waiterOf(turn)).id, { decision: "accept" })
        const { status } = await turn.result()
        const events = (await collect(turn.events())).map((event) => event.type)
        return {
          status,
          events,
          runs: pay.runs.length,
          history: (await turnsOf(runtime, thread.id)).map(({ items }) => lines(items)),
        }
      }
      expect(await play(true)).toEqual(await play(false))
    },
  )

  it.each([
    ["is lost", () => Promise.reject(new Error("the connection was reset"))],
    ["is slow", () => undefined],
  ])("is not made again when another runtime takes the thread while the reply %s", async (_, reply) => {
    const { runtime, thread, store, faults } = await openThread(() => "Done", {}, { historyMode: "legacy" })
    for (const text of ["1", "2", "3"]) await (await thread.send(text)).result()
    const other = await open([], { store })
    faults.onReply.add(function takeOver(operation) {
      if (!isCommit(operation)) return undefined
      faults.onReply.delete(takeOver)
      return other.runtime
        .resume(thread.id)
        .then(() => void runtime.archive(thread.id).catch(() => {}))
        .then(() => runtime.read(thread.id))
        .then(reply)
    })
    await thread.rollback(1).catch(() => {})
    expect(await turnsOf(other.runtime, thread.id)).toHaveLength(2)
  })

  it("at a turn's end is told to those who follow all threads, even if the store could not say so then", async () => {
    const { runtime, thread, faults } = await openThread(["Done"])
    const events = runtime.events()
    faults.onReply.add((operation) => {
      if (!commitOf("turn.completed")(operation)) return undefined
      faults.fail(({ name }) => name === "activity")
      return Promise.reject(new Error("the connection was reset"))
    })
    const { id } = await thread.send("Go")
    expect(await until(events, "turn.completed")).toMatchObject({ turnId: id, turn: { status: "completed" } })
  })

  it.each(["create", "fork"])("is like a %s whose reply is lost: its caller gets the thread", async (lost) => {
    const { runtime, thread, faults } = await openThread(() => "Done")
    await (await thread.send("Go")).result()
    faults.loseReply(({ name }) => name === lost)
    const made = await (lost === "fork" ? runtime.fork(thread.id) : runtime.start())
    expect((await (await made.send("Go")).result()).status).toBe("completed")
  })

  it("unloads its thread if the store cannot say so, and the turn goes on from the store", async () => {
    const { thread, faults, model } = await openThread(["Done"])
    faults.loseReply(commitOf("turn.started"))
    faults.fail(({ name }) => name === "activity")
    expect(await failureOf(thread.send("Go", { key: "go" }))).toMatchObject({ _tag: "StoreFailed" })
    expect(await (await thread.send("Go", { key: "go" })).result()).toMatchObject({ status: "completed", text: "Done" })
    expect(model.requests).toHaveLength(1)
  })
})

it("a turn whose end the store refuses is not reported as ended, since the next runtime continues it", async () => {
  const thinking = pause()
  const first = await openThread([[thinking.here, "Lost"]])
  const turn = await first.thread.send("Go")
  first.faults.fail(isCommit, Infinity)
  thinking.release()
  expect(await failureOf(turn.result())).toMatchObject({ _tag: "StoreFailed" })
  expect((await turnsOf(first.runtime, turn.threadId))[0]!.status).toBe("inProgress")
  await first.crash()

  const { runtime } = await open(["Done"], { store: first.store })
  expect((await runtime.turn(turn.threadId, turn.id).result()).text).toBe("Done")
})

it("a runtime that loses a thread while it loads it leaves the new owner's question alone", async () => {
  const tools = { order: tool({ description: "Orders", run: async (_, { ask }) => (await ask(QUESTION))?.action }) }
  const owner = await openThread([{ tool: "order" }, ({ input }) => lines(input).at(-1)!], { tools })
  const slow = await open([], { store: owner.store, tools })
  const handle = await slow.runtime.resume(owner.thread.id)
  await handle.close()
  const [taken, held] = [gate(), gate()]
  slow.faults.onReply.add(({ name }) => (name === "acquire" ? (taken.open(), held.opened) : undefined))
  const late = failureOf(slow.runtime.resume(handle.id).then((thread) => thread.send("Late")))
  await taken.opened
  const turn = await owner.thread.send("Order")
  const waiter = await waiterOf(turn)
  held.open()

  expect(await late).toMatchObject({ _tag: "ThreadLeased" })
  await owner.runtime.answer(waiter.id, { action: "accept" })
  expect((await turn.result()).text).toBe("output: accept")
})

it("queued turns and steering input keep their order across a restart, whatever their ids say", async () => {
  const first = await openThread([{ tool: "pay" }], { tools: { pay: spyTool({ needsApproval: true }) } })
  const { id } = first.thread
  const waiter = await waiterOf(await first.thread.send("Pay"))
  for (const text of ["one", "two"]) await first.thread.steer(text)
  const queued = [
    await first.thread.send("three", { ifBusy: "queue" }),
    await first.thread.send("four", { ifBusy: "queue" }),
  ]
  await first.runtime.close()
  // As if the clock had stepped back between each two: the later id sorts first.
  await Effect.runPromise(
    Effect.scoped(
      Effect.gen(function* () {
        const store = yield* first.store.open
        const inputs = Object.entries((yield* store.journal(id)).entries).filter(([name]) =>
          name.startsWith("turn/input/"),
        )
        const [[a, one], [b, two]] = inputs as never
        const entries = { [a]: { ...two, id: one.id }, [b]: { ...one, id: two.id } }
        const journal = { entries, queuedTurnIds: queued.map((turn) => turn.id).reverse() }
        yield* store.commit(id, (yield* store.acquire(id)).epoch, { records: [], journal })
      }),
    ),
  )

  const { runtime } = await open(() => "Ok", { store: first.store, tools: { pay: spyTool() } })
  await runtime.answer(waiter.id, { decision: "decline" })
  await runtime.turn(id, queued[0]!.id).result()
  const said = (await turnsOf(runtime, id))
    .flatMap(({ items }) => lines(items))
    .filter((line) => line.startsWith("user"))
  expect(said).toEqual(["Pay", "one", "two", "four", "three"].map((text) => `user: ${text}`))
})

describe("recovery", () => {
  it("counts only crashes in a row with no finished call between them, and says why it gives up", async () => {
    const said: string[] = []
    const options = { tools: { work: spyTool() }, maxRecoveries: 1, store: memoryStore(), logger: warningsTo(said) }
    async function crashAfter(...calls: object[]) {
      const thinking = pause()
      const { runtime, crash } = await open([...calls, [thinking.here]] as never, options)
      const thread = await runtime.start({ key: "job" })
      const turn = await thread.send("Work", { key: "go" })
      await thinking.reached
      await runtime.read(thread.id, { includeTurns: true })
      await crash()
      return turn
    }
    for (let round = 0; round < 3; round++) await crashAfter({ tool: "work" })
    const turn = await crashAfter()
    expect(said).toEqual([])

    const { runtime } = await open([], options)
    expect((await runtime.turn(turn.threadId, turn.id).result()).status).toBe("interrupted")
    expect(said).toEqual([expect.stringContaining("2 crashes in a row")])
  })

  it("says once which tool a turn waits for", async () => {
    const first = await openThread([{ tool: "pay" }], { tools: { pay: spyTool({ needsApproval: true }) } })
    const waiter = await waiterOf(await first.thread.send("Pay"))
    await first.runtime.close()
    const said: string[] = []
    const { runtime } = await open([], { store: first.store, logger: warningsTo(said) })
    await runtime.answer(waiter.id, { decision: "accept" })
    await runtime.resume(waiter.threadId)
    expect(said).toEqual(['this turn waits for a runtime that has the tool "pay"'])
  })

  it("runs no tool before openRuntime has resolved", async () => {
    const first = await openThread([[forever]])
    const turns = [await first.thread.send("Go"), await (await first.runtime.start()).send("Go")]
    await first.crash()
    let isOpen = false
    const tools = { look: spyTool({ run: () => `open: ${isOpen}` }) }
    const { runtime } = await open(({ input }) => (input.length === 1 ? { tool: "look" } : lines(input).at(-1)!), {
      store: slowToAcquire(first.store, turns[1]!.threadId),
      tools,
    })
    isOpen = true
    for (const { threadId, id } of turns)
      expect((await runtime.turn(threadId, id).result()).text).toBe("output: open: true")
  })
})

/** One thread takes many turns of the event loop to load, as a long one would. */
const slowToAcquire = (store, threadId) =>
  ({
    open: Effect.map(store.open, (opened: never) => ({
      ...(opened as object),
      acquire: (id) =>
        Effect.andThen(Effect.repeat(Effect.yieldNow, { times: id === threadId ? 50 : 0 }), opened["acquire"](id)),
    })),
  }) as never

describe("closing a runtime", () => {
  it("makes `ask` throw, where null would say that nobody answered", async () => {
    const heard: unknown[] = []
    const tools = { confirm: spyTool({ run: (_, { ask }) => ask(QUESTION).then((answer) => heard.push(answer)) }) }
    const { runtime, thread } = await openThread([{ tool: "confirm" }], { tools })
    await waiterOf(await thread.send("Confirm"))
    await runtime.close({ drainMs: 0 })
    expect(heard).toEqual([])
  })

  it("again shortens the drain", async () => {
    const { runtime, thread, store } = await openThread([[forever]], { recovery: "interrupt" })
    await thread.send("Go")
    await Promise.all([runtime.close({ drainMs: Infinity }), runtime.close({ drainMs: 0 })])
    const reader = await open([], { store })
    expect((await until(reader.runtime.events(thread.id), "turn.completed")).turn.status).toBe("interrupted")
  })
})

it("a start or a fork that finds no room stores nothing, and a repeated key needs none", async () => {
  const { runtime, faults } = await open(["One", [forever]], { maxLoaded: 1 })
  const thread = await runtime.start({ key: "busy" })
  await (await thread.send("First")).result()
  await thread.send("Second")
  faults.log.length = 0
  const refusals = await Promise.all([runtime.start({ key: "new" }), runtime.fork(thread.id)].map(failureOf))
  expect(refusals.map(({ _tag }) => _tag)).toEqual(["Overloaded", "Overloaded"])
  expect(faults.log.filter(({ name }) => name === "create" || name === "fork")).toEqual([])
  expect(await runtime.start({ key: "busy" })).toBe(thread)
})

it("openRuntime names what a store lacks", async () => {
  const { open: opening } = sqliteStore(join(folder(), "threads.db"))
  const store = {
    open: Effect.map(opening, (whole) => ({ ...whole, prune: undefined, countParked: undefined, backup: undefined })),
  }
  expect(await failureOf(openRuntime({ store: store as never }))).toMatchObject({
    problem: "it lacks prune, countParked",
  })
})

it("a store that throws, where it should give an effect that fails, fails only its commit", async () => {
  let throws = true
  const commitOrThrow =
    (opened) =>
    (...args) => {
      if (throws) throw new Error("not connected")
      return opened.commit(...args)
    }
  const store = { open: Effect.map(memoryStore().open, (opened) => ({ ...opened, commit: commitOrThrow(opened) })) }
  const { thread } = await openThread(["Done"], { store })
  await expect(thread.send("Go")).rejects.toThrow("not connected")
  throws = false
  expect((await (await thread.send("Go")).result()).text).toBe("Done")
})

it("a lease whose acquire lost its reply is given back, so that its turn goes on", async () => {
  const store = memoryStore()
  const first = await openThread([[forever]], { store })
  const turn = await first.thread.send("Go")
  const second = await open(["Done"], { store })
  second.faults.loseReply(({ name }) => name === "acquire")
  await first.runtime.close({ drainMs: 0 })
  expect((await second.runtime.turn(first.thread.id, turn.id).result()).text).toBe("Done")
  expect(second.errors.splice(0)).toMatchObject([{ _tag: "StoreFailed" }])
})

describe("an idle thread that another runtime has taken", () => {
  const payOnce = ({ input }) => (input.at(-1).type === "function_call_output" ? "Paid" : { tool: "pay" })

  it("revokes what was accepted there, and can be archived", async () => {
    const tools = { pay: spyTool({ needsApproval: true }) }
    const { runtime, thread, store } = await openThread(payOnce, { tools })
    const draft = await runtime.start()
    const other = await open(payOnce, { store, tools })
    for (const { id } of [thread, draft]) {
      const turn = await (await other.runtime.resume(id)).send("Pay")
      await other.runtime.answer((await waiterOf(turn)).id, { decision: "acceptForSession" })
      await turn.result()
    }
    await runtime.archive(draft.id)
    await thread.configure({}, { revokeApprovals: true })
    await waiterOf(await (await other.runtime.resume(thread.id)).send("Pay"))
    expect(tools.pay.runs).toHaveLength(2)
  })
})
