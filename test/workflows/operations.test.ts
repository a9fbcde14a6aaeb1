import { describe, expect, it } from "vitest"
import * as z from "zod"
import { InvalidInput, OutcomeUnknown, workflow } from "../../src/index.ts"
import { failureOf, folder, forever, gate, lines, open, spyTool, until } from "../support/runtime.ts"
import { begin, caught, DAY, resultOf, untilAborted, waitOf } from "./support.ts"

describe("a run", () => {
  it("gets its parsed input, and its result is the output on every handle", async () => {
    const job = workflow({ input: z.object({ n: z.string().transform(Number) }), run: ({ n }) => ({ next: n + 1 }) })
    const { runtime, thread, turn } = await begin(job, { input: { n: "1" } })
    expect((await turn.result()).output).toEqual({ next: 2 })
    expect((await runtime.turn(thread.id, turn.id).result()).output).toEqual({ next: 2 })
    expect(await failureOf(thread.run("job", { n: 1 }))).toMatchObject({ _tag: "InvalidInput", field: "input" })
  })

  it("gets its schema's default for input that is left out", async () => {
    expect((await resultOf(workflow({ input: z.number().default(7), run: (n) => n }))).output).toBe(7)
  })

  it.each([null, undefined, 0])("may give %s", async (value) => {
    expect(await resultOf(() => value)).toMatchObject({ status: "completed" })
    expect((await resultOf(() => value)).output).toBe(value)
  })

  it("needs no model, and does not replay while its thread is loaded", async () => {
    let starts = 0
    const run = async (_, { sleep, step }) => {
      starts++
      await sleep("a", 30)
      await sleep("b", 1)
      return step("c", () => "done")
    }
    expect([(await resultOf(run, { model: undefined })).output, starts]).toEqual(["done", 1])
  })

  it("shows each attempt and wait as an item, and an open wait in history", async () => {
    const { runtime, thread, turn } = await begin(async (_, { step, receive, say, emit }) => {
      await step("flaky", ({ attempt }) => (attempt === 1 ? Promise.reject(new Error("no")) : 7), {
        retries: 1,
        retryDelayMs: 0,
      })
      await receive("parcel")
      void emit("plan", { type: "plan", id: "p", text: "A plan" })
      void say("tell", "Hello")
    })
    await waitOf(turn, "parcel")
    const { turns } = await runtime.read(thread.id, { includeTurns: true })
    expect(lines(turns[0].items)).toEqual(["flaky: failed", "flaky: completed", "parcel: inProgress"])
    expect(turns[0].items[0]).toMatchObject({
      namespace: "step",
      arguments: { attempt: 1 },
      contentItems: [{ text: "Error: no" }],
    })

    await runtime.signal(thread.id, "parcel")
    expect(lines((await turn.result()).items).slice(2)).toEqual(["parcel: completed", "plan", "agent: Hello"])
  })

  it("stores a result and the next start in one commit", async () => {
    const commitsOf = async (steps) => {
      const { turn } = await begin(async (_, { step }) => {
        for (let n = 0; n < steps; n++) await step(`s${n}`, () => n)
      })
      const commits = new Set()
      for await (const { cursor } of turn.events()) if (cursor) commits.add(cursor.slice(-12))
      return commits.size
    }
    expect((await commitsOf(15)) - (await commitsOf(5))).toBe(10)
  })

  it("aborts what is still running when it ends, and withdraws its waits", async () => {
    const [started, aborted] = [gate(), gate()]
    const { runtime, turn } = await begin((_, { step, sleep }) =>
      Promise.race([
        step("slow", (context) => (started.open(), untilAborted(context).finally(aborted.open))),
        sleep("long", DAY),
        step("quick", () => started.opened.then(() => "won")),
      ]),
    )
    expect((await turn.result()).output).toBe("won")
    await aborted.opened
    expect((await runtime.waiters({ kind: "timer" })).data).toEqual([])
  })

  it("goes on as a new run with continueAsNew", async () => {
    const run = async (n, { step, continueAsNew }) => (await step("same", () => {}), n < 3 ? continueAsNew(n + 1) : n)
    const { runtime, thread, turn } = await begin(run, { input: 1 })
    let result = await turn.result()
    while (result.nextTurnId) result = await runtime.turn(thread.id, result.nextTurnId).result()
    expect([result.output, (await runtime.turns(thread.id)).data.length]).toEqual([3, 3])
  })
})

