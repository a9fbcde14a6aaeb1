import { describe, expect, it } from "vitest"
import { assign, createMachine, enqueueActions, fromCallback, fromPromise, sendTo, setup, spawnChild } from "xstate"
import { fromWorkflow, scriptedModel, statechart, workflow } from "../../src/index.ts"
import { checkReplay, crashTest, pause, testRuntime } from "../../src/testing/index.ts"
import { failureOf, lines, open, turnsOf } from "../support/runtime.ts"
import { DAY } from "../workflows/support.ts"
import { checkGeneratedMachines } from "./generated.ts"

const chartOf = (config, actors = {}) => statechart(setup({ actors }).createMachine({ id: "order", ...config }))

async function begin(chart, { input, ...options } = {}) {
  const errors = []
  const kit = await testRuntime({ tasks: { chart }, onError: (error) => errors.push(error), ...options })
  const thread = await kit.runtime.start()
  const { id } = await thread.run("chart", input)
  return Object.assign(kit, {
    thread,
    errors,
    chart: () => kit.runtime.chart(thread.id, id),
    state: () => kit.advance(0).then(async () => (await kit.chart()).value),
    signal: (...args) => kit.runtime.signal(thread.id, ...args),
    result: () => kit.runtime.turn(thread.id, id).result(),
  })
}

it("generated machines that crash act as plain actors do", () => checkGeneratedMachines(12, 1))

it("input goes in, output comes out, and the state can be read at once, while unloaded and after the end", async () => {
  const chart = chartOf({
    context: ({ input }) => ({ total: input.total }),
    output: ({ context }) => context.total,
    initial: "unpaid",
    states: {
      unpaid: {
        on: {
          PAID: { target: "paid", actions: assign({ total: ({ context, event }) => context.total - event.amount }) },
        },
      },
      paid: { type: "final" },
    },
  })
  await using kit = await begin(chart, { input: { total: 50 } })
  const unpaid = { value: "unpaid", context: { total: 50 } }

  expect(await kit.chart()).toEqual(unpaid)
  await kit.restart({ tasks: {} })
  expect([await kit.chart(), await kit.runtime.loaded()]).toEqual([unpaid, []])
  await kit.restart({ tasks: { chart } })
  await kit.signal("PAID", { amount: 40, type: "OTHER" })
  expect((await kit.result()).output).toBe(10)
  await (await kit.runtime.resume(kit.thread.id)).run("chart", { total: 1 })
  expect(await kit.chart()).toEqual({ value: "paid", context: { total: 10 } })
})

it("a load runs no guard, assign or action again", async () => {
  const calls = []
  const note = (name, value?) => () => (calls.push(name), value)
  await using kit = await begin(
    chartOf({
      context: note("context", {}),
      entry: [assign(note("assign", {})), note("action")],
      initial: "a",
      states: { a: { always: { guard: note("guard", true), target: "b" } }, b: { on: { GO: "c" } }, c: {} },
    }),
  )
  await kit.advance(DAY)
  await kit.signal("GO")

  expect([await kit.state(), calls]).toEqual(["c", ["context", "assign", "guard", "action"]])
})

it("a signal waits until a state names it, and is dropped if it is refused or is no object", async () => {
  await using kit = await begin(
    chartOf({
      initial: "a",
      states: {
        a: { on: { GO: { guard: ({ event }) => event.ok, target: "b" } } },
        b: { on: { SHIP: "c", GO: "a" } },
        c: {},
      },
    }),
  )
  for (const [topic, payload] of [["SHIP"], ["GO", { ok: false }], ["GO", 7]]) await kit.signal(topic, payload)
  expect(await kit.state()).toBe("a")
  await kit.signal("GO", { ok: true })

  expect(await kit.state()).toBe("c")
  expect(await failureOf(kit.signal("xstate.done.actor.x"))).toMatchObject({ _tag: "InvalidInput", field: "topic" })
})

