import { describe, expect, it } from "vitest"
import { memoryStore, openRuntime, tool, type Runtime, type ThreadHandle, type ToolContext } from "../../src/index.ts"
import { sequenceOf } from "../../src/protocol/cursor.ts"
import { commitOf, WRITES } from "../../src/testing/faulty-store.ts"
import {
  collect,
  ended,
  failureOf,
  forever,
  gate,
  pause,
  waiterOf,
  lines,
  open,
  openThread,
  spyTool,
  turnsOf,
  until,
} from "../support/runtime.ts"

const deep = JSON.parse(`${'{"a":'.repeat(100)}1${"}".repeat(100)}`)

type Attempt = (runtime: Runtime, thread: ThreadHandle) => Promise<unknown>
const BAD: [string, Attempt, object][] = [
  ["a thread id", (runtime) => runtime.read("../etc"), { _tag: "InvalidThreadId", value: "../etc" }],
  ["a thread id that is null", async (runtime) => runtime.events(null as never), { _tag: "InvalidThreadId" }],
  ["a handle in place of an id", async (runtime, thread) => runtime.events(thread as never), { _tag: "InvalidInput" }],
  ["a page cursor", (runtime, { id }) => runtime.turns(id, { cursor: "junk" }), { _tag: "InvalidCursor" }],
  [
    "an event cursor",
    async (runtime, { id }) => runtime.events(id, { after: "junk" }).next(),
    { _tag: "InvalidCursor" },
  ],
  [
    "a future event cursor",
    (runtime, { id }) => runtime.events(id, { after: `${id}:999` }).next(),
    { _tag: "InvalidCursor" },
  ],
  ["a turn id", (runtime, { id }) => runtime.turn(id, "none").result(), { _tag: "TurnNotFound" }],
  ["a limit", (runtime, { id }) => runtime.items(id, { limit: -1 }), { field: "limit" }],
  [
    "a misspelt option",
    (runtime) => runtime.start({ instruction: "x" } as never),
    { problem: expect.stringContaining("instruction") },
  ],
  [
    "a misspelt option of send",
    (_, thread) => thread.send("x", { idempotencyKey: "k" } as never),
    { problem: expect.stringContaining("idempotencyKey") },
  ],
  ["a tool selection", (runtime) => runtime.start({ tools: ["nope"] }), { field: "tools" }],
  ["metadata", (runtime) => runtime.start({ metadata: { n: 1 } as never }), { field: "metadata.n" }],
  ["an empty input", (_, thread) => thread.send([]), { field: "input", problem: "must not be empty" }],
  ["an input that is no list", (_, thread) => thread.send(7 as never), { field: "input" }],
  ["a text over a megabyte", (_, thread) => thread.send("x".repeat(2 ** 20 + 1)), { field: "input.0.text" }],
  [
    "a missing image",
    (_, thread) => thread.send([{ type: "localImage", path: "no/such.png" }]),
    { problem: expect.stringContaining("ENOENT") },
  ],
  ["a schema nested too deep", (_, thread) => thread.send("x", { output: deep }), { field: "outputSchema" }],
  ["a key", (_, thread) => thread.send("x", { key: "" }), { field: "key" }],
  ["a setting", (_, thread) => thread.configure({ sandbox: "none" as never }), { field: "settings.sandbox" }],
  ["a task", (_, thread) => thread.run("toString"), { field: "task" }],
  ["an op", (_, thread) => thread.submit({ type: "explode" } as never), { _tag: "InvalidInput" }],
  ["a rollback of none", (_, thread) => thread.rollback(0), { field: "numTurns" }],
  ["a rollback in the wrong mode", (_, thread) => thread.rollback(1), { _tag: "WrongHistoryMode" }],
  ["a name", (runtime, { id }) => runtime.rename(id, "  "), { field: "name" }],
]

describe("bad input gets a typed error that names the cause, and changes nothing", () => {
  it.each(BAD)("%s", async (_, attempt, error) => {
    const { runtime, thread, faults } = await openThread(["Ok"])
    await (await thread.send("Hi")).result()
    faults.log.length = 0

    expect(await failureOf(attempt(runtime, thread))).toMatchObject(error)
    expect(faults.log.filter(({ name }) => WRITES.includes(name))).toEqual([])
  })

  it.each([
    [{ store: "threads.db" }, "store"],
    [{ store: memoryStore(), model: "gpt" }, "model"],
    [{ store: memoryStore(), tools: { pay: { run() {} } } }, "tools.pay"],
    [{ store: memoryStore(), tasks: { compact: { run() {} } } }, "tasks.compact"],
    [{ store: memoryStore(), idleMs: -1 }, "idleMs"],
  ])("an option of the runtime: %#", async (options, field) => {
    expect(await failureOf(openRuntime(options as never))).toMatchObject({ _tag: "InvalidInput", field })
  })

  it("a tool's definition", () => {
    expect(() => tool({ description: "x", requireApproval: true, run() {} } as never)).toThrow("requireApproval")
    expect(() => tool({ description: "x" } as never)).toThrow("invalid run")
    expect(() => tool({ description: "x", input: "json" as never, run() {} })).toThrow("invalid input")
  })

  it("a send to a runtime without a model", async () => {
    const { thread } = await openThread([], { model: undefined })
    expect(await failureOf(thread.send("Hi"))).toMatchObject({ _tag: "ModelMissing" })
  })
})

