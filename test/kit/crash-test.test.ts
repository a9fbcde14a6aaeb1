import assert from "node:assert/strict"
import { randomUUID } from "node:crypto"
import { setTimeout } from "node:timers/promises"
import { describe, expect, it } from "vitest"
import { scriptedModel, subAgentTools, tool, workflow } from "../../src/index.ts"
import { crashTest } from "../../src/testing/index.ts"
import { failureOf, forever, lines, until } from "../support/runtime.ts"
import { DAY } from "../workflows/support.ts"

/** A claim with a step, a judgement, an approval, a webhook, a timer and a payment. `bug` plants one mistake. */
const claimWith = (bug?: string) => () => {
  const [payments, mails] = [new Set(), []]
  const claim = workflow({
    async run(_, { step, prompt, ask, receive, sleep }) {
      const total = await step(bug === "random name" ? `load ${randomUUID()}` : "load", () => 40, { repeatable: true })
      let verdict
      if (bug === "value from a closure") await step("judge", () => void (verdict = "fair"), { repeatable: true })
      else verdict = await prompt("judge", "Is it fair?")
      await ask("sign-off", { kind: "approval" })
      await receive("parcel", { timeoutMs: 14 * DAY })
      const pay = ({ idempotencyKey }) => void payments.add(bug === "ignores its key" ? randomUUID() : idempotencyKey)
      if (verdict === "fair") await step("refund", pay, { repeatable: bug !== "not repeatable" })
      if (bug === "effect outside a step") mails.push("sent")
      await sleep("cool-off", DAY)
      return total
    },
  })
  return {
    options: { model: scriptedModel(["fair"]), tasks: { claim }, patienceMs: 50, idleMs: Infinity },
    async play(runtime) {
      const thread = await runtime.start({ key: "thread" })
      const turn = await thread.run("claim", null, bug === "no key" ? {} : { key: "claim" })
      const { waiter } = await until(turn.events(), "waiter.opened")
      await runtime.answer(waiter.id, { decision: "accept" })
      await runtime.signal(thread.id, "parcel", {}, bug === "no key" ? {} : { key: "scan" })
      return turn.result()
    },
    check({ output, error }) {
      assert.equal(error?.message, undefined)
      assert(payments.size === 1, `${payments.size} payments`)
      assert(mails.length <= 1, `${mails.length} mails`)
      assert.equal(output, 40)
    },
  }
}

it("a correct agent passes at two points for each commit", async () => {
  const { crashPoints } = await crashTest(claimWith())

  expect(crashPoints).toBeGreaterThanOrEqual(20)
  expect(await failureOf(crashTest(claimWith(), { only: crashPoints + 1 }))).toMatchObject({
    message: expect.stringContaining(`this scenario has ${crashPoints} crash points`),
  })
})

it.each([
  ["ignores its key", "after step refund ran, before its result was stored", "check failed: 2 payments"],
  ["not repeatable", "after the start of step refund was stored, before it ran", "may or may not have taken effect"],
  ["random name", "after the start of step load", "is no longer called"],
  ["effect outside a step", "after step refund ran, before its result was stored", "2 mails"],
  ["value from a closure", "after storing the result of step judge", "check failed: 0 payments"],
  ["no key", "after storing the start of a turn", "a turn waits for approval of sign-off"],
])("a planted bug is caught: %s", async (bug, where, problem) => {
  const failure = await failureOf(crashTest(claimWith(bug)))

  expect(failure.message.split("\n")[0]).toContain(`crash point ${Number(failure.crashPoint)}, ${where}`)
  expect(failure.message).toContain(problem)
  expect((await failureOf(crashTest(claimWith(bug), { only: failure.crashPoint }))).crashPoint).toBe(failure.crashPoint)
})

