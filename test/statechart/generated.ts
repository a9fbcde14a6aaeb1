// Runs a generated machine as a plain XState actor, and as a statechart that crashes, and compares the two.
import assert from "node:assert/strict"
import { setImmediate } from "node:timers/promises"
import fc from "fast-check"
import { assign, createActor, createMachine, fromPromise, raise } from "xstate"
import { fromWorkflow, statechart } from "../../src/index.ts"
import { crashTest } from "../../src/testing/index.ts"
import { SimulatedClock } from "../../src/testing/simulated-clock.ts"

const EVENTS = ["A", "B", "C.x", "C.y"]
const DELAYS = [1000, 2000, 3500, 70_000]

/** The same choices give the same machine. `waitFor(ms, fails)` is the logic of an actor that ends after that time. */
function machineOf(choices: number[], ran: string[], waitFor) {
  let at = 0
  const pick = (count: number) => choices[at++ % choices.length] % count
  const oneOf = (list) => list[pick(list.length)]
  const nodes = []

  function shape(id: string, depth: number, isRegion = false) {
    const type =
      depth === 0 || isRegion
        ? oneOf(["compound", "compound", depth < 2 ? "parallel" : "compound"])
        : depth > 2
          ? "atomic"
          : oneOf(["atomic", "atomic", "compound", "parallel"])
    const node = { id, type }
    nodes.push(node)
    if (type === "atomic") return node
    const names = type === "parallel" ? ["a", "b"] : ["a", "b", "c"].slice(0, 2 + pick(2))
    node.states = Object.fromEntries(
      names.map((name) => [name, shape(id + name, depth + 1, type === "parallel" && depth < 2)]),
    )
    if (type === "parallel") return node
    node.initial = "a"
    if (pick(3) === 0) nodes.push((node.states.f = { id: `${id}f`, type: "final" }))
    if (depth > 0 && pick(2) === 0)
      nodes.push((node.states.h = { id: `${id}h`, type: "history", history: oneOf(["shallow", "deep"]) }))
    return node
  }
  const root = shape("m", 0)

  const hasFuel = ({ context }) => context.fuel > 0
  const burn = assign({ fuel: ({ context }) => context.fuel - 1 })
  const noting = (what: string) => [
    assign({
      trace: ({ context, event }) => [
        ...context.trace,
        `${what} ${event.type} ${event.n ?? event.output ?? event.error?.message ?? ""}`,
      ],
    }),
    ({ context }) => void ran.push(`${context.trace.length} ${what}`),
  ]
  /** Those that need no signal burn fuel, so that every loop ends. */
  function transitionOf(from: string, burns = false) {
    const raises = pick(5) === 0
    const parity = pick(4)
    const isLimited = burns || raises
    return {
      target: pick(6) === 0 ? undefined : `#${oneOf(nodes.slice(1)).id}`,
      reenter: pick(4) === 0,
      guard: (args) => (!isLimited || hasFuel(args)) && (parity > 1 || args.context.trace.length % 2 === parity),
      actions: [
        ...(isLimited ? [burn] : []),
        ...noting(`from ${from}`),
        ...(raises ? [raise({ type: oneOf(EVENTS) }, { delay: oneOf([undefined, 1500]) })] : []),
      ],
    }
  }
  for (const node of nodes) {
    if (node.type === "history") continue
    if (pick(2) === 0) Object.assign(node, { entry: noting(`enter ${node.id}`), exit: noting(`exit ${node.id}`) })
    if (node.type === "final") continue
    node.on = Object.fromEntries(
      Array.from({ length: pick(3) }, () => [oneOf([...EVENTS, "C.*"]), transitionOf(node.id)]),
    )
    if (pick(6) === 0) node.always = transitionOf(node.id, true)
    if (pick(3) === 0) node.after = { [oneOf(DELAYS)]: transitionOf(node.id, true) }
    if (node.states && node !== root && pick(2) === 0) node.onDone = transitionOf(node.id, true)
    if (pick(4) > 0) continue
    // An actor and a timer that begin together never end together, since no order is promised for that.
    const src = waitFor(oneOf(DELAYS) + 1, pick(3) === 0)
    node.invoke = { src, onDone: transitionOf(node.id, true), onError: [transitionOf(node.id, true), {}] }
  }
  return createMachine({ ...root, context: { trace: [], fuel: 12 } })
}