describe("commit, then tell", () => {
  it("a send resolves, and its events go out, only once it is stored", async () => {
    const { runtime, thread, faults } = await openThread([[forever]])
    const starting = faults.hold(commitOf("turn.started"))
    const heard: string[] = []
    const hearing = runtime
      .events(thread.id)
      .next()
      .then(() => heard.push("event"))
    const sending = thread.send("Go").then(() => heard.push("send"))
    await starting.reached
    await runtime.read(thread.id)

    expect(heard).toEqual([])
    starting.release()
    await Promise.all([hearing, sending])
  })
})

describe("a failed commit", () => {
  it("of a turn's start fails the send, and the same key can be tried again", async () => {
    const { runtime, thread, faults } = await openThread(["Ok"])
    faults.fail(commitOf("turn.started"))

    expect((await failureOf(thread.send("Go", { key: "k" }))).message).toMatch(/disk is full/)
    await (await thread.send("Go", { key: "k" })).result()
    expect(await turnsOf(runtime, thread.id)).toMatchObject([{ status: "completed" }])
  })

  it("in the middle of a turn fails that turn, and leaves what was stored", async () => {
    const { runtime, thread, faults, model } = await openThread(["One", ["Lost"], "Three"])
    await (await thread.send("1")).result()
    const [before] = await turnsOf(runtime, thread.id)
    const turn = await thread.send("2")
    faults.fail(commitOf("item.completed"))

    expect(await turn.result()).toMatchObject({ status: "failed", error: { _tag: "StoreFailed" } })
    await (await thread.send("3")).result()
    expect(await turnsOf(runtime, thread.id)).toMatchObject([before, { status: "failed" }, { status: "completed" }])
    expect(lines(model.requests[2]!.input)).toEqual(["user: 1", "assistant: One", "user: 2", "user: 3"])
  })

  it("of the last response is not hidden by an end that says completed", async () => {
    const held = pause()
    const responded = gate()
    const { runtime, thread, faults } = await openThread([[held.here, "Lost", () => responded.open()]])
    const turn = await thread.send("1")
    await held.reached
    const storing = faults.hold(({ name }) => name === "commit")
    const steering = thread.steer("2")
    await storing.reached
    faults.fail(commitOf("item.completed"))
    held.release()
    await responded.opened.then(() => runtime.read(thread.id))
    storing.release()
    await steering

    expect(await turn.result()).toMatchObject({ status: "failed", error: { _tag: "StoreFailed" } })
    await thread.close()
    expect(lines((await turnsOf(runtime, thread.id))[0]!.items)).toEqual(["user: 1", "user: 2"])
  })

  it("of a turn's end is not acknowledged by an interrupt, and is tried again before closing", async () => {
    const tools = { pay: spyTool({ needsApproval: true }) }
    const { runtime, thread, faults, store } = await openThread([{ tool: "pay" }], { tools })
    await waiterOf(await thread.send("Go"))
    const makeRoom = faults.fail(commitOf("turn.completed"), Infinity)

    expect(await failureOf(thread.interrupt())).toMatchObject({ _tag: "StoreFailed" })
    expect(await failureOf(thread.close())).toMatchObject({ _tag: "StoreFailed" })
    makeRoom()
    await runtime.close()
    expect((await (await open([], { store })).runtime.waiters()).data).toEqual([])
  })

  it("on a disk that stays full fails the turn visibly, and its end is stored when there is room", async () => {
    const { runtime, thread, faults } = await openThread(["Lost", "Two"])
    const events = runtime.events(thread.id)
    const turn = await thread.send("1")
    const makeRoom = faults.fail(({ name }) => name === "commit", Infinity)

    await expect(turn.result()).rejects.toThrow("disk is full")
    expect((await runtime.read(thread.id)).status).toEqual({ type: "systemError" })
    expect(await failureOf(thread.send("2"))).toMatchObject({ _tag: "StoreFailed" })
    makeRoom()
    await (await thread.send("2")).result()
    expect((await turnsOf(runtime, thread.id)).map(({ status }) => status)).toEqual(["failed", "completed"])
    expect((await until(events, "turn.completed")).turn).toMatchObject({ id: turn.id, status: "failed" })
  })
})