it("a tool that is not repeatable never runs twice, and a script need not know where the crash falls", async () => {
  const paid = new Set()
  await crashTest(() => {
    let payments = 0
    const pay = tool({ description: "Pays", run: () => ++payments })
    return {
      options: { model: scriptedModel([["One moment.", { tool: "pay" }], "Done."]), tools: { pay } },
      play: async (runtime) => (await (await runtime.start({ key: "t" })).send("Pay", { key: "m" })).result(),
      check: ({ text }) => paid.add(`${payments} ${text}`),
    }
  })

  expect(paid).toEqual(new Set(["0 Done.", "1 Done."]))
})

it("a step that runs beside the crashing commit has ended before the next runtime opens", async () => {
  await crashTest(() => {
    const log = []
    const slow = () => (log.push("began"), setTimeout(10).then(() => log.push("ended")))
    const job = workflow({
      run: (_, { step }) =>
        Promise.all([step("slow", slow, { repeatable: true }), step("quick", () => 1, { repeatable: true })]),
    })
    return {
      options: { tasks: { job } },
      play: async (runtime) => (await (await runtime.start({ key: "t" })).run("job", null, { key: "r" })).result(),
      check: () => assert.match(log.join(" "), /^(began ended ?)+$/),
    }
  })
})

it("time stands still while play is busy with something else, and play can move it", async () => {
  const job = workflow({ run: (_, { receive }) => receive("go", { timeoutMs: 2 * DAY }) })
  const times = new Set()
  await crashTest(() => ({
    options: { tasks: { job }, nowMs: 0 },
    async play(runtime, { advance, now }) {
      const turn = await (await runtime.start({ key: "t" })).run("job", null, { key: "r" })
      await setTimeout(5)
      await advance(DAY)
      await runtime.signal(turn.threadId, "go", now(), { key: "s" })
      return turn.result()
    },
    check: ({ output }) => times.add(output),
  }))

  expect([...times]).toEqual([DAY])
})

describe("a play that hangs fails with what it was waiting for", () => {
  const hang = (run, play?, options?) =>
    failureOf(
      crashTest(
        () => ({
          options: { tasks: { job: workflow({ run }) }, patienceMs: 20 },
          play: play ?? (async (runtime) => (await (await runtime.start()).run("job")).result()),
          check() {},
        }),
        options,
      ),
    ).then(({ message }) => message.split("\n\n")[0])

  it.each([
    [(_, { ask }) => ask("sign-off", { kind: "approval" }), "a turn waits for approval of sign-off"],
    [(_, { receive }) => receive("parcel"), "a turn waits for signal parcel"],
    [(_, { step }) => step("stuck", forever), "step stuck has not returned"],
  ])("%#", async (run, reason) => {
    expect(await hang(run)).toBe(`without any crash\nplay hangs\n  ${reason}`)
  })

  it("or that it is not waiting for the runtime", async () => {
    expect(await hang(() => {}, forever, { timeoutMs: 20 })).toContain(
      "after 20 ms\n  it is not waiting for the runtime",
    )
  })
})

it("a check that hangs fails like a play", async () => {
  const scenario = {
    options: { tasks: { job: workflow({ run: (_, { receive }) => receive("parcel") }) }, patienceMs: 20 },
    play: async (runtime) => (await runtime.start()).run("job"),
    check: (turn) => turn.result(),
  }

  await expect(crashTest(() => scenario)).rejects.toThrow("check hangs\n  a turn waits for signal parcel")
})

it("a crash does not wait for a tool that waits for its sub-agent", async () => {
  const script = ({ input }) =>
    lines(input).at(-1) === "user: Go" ? { tool: "spawn_agent", input: { message: "Help" } } : "Done"
  await crashTest(() => ({
    options: { model: scriptedModel(script), tools: { agents: subAgentTools() }, patienceMs: Infinity },
    play: async (runtime) => (await (await runtime.start({ key: "t" })).send("Go", { key: "m" })).result(),
    check: async (_, runtime) => assert.equal((await runtime.list()).data.length, 2),
  }))
})

it("a play that stores nothing is refused, since it would prove nothing", async () => {
  expect(await failureOf(crashTest(() => ({ options: {}, play() {}, check() {} })))).toMatchObject({ field: "play" })
})