describe("a step", () => {
  it("gives its result through JSON, and throws errors with their name or their class", async () => {
    const { output } = await resultOf(async (_, { step }) => {
      const thrown = (name, error) => step(name, () => Promise.reject(error)).catch((got) => got)
      const [own, ours] = [
        await thrown("a", new RangeError("far")),
        await thrown("b", new InvalidInput({ field: "f", problem: "p" })),
      ]
      const [date, nothing] = [await step("c", () => new Date(0)), await step("d", () => {})]
      return [
        own.name,
        own.message,
        own instanceof RangeError,
        ours instanceof InvalidInput,
        ours.field,
        typeof date,
        typeof nothing,
      ]
    })
    expect(output).toEqual(["RangeError", "far", false, true, "f", "string", "undefined"])
  })

  it("is retried after a durable wait, with the same key", async () => {
    const seen = []
    const fn = ({ attempt, idempotencyKey }) => (
      seen.push([attempt, idempotencyKey]),
      Promise.reject(new TypeError("no"))
    )
    const { turn } = await begin((_, { step }) => caught(step("pay", fn, { retries: 2, retryDelayMs: 5 })))
    expect(await waitOf(turn, "pay")).toMatchObject({ kind: "timer", durable: true })
    expect((await turn.result()).output).toBe("TypeError")
    expect(seen).toEqual([1, 2, 3].map((attempt) => [attempt, seen[0][1]]))
  })

  it.each([
    [{ retries: 1 }, 1],
    [{ repeatable: true }, 1],
    [{ repeatable: true, retries: 1 }, 2],
  ])("that times out has an unknown outcome: %j gives it %i attempts", async (options, attempts) => {
    let runs = 0
    const fn = () => (++runs === 1 ? forever() : Promise.reject(new Error("no")))
    const run = (_, { step }) =>
      step("pay", fn, { ...options, timeoutMs: 5, retryDelayMs: 0 }).catch((error) => error instanceof OutcomeUnknown)
    expect([(await resultOf(run)).output, runs]).toEqual([true, attempts])
  })

  it("may be a command, which gets no secret", async () => {
    const cwd = folder()
    const run = async (_, { exec }) => [
      await exec("shell", 'echo "$PWD $GIVEN $VITEST"; exit 3', { env: { GIVEN: "given" } }),
      await exec("plain", ["echo", "$HOME"]),
      await caught(exec("slow", "sleep 60", { timeoutMs: 20 })),
    ]
    const { output, items } = await resultOf(run, { defaults: { cwd } })
    expect(output).toEqual([
      { exitCode: 3, output: `${cwd} given \n` },
      { exitCode: 0, output: "$HOME\n" },
      "OutcomeUnknown",
    ])
    expect(lines(items)).toEqual(Array(3).fill("commandExecution"))
  })
})