describe("a failure harms nothing else", () => {
  it("not a listener's or an inspector's", async () => {
    const fail = () => {
      throw new Error("a bug in the host")
    }
    const { runtime, thread } = await openThread(["Ok"], { inspect: fail, onError: fail })
    const listening = failureOf(collect(runtime.events(), fail))

    expect((await (await thread.send("Go")).result()).text).toBe("Ok")
    expect((await listening).message).toBe("a bug in the host")
  })

  it("not a listener's that rejects, nor an item that a tool emits too late without waiting", async () => {
    const reject = () => Promise.reject(new Error("a bug in the host"))
    const stubborn = pause()
    const emitted = gate()
    const run = async (_: unknown, { emit }: ToolContext) => {
      await stubborn.here()
      void emit({ type: "plan", id: "late", text: "" })
      emitted.open()
    }
    const { runtime, thread } = await openThread([{ tool: "work" }], {
      inspect: reject as never,
      onError: reject as never,
      tools: { work: spyTool({ run }) },
    })
    await thread.send("Go")
    await stubborn.reached.then(() => thread.interrupt())
    stubborn.release()
    await emitted.opened

    expect(lines((await turnsOf(runtime, thread.id))[0]!.items)).toEqual(["user: Go", "work: failed"])
  })

  it("not a tool's that throws what is no error, or returns what is no JSON", async () => {
    const tools = { odd: spyTool({ run: () => Promise.reject(Object.create(null)) }), big: spyTool({ run: () => 1n }) }
    const { thread } = await openThread([[{ tool: "odd" }, { tool: "big" }], "Ok"], { tools })

    expect(lines((await (await thread.send("Go")).result()).items).sort()).toEqual([
      "agent: Ok",
      "big: failed",
      "odd: failed",
      "user: Go",
    ])
  })

  it("not a thread's whose machine breaks", async () => {
    let victim: { send(event: object): void } | undefined
    const inspect = ({ actorRef }: { actorRef: object }) => {
      if ("id" in actorRef && actorRef.id === "thread") victim ??= actorRef as never
    }
    const { runtime, thread, errors } = await openThread(
      ({ input }) => (input.length === 1 && lines(input)[0] === "user: doomed" ? [forever] : "Ok"),
      { inspect, recovery: "interrupt" },
    )
    const other = await runtime.start()
    const doomed = await thread.send("doomed")
    victim!.send({ type: "waiter.opened" })

    expect((await doomed.result()).status).toBe("interrupted")
    expect(errors.splice(0)).toEqual([expect.any(TypeError)])
    expect((await (await other.send("Hi")).result()).text).toBe("Ok")
    expect((await (await thread.send("Hi")).result()).text).toBe("Ok")
  })
})

describe("every queue is bounded", () => {
  const refusals = async (attempts: Promise<unknown>[]) =>
    (await Promise.allSettled(attempts)).flatMap((outcome) =>
      outcome.status === "rejected" ? [outcome.reason.queue] : [],
    )

  it.each([
    ["steer", "steering messages"],
    ["queue", "queued turns"],
  ] as const)("input that is to %s", async (ifBusy, queue) => {
    const { thread, crash } = await openThread(() => [forever])
    await thread.send("Go")

    const refused = await refusals(Array.from({ length: 520 }, () => thread.send("More", { ifBusy })))
    expect(refused).toEqual([...Array(256).fill(queue), ...Array(8).fill("submissions")])
    await crash()
  })

  it("a subscriber that falls behind loses no durable event", async () => {
    const calls = Array.from({ length: 700 }, () => ({ tool: "look" }))
    const { runtime } = await open([calls, "word ".repeat(5000)], { tools: { look: spyTool() } })
    const thread = await runtime.start()
    const [ofThread, ofAll] = [runtime.events(thread.id), runtime.events()]
    await (await thread.send("Go")).result()

    for (const events of [ofThread, ofAll]) {
      const seen = await collect(events, ended)
      const cursors = seen.flatMap(({ cursor }) => cursor ?? [])
      expect(cursors.map((cursor) => sequenceOf(thread.id, cursor))).toEqual(
        Array.from({ length: 1406 }, (_, n) => n + 1),
      )
      expect(seen.length).toBeLessThan(2500)
    }
  })
})

it("a loaded thread does not read its history to take a turn", async () => {
  const { thread, faults } = await openThread(() => "Ok")
  await (await thread.send("1")).result()
  faults.log.length = 0
  await (await thread.send("2")).result()

  expect(faults.log.filter(({ name }) => ["records", "turns", "items", "journal"].includes(name))).toEqual([])
})