const outcomeOf = (fails: boolean) => (fails ? Promise.reject(new Error("failed")) : "fine")

/** A signal waits while no active state names it, so that is how the plain actor is given its events. */
async function plainRun(choices, steps) {
  const [clock, ran, waiting, states] = [new SimulatedClock(0), [], [], []]
  // Timers that fall due together run one at a time, since a promise ends later than its timer.
  const due = []
  const oneByOne = {
    setTimeout(run, ms) {
      const timer = { run }
      clock.setTimeout(() => due.push(timer), ms)
      return timer
    },
    clearTimeout: (timer) => (timer.run = () => {}),
  }
  const waitFor = (ms, fails) =>
    fromPromise(() => new Promise((resolve) => oneByOne.setTimeout(() => resolve(outcomeOf(fails)), ms)))
  const actor = createActor(machineOf(choices, ran, waitFor), { clock: oneByOne }).start()
  const isNamed = ({ type }) =>
    actor.getSnapshot()._nodes.some(({ transitions }) => transitions.has(type) || transitions.has(`${type[0]}.*`))
  async function deliver() {
    await setImmediate()
    for (let at; actor.getSnapshot().status === "active" && (at = waiting.findIndex(isNamed)) >= 0;)
      actor.send(waiting.splice(at, 1)[0])
  }
  for (const { atMs, event } of steps) {
    while (clock.nextAtMs <= atMs) {
      clock.moveTo(clock.nextAtMs)
      while (due.length > 0) await deliver(due.shift().run())
    }
    clock.moveTo(atMs)
    await deliver(waiting.push(event))
    const { value, context } = actor.getSnapshot()
    states.push({ value, context })
  }
  actor.stop()
  return { states, ran }
}

async function compare(choices, moves, crashPoint) {
  let atMs = 0
  const steps = moves.map(([waitMs, type], n) => ({ atMs: (atMs += waitMs), event: { type, n } }))
  const expected = await plainRun(choices, steps)
  const [states, ran] = [[], []]
  const waitFor = (ms, fails) => fromWorkflow((_, { sleep }) => sleep("wait", ms).then(() => outcomeOf(fails)))
  let plays = 0
  const scenario = {
    options: { tasks: { chart: statechart(machineOf(choices, ran, waitFor)) }, nowMs: 0 },
    async play(runtime, { advance }) {
      plays++
      const { threadId, id } = await (await runtime.start({ key: "t" })).run("chart", null, { key: "r" })
      for (const [n, { event }] of steps.entries()) {
        await advance(moves[n][0])
        await runtime.signal(threadId, event.type, { n: event.n }, { key: `${event.n}` })
        await advance(0)
        states[n] ??= await runtime.chart(threadId, id)
      }
    },
    check() {
      assert.deepEqual(states, expected.states)
      if (plays === 1) return assert.deepEqual(ran, expected.ran)
      // The crash may lose the actions of the transitions that it has just stored, and no others.
      const first = expected.ran.findIndex((line, at) => line !== ran[at])
      const lost = expected.ran.length - ran.length
      assert.deepEqual(ran, first < 0 ? expected.ran : expected.ran.toSpliced(first, lost))
    },
  }
  // A point past the last one leaves the play undisturbed.
  await crashTest(() => scenario, { only: crashPoint, timeoutMs: 60_000 }).catch((error) =>
    assert(error.field === "only", error),
  )
}

export const checkGeneratedMachines = (numRuns: number, seed: number) =>
  fc.assert(
    fc.asyncProperty(
      fc.noShrink(fc.noBias(fc.array(fc.nat(9999), { minLength: 300, maxLength: 300 }))),
      fc.array(fc.tuple(fc.constantFrom(0, 700, 2000, 100_000), fc.constantFrom(...EVENTS)), {
        minLength: 4,
        maxLength: 10,
      }),
      fc.noBias(fc.integer({ min: 1, max: 50 })),
      compare,
    ),
    { numRuns, seed },
  )