describe("an invoked promise is a step", () => {
  const charging = (charge) =>
    chartOf(
      {
        context: {},
        initial: "charging",
        states: {
          charging: {
            invoke: {
              src: "charge",
              input: { cents: 4 },
              onDone: "paid",
              onError: { target: "unsure", actions: assign({ error: ({ event }) => event.error }) },
            },
            on: { CANCEL: "cancelled" },
          },
          paid: {},
          unsure: {},
          cancelled: {},
        },
      },
      { charge: fromPromise(charge) },
    )

  it("that a crash cuts off does not run again, and goes to onError", async () => {
    const [inputs, bank] = [[], pause()]
    await using kit = await begin(charging(({ input }) => (inputs.push(input), bank.here())))
    await bank.reached
    await kit.restart()

    expect([await kit.state(), inputs]).toEqual(["unsure", [{ cents: 4 }]])
    expect((await kit.chart()).context.error).toMatchObject({
      name: "OutcomeUnknown",
      message: expect.stringContaining('"charge"'),
    })
  })

  it("that is aborted when its state is left", async () => {
    const [signals, bank] = [[], pause()]
    await using kit = await begin(charging(({ signal }) => (signals.push(signal), bank.here())))
    await bank.reached
    await kit.signal("CANCEL")
    await kit.advance(0)
    bank.release()

    expect([await kit.state(), signals[0].aborted]).toEqual(["cancelled", true])
  })
})

describe("a state's workflow", () => {
  function booking() {
    const log = []
    const book = fromWorkflow(async (_, { step, ask, prompt, receive }) => {
      const key = await step("hold", ({ idempotencyKey }) => (log.push(idempotencyKey), log.length))
      try {
        await Promise.all([ask("sign-off", { kind: "approval" }), receive("paid")])
        return await prompt("thank", "Thank them")
      } catch (error) {
        const release = ({ attempt }) =>
          attempt === 1 ? Promise.reject(new Error("busy")) : log.push(`release ${key} ${error.name}`)
        await step("release", release, { cleanup: true, retries: 1, retryDelayMs: DAY })
        throw error
      }
    })
    const chart = chartOf({
      context: {},
      output: ({ context }) => context.text,
      initial: "booking",
      states: {
        booking: {
          invoke: { src: book, onDone: { target: "over", actions: assign({ text: ({ event }) => event.output }) } },
          on: { AGAIN: { target: "booking", reenter: true }, QUIT: "over", "*": {} },
        },
        over: { type: "final" },
      },
    })
    return { log, chart }
  }

  it("has every operation, starts afresh with its state, and compensates across a crash once that is left", async () => {
    const { log, chart } = booking()
    await using kit = await begin(chart, { model: scriptedModel(["Thanks"]) })
    await kit.advance(0)
    await kit.signal("AGAIN")
    await kit.advance(0)
    await kit.restart()
    const { data } = await kit.runtime.waiters()
    await kit.runtime.answer(data[0].id, { decision: "accept" })
    await kit.signal("paid")
    await kit.advance(DAY)

    expect(data.map(({ tool }) => tool)).toEqual(["sign-off"])
    expect([(await kit.result()).output, new Set(log).size, log[2], kit.errors]).toEqual([
      "Thanks",
      3,
      "release 1 AbortError",
      [],
    ])
  })

  it("compensates when the turn is interrupted", async () => {
    const { log, chart } = booking()
    await using kit = await begin(chart)
    await kit.advance(0)
    await Promise.all([kit.thread.interrupt(), kit.advance(DAY)])

    expect([(await kit.result()).status, log[1], (await kit.chart()).value]).toEqual([
      "interrupted",
      "release 1 Interrupted",
      "booking",
    ])
  })
})

it("a chart keeps no more in its journal after many transitions than after one", async () => {
  const { runtime, faults } = await open([], {
    tasks: {
      chart: chartOf({
        initial: "a",
        states: {
          a: { after: { [DAY]: "a" }, on: { GO: { target: "a", reenter: true }, END: "z" } },
          z: { type: "final" },
        },
      }),
    },
  })
  const turn = await (await runtime.start()).run("chart")
  for (const topic of [...Array(30).fill("GO"), "END"]) await runtime.signal(turn.threadId, topic)
  await turn.result()

  const names = new Set()
  const sizes = faults.log
    .filter(({ name }) => name === "commit")
    .map(({ args }) => {
      for (const [name, value] of Object.entries(args[2].journal.entries))
        names[value === null ? "delete" : "add"](name)
      return names.size
    })
  expect(Math.max(...sizes)).toBeLessThan(12)
})

it("a chart can be a tool, and its history shows its transitions", async () => {
  const machine = createMachine({
    output: "Shipped",
    initial: "a",
    states: { a: { after: { 1000: "b" } }, b: { type: "final" } },
  })
  const model = scriptedModel([{ tool: "ship" }, "Done"])
  await using kit = await testRuntime({ model, tools: { ship: statechart(machine, { description: "Ships" }) } })
  const turn = await (await kit.runtime.start()).send("Ship")
  await kit.advance(0)
  expect((await kit.runtime.chart(turn.threadId, turn.id)).value).toBe("a")
  await kit.advance(1000)

  expect(lines(model.requests[1].input).at(-1)).toBe("output: Shipped")
  const [{ items }] = await turnsOf(kit.runtime, turn.threadId)
  expect(items.filter(({ namespace }) => namespace === "transition").map((item) => item.arguments.state)).toEqual([
    "a",
    "b",
  ])
})