describe("signals", () => {
  it("are each consumed once and in order, also those from before the first turn, and unread ones outlive a run", async () => {
    const job = workflow({
      run: async (_, { receive }) => [await receive("a", { topic: "t" }), await receive("b", { topic: "t" })],
    })
    const { runtime } = await open([], { tasks: { job } })
    const thread = await runtime.start()
    for (const n of [1, 1, 2, 3]) await runtime.signal(thread.id, "t", n, { key: `key-${n}` })
    expect((await (await thread.run("job")).result()).output).toEqual([1, 2])

    const second = await thread.run("job")
    await waitOf(second, "b")
    await runtime.signal(thread.id, "t", undefined, { turnId: second.id })
    expect((await second.result()).output).toEqual([3, {}])
    expect(await failureOf(runtime.signal(thread.id, "t", 5, { turnId: second.id }))).toMatchObject({
      _tag: "TurnNotFound",
    })
    expect(await failureOf(runtime.signal(thread.id, "t", 5, { key: "key-1" }))).toMatchObject({
      _tag: "KeyConflict",
      key: "key-1",
    })
  })

  it("give way to a timeout, and one that fails the schema is consumed", async () => {
    const schema = z.object({ weight: z.number() })
    const { runtime, thread, turn } = await begin(async (_, { receive }) => [
      await receive("none", { timeoutMs: 1 }),
      await caught(receive("bad", { topic: "t", schema })),
      await receive("good", { topic: "t", schema }),
    ])
    for (const weight of ["heavy", 2]) await runtime.signal(thread.id, "t", { weight })
    expect((await turn.result()).output).toEqual([null, "InvalidInput", { weight: 2 }])
  })

  it("are not swallowed by the loser of a race, which must be withdrawn first", async () => {
    const { runtime, thread, turn } = await begin(async (_, { receive, sleep }) => {
      const loser = new AbortController()
      const first = receive("first", { topic: "t", signal: loser.signal })
      await Promise.race([first, sleep("nap", 1)])
      const refused = await caught(receive("second", { topic: "t" }))
      loser.abort(new RangeError("lost"))
      return [refused, ...(await Promise.all([receive("third", { topic: "t" }), caught(first)]))]
    })
    await waitOf(turn, "third")
    await runtime.signal(thread.id, "t", 1)
    expect((await turn.result()).output).toEqual(["InvalidInput", 1, "RangeError"])
  })
})

describe("waits", () => {
  it("are listed only by their kind, take no answer and set no flag", async () => {
    const { runtime, thread, turn } = await begin((_, { sleep, receive }) =>
      Promise.all([sleep("nap", DAY), receive("parcel")]),
    )
    const waiters = [await waitOf(turn, "nap"), await waitOf(turn, "parcel")]
    expect((await runtime.waiters()).data).toEqual([])
    for (const waiter of waiters) {
      expect((await runtime.waiters({ kind: waiter.kind })).data).toEqual([waiter])
      expect(await failureOf(runtime.answer(waiter.id, { signalId: "x" }))).toMatchObject({ _tag: "InvalidInput" })
    }
    expect((await runtime.read(thread.id)).status).toEqual({ type: "active", activeFlags: [] })
  })

  it("are withdrawn by a signal that aborts while the run is parked", async () => {
    const run = (_, { sleep }) => caught(sleep("nap", DAY, { signal: AbortSignal.timeout(30) }))
    expect((await resultOf(run)).output).toBe("TimeoutError")
  })

  it("give an answer with who gave it, or null at the timeout", async () => {
    const { runtime, turn } = await begin(async (_, { ask }) => [
      await ask("late", { kind: "userInput", questions: [{ id: "q", question: "Why?" }] }, { timeoutMs: 1 }),
      await ask("sign-off", { kind: "approval", reason: "Refund?" }),
    ])
    const waiter = await waitOf(turn, "sign-off")
    expect(waiter).toMatchObject({ kind: "approval", reason: "Refund?", item: { id: waiter.callId } })
    await runtime.answer(waiter.id, { decision: "acceptForSession" }, { by: "ada", reason: "Fine" })
    expect((await turn.result()).output).toEqual([null, { decision: "accept", by: "ada", reason: "Fine" }])
  })
})