describe("a deploy", () => {
  const waiting = { initial: "a", states: { a: { on: { GO: "b" } }, b: {} } }

  it("that takes a new event in the stored state is heard once the run is loaded", async () => {
    await using kit = await begin(chartOf(waiting))
    await kit.advance(0)
    await kit.restart({ tasks: { chart: chartOf({ ...waiting, on: { NEW: ".b" } }) } })
    await kit.signal("NEW")
    await kit.runtime.resume(kit.thread.id)

    expect(await kit.state()).toBe("b")
  })

  it.each([
    [{ initial: "c", states: { c: {} } }, "no longer has the state order.a"],
    [{ initial: "a", states: { a: { initial: "x", states: { x: {} } } } }, "order.a.x is new"],
  ])("that has no place for the stored state strands the run (%#)", async (config, problem) => {
    await using kit = await begin(chartOf(waiting))
    await kit.advance(0)
    expect(await checkReplay({ store: kit.store, tasks: { chart: chartOf(waiting) } })).toEqual({ turns: 1 })
    await expect(checkReplay({ store: kit.store, tasks: { chart: chartOf(config) } })).rejects.toThrow(problem)
    await kit.restart({ tasks: { chart: chartOf(config) } })
    await kit.signal("GO")
    expect([await kit.state(), kit.errors]).toMatchObject(["a", [{ _tag: "ReplayMismatch" }]])

    await kit.restart({ tasks: { chart: chartOf(waiting) } })
    expect(await kit.state()).toBe("b")
  })

  const actors = Object.fromEntries(["approve", "fraud"].map((t) => [t, fromWorkflow((_, { receive }) => receive(t))]))
  const inA = (a) => chartOf({ initial: "a", states: { a, b: {} } }, actors)

  it.each([
    [{ invoke: { src: "approve" } }, { invoke: [{ src: "fraud" }, { src: "approve" }] }, "no longer invokes approve"],
    [{ invoke: { src: "approve" } }, { invoke: { id: "x", src: "approve" } }, "with the id 0.order.a"],
    [{ after: { 7000: "b" } }, { after: { 3000: "b" } }, "no longer has the delay 7000 of order.a"],
  ])(
    "that would lose or mistake an actor's or a timer's event strands the run (%#)",
    async (before, after, problem) => {
      await using kit = await begin(inA(before))
      await kit.advance(0)

      await expect(checkReplay({ store: kit.store, tasks: { chart: inA(after) } })).rejects.toThrow(problem)
    },
  )

  it("may change a named delay, and the running timer keeps its deadline", async () => {
    const machine = createMachine({ initial: "a", states: { a: { after: { deadline: "b" } }, b: {} } })
    const chartWith = (deadline) => statechart(machine.provide({ delays: { deadline } }))
    await using kit = await begin(chartWith(7 * DAY))
    await kit.advance(0)
    await kit.restart({ tasks: { chart: chartWith(DAY) } })
    await kit.advance(6 * DAY)
    expect(await kit.state()).toBe("a")
    await kit.advance(DAY)
    expect(await kit.state()).toBe("b")
  })

  it("may remove a state that was left, with its actor and its history", async () => {
    const a = { invoke: { src: "approve" }, on: { GO: "b" }, initial: "x", states: { x: {}, h: { type: "history" } } }
    await using kit = await begin(inA(a))
    await kit.signal("GO")
    await kit.advance(0)
    const chart = chartOf({ initial: "b", states: { b: {} } })

    expect(await checkReplay({ store: kit.store, tasks: { chart } })).toEqual({ turns: 1 })
  })
})

it("onError gets the plain fields of what a promise threw, and none of its objects", async () => {
  const thrown = Object.assign(new RangeError("gone"), { status: 404, code: "E", request: { key: "secret" } })
  const src = fromPromise(({ self }) => Promise.reject(Object.assign(thrown, { actor: self.id })))
  const onError = { guard: ({ event }) => event.error.status === 404, actions: assign(({ event }) => event) }
  await using kit = await begin(chartOf({ context: {}, invoke: { id: "load", src, onError } }))
  await kit.advance(0)

  const error = { name: "RangeError", message: "gone", status: 404, code: "E", actor: "load" }
  expect((await kit.chart()).context.error).toEqual(error)
})