describe("the model", () => {
  it("answers prompts by turns, with its tools and approvals, and `maxSteps` counts for each", async () => {
    const look = spyTool({ needsApproval: true })
    const run = (_, { prompt }) =>
      Promise.all([prompt("a", "First"), prompt("b", "Second", { output: z.object({ fair: z.boolean() }) })])
    const script = [{ tool: "look" }, "One", { tool: "none" }, '{"fair":true}']
    const { runtime, turn, model } = await begin(run, { script, tools: { look }, maxSteps: 2 })
    await runtime.answer((await waitOf(turn, "look")).id, { decision: "accept" })
    expect((await turn.result()).output).toEqual(["One", { fair: true }])
    expect(lines(model.requests[2].input)).toEqual([
      "user: First",
      "call look",
      "output: ok",
      "assistant: One",
      "user: Second",
    ])
  })

  it("leaves no approval open when its prompt is withdrawn", async () => {
    const run = async (_, { prompt, receive }) => {
      const stop = new AbortController()
      await Promise.race([prompt("a", "First", { signal: stop.signal }), receive("stop")])
      stop.abort()
      return prompt("b", "Second")
    }
    const look = spyTool({ needsApproval: true })
    const { runtime, thread, turn } = await begin(run, { script: [{ tool: "look" }, "Two"], tools: { look } })
    const { id } = await waitOf(turn, "look")
    await runtime.signal(thread.id, "stop")
    const { resolution } = await until(turn.events(), "waiter.resolved", ({ waiter }) => waiter.id === id)
    expect([resolution.status, (await turn.result()).output, look.runs]).toEqual(["cancelled", "Two", []])
  })

  it("answers as a sub-agent with settings of its own, which is then closed", async () => {
    const script = ({ instructions }) => (instructions === "Fail" ? new Error("down") : '{"n":1}')
    const run = async (_, { agent }) => [
      await agent("a", "Count", { output: z.object({ n: z.number() }) }),
      await caught(agent("b", "Count", { instructions: "Fail" })),
      await caught(agent("c", "Count", { tools: ["unknown"] })),
    ]
    const { runtime, thread, turn } = await begin(run, { script, maxRunning: 1 })
    expect((await turn.result()).output).toEqual([{ n: 1 }, "AgentFailed", "InvalidInput"])
    expect((await runtime.list({ parentThreadId: thread.id })).data).toHaveLength(2)
    expect(await runtime.loaded()).toEqual([thread.id])
  })
})

describe("bad use fails with its cause", () => {
  const many = (count, call) => async (_, context) => {
    for (let n = 0; n < count; n++) await call(context, `n${n}`)
  }
  it.each([
    [
      "a name used twice",
      async (_, { step }) => [await step("a", () => 1), await step("a", () => 2)],
      /already has an operation named "a"/,
    ],
    ["a BigInt", (_, { step }) => step("a", () => ({ id: 1n }), { retries: 9 }), /result of the step "a".*BigInt/],
    ["a Map", (_, { step }) => step("a", () => [new Map([[1, 2]])]), /Map, which is not JSON/],
    ["a large result", (_, { step }) => step("a", () => "x".repeat(2 ** 22)), /4 MiB/],
    ["a run's result that is not JSON", () => () => {}, /result of the workflow "job"/],
    ["an operation in a step", (_, { step, sleep }) => step("a", () => sleep("b", 1)), /inside a step/],
    ["awaiting something else", () => forever(), /awaits something that is no operation/],
    ["a misspelt option", (_, { step }) => step("a", () => 1, { repeatible: true }), /repeatible/],
    ["a prompt without a model", (_, { prompt }) => prompt("a", "Hi"), /model/],
    ["too many calls", many(Infinity, ({ step }) => caught(step("", () => 1))), /at most 10000 operations/],
  ])("%s", async (_, run, cause) => {
    expect((await resultOf(run, { model: undefined })).error.message).toMatch(cause)
  })

  it("a payload that is null or too large", async () => {
    const { runtime, thread } = await begin(() => {})
    await expect(runtime.signal(thread.id, "t", null)).rejects.toThrow("must not be null")
    await expect(runtime.signal(thread.id, "t", "x".repeat(2 ** 22))).rejects.toThrow("4 MiB")
  })
})