it.each([[() => 1], [(_, { say }) => say("hello", "Hello")]])(
  "a loop through an actor that never waits still takes signals (%#)",
  async (run) => {
    const again = { target: "work", reenter: true, actions: assign({ n: ({ context }) => context.n + 1 }) }
    const onDone = [{ guard: ({ context }) => context.n < 200, ...again }, { target: "spent" }]
    const work = { invoke: { src: fromWorkflow(run), onDone }, on: { STOP: "stopped" } }
    await using kit = await begin(
      chartOf({ context: { n: 0 }, initial: "work", states: { work, stopped: {}, spent: {} } }),
    )
    await kit.signal("STOP")

    expect(await kit.state()).toBe("stopped")
  },
)

it("a chart that fails lets its actors compensate first, wherever it crashes", () =>
  crashTest(() => {
    let isHeld = false
    const src = fromWorkflow(async (_, { step, sleep }) => {
      await step("hold", () => (isHeld = true), { repeatable: true })
      await sleep("keep", DAY).finally(() => step("free", () => (isHeld = false), { cleanup: true, repeatable: true }))
    })
    const chart = chartOf({ invoke: { src }, after: { 1000: { guard: () => JSON.parse("{") } } })
    return {
      options: { tasks: { chart }, onError() {} },
      play: async (runtime) => (await (await runtime.start({ key: "t" })).run("chart", null, { key: "r" })).result(),
      check: ({ error }) => expect([error.message, isHeld]).toEqual([expect.stringContaining("JSON"), false]),
    }
  }))

describe("what cannot be durable", () => {
  const promise = fromPromise(async () => 1)

  it.each([
    [{ invoke: { src: fromCallback(() => {}) } }, "invokes an actor that cannot be stored"],
    [{ invoke: { src: createMachine({}) } }, "invokes an actor that cannot be stored"],
    [{ invoke: { src: "missing" } }, 'invokes "missing"'],
    [{ invoke: { src: promise, onSnapshot: {} } }, "has onSnapshot"],
    [{ entry: spawnChild(promise) }, "spawns an actor"],
    [{ on: { GO: { actions: sendTo("other", { type: "X" }) } } }, "sends an event"],
    [{ always: { guard: () => false, actions: sendTo("other", { type: "X" }) } }, "sends an event"],
  ])("is refused at once, with the state's name (%#)", (state, problem) => {
    expect(() => chartOf({ initial: "a", states: { a: state } })).toThrow(`the state order.a ${problem}`)
  })

  it.each([
    [assign({ at: () => new Date() }), 'its "at" is an instance of Date'],
    [assign({ list: () => [undefined] }), 'its "0" is undefined'],
    [assign({ call: () => ({ back() {} }) }), 'its "back" is a function'],
    [assign({ child: ({ spawn }) => spawn(promise) }), "spawns an actor"],
    [enqueueActions(({ enqueue }) => enqueue.spawnChild(promise, { id: "x" })), "spawns an actor"],
    [assign(() => JSON.parse("{")), "JSON"],
  ])("otherwise fails the turn before its transition is stored (%#)", async (action, problem) => {
    const ran = []
    await using kit = await begin(
      chartOf({ initial: "a", states: { a: { on: { GO: "b" } }, b: { entry: [() => ran.push(1), action] } } }),
    )
    await kit.signal("GO")

    expect((await kit.result()).error.message).toContain(problem)
    expect([await kit.state(), ran]).toEqual(["a", []])
  })

  it.each([
    [{ entry: ({ self }) => self.send({ type: "X" }) }, "calls self.send"],
    [{ entry: enqueueActions(({ self, enqueue }) => enqueue(() => self.send({ type: "X" }))) }, "calls self.send"],
    [{ invoke: { src: fromPromise(() => Promise.reject(new Error("no bank"))) } }, "no bank"],
  ])("an action that throws, or an error that no state takes, fails the turn (%#)", async (state, problem) => {
    await using kit = await begin(chartOf({ initial: "a", states: { a: state } }))

    expect((await kit.result()).error.message).toContain(problem)
  })
})

it("chart() says why a turn has no state", async () => {
  await using kit = await begin(workflow({ run: (_, { sleep }) => sleep("nap", DAY) }))
  const queued = await kit.thread.run("chart")

  await expect(kit.chart()).rejects.toThrow("runs no statechart")
  await expect(kit.runtime.chart(kit.thread.id, queued.id)).rejects.toThrow("is queued")
  expect(await failureOf(kit.runtime.chart(kit.thread.id, "nothing"))).toMatchObject({ _tag: "TurnNotFound" })
})
