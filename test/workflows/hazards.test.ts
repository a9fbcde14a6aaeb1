// Orders of events, limits and deploys under which a run could hang, lose a signal or replay differently.
import { randomUUID } from "node:crypto"
import { setTimeout } from "node:timers/promises"
import { describe, expect, it } from "vitest"
import * as z from "zod"
import { workflow } from "../../src/index.ts"
import { testRuntime } from "../../src/testing/index.ts"
import { gate, lines, open, spyTool, until } from "../support/runtime.ts"
import { begin, caught, DAY, restart, resultOf, waitOf } from "./support.ts"

it("signals that came before a deadline all beat it, however late the run is loaded", async () => {
  async function run(_, { sleep, receive }) {
    const [votes, deadline] = [[], sleep("deadline", DAY)]
    for (let vote; (vote = await Promise.race([receive(`vote ${votes.length}`, { topic: "vote" }), deadline]));)
      votes.push(vote)
    return votes
  }
  const tasks = { job: workflow({ run }) }
  await using kit = await testRuntime({ tasks })
  const { threadId, id } = await (await kit.runtime.start()).run("job")
  await kit.advance(0)
  await kit.restart({ tasks: {} })
  for (const vote of [1, 2, 3]) await kit.runtime.signal(threadId, "vote", vote)
  await kit.advance(2 * DAY)
  await kit.restart({ tasks })

  expect((await kit.runtime.turn(threadId, id).result()).output).toEqual([1, 2, 3])
})

it.each([
  ["agent", (_, { agent }) => Promise.all([agent("a", "Go"), agent("b", "Go")])],
  ["a background tool", (_, { prompt }) => prompt("p", "Call")],
])("runs that fill maxLoaded all get room for the sub-agents of %s", async (_, work) => {
  const all = gate()
  const job = workflow({
    run: (input, context) => context.step("meet", () => all.opened).then(() => work(input, context)),
  })
  const later = workflow({ description: "Later", background: true, run() {} })
  const script = ({ input }) => (lines(input).at(-1) === "user: Call" ? { tool: "later" } : "Done")
  const { runtime } = await open(script, { tasks: { job }, tools: { later }, maxLoaded: 3 })
  const turns = await Promise.all([1, 2, 3].map(async () => (await runtime.start()).run("job")))
  all.open()

  for (const turn of turns) expect((await turn.result()).status).toBe("completed")
})

describe.each(["prompt", "agent"])("a workflow that the model of %s has called compensates", (way) => {
  function booking() {
    const [log, held] = [[], gate()]
    const book = workflow({
      description: "Books a seat",
      async run(_, { step, receive }) {
        await step("hold", () => (log.push("hold"), held.open()))
        const release = ({ attempt }) => (attempt === 1 ? Promise.reject(new Error("busy")) : log.push("release"))
        await receive("paid").finally(() => step("release", release, { cleanup: true, retries: 1, retryDelayMs: 5 }))
      },
    })
    return { log, held: held.opened, options: { script: [{ tool: "book" }], tools: { book } } }
  }

  it("before an interrupt resolves", async () => {
    const { log, held, options } = booking()
    const { thread } = await begin((_, context) => context[way]("go", "Book"), options)
    await held
    await thread.interrupt()

    expect(log).toEqual(["hold", "release"])
  })

  it("before its withdrawal throws", async () => {
    const { log, held, options } = booking()
    const { runtime, thread, turn } = await begin(async (_, context) => {
      const race = new AbortController()
      void context.receive("stop").then(() => race.abort())
      return [await caught(context[way]("go", "Book", { signal: race.signal })), await context.step("log", () => log)]
    }, options)
    await held
    await runtime.signal(thread.id, "stop")

    expect((await turn.result()).output).toEqual(["AbortError", ["hold", "release"]])
  })
})

it("a default that a schema computes is the same in a replay", async () => {
  const schema = z.object({ id: z.string().default(randomUUID), at: z.coerce.date().default(() => new Date()) })
  const seen = []
  const job = workflow({
    input: schema,
    async run(input, { receive }) {
      seen.push([input, await receive("first", { schema })])
      await receive("second")
    },
  })
  const first = await begin(job, { input: {} })
  await first.runtime.signal(first.thread.id, "first")
  await waitOf(first.turn, "second")
  const { runtime, turn } = await restart(first, job)
  await runtime.signal(turn.threadId, "second")
  await turn.result()

  expect(seen).toEqual([seen[0], seen[0]])
})

it("a schema may really wait", async () => {
  const schema = z.number().refine(() => setTimeout(1, true))
  const { runtime, thread, turn } = await begin((_, { receive }) => receive("count", { schema }))
  await runtime.signal(thread.id, "count", 3)

  expect((await turn.result()).output).toBe(3)
})

it("a prompt that has begun goes on before one that a deploy has put beside it", async () => {
  const tools = { look: spyTool({ needsApproval: true }) }
  const first = await begin((_, { prompt }) => prompt("old", "Old"), { script: [{ tool: "look" }], tools })
  const { id } = await waitOf(first.turn, "look")
  const both = (_, { prompt }) => Promise.all([prompt("new", "New"), prompt("old", "Old")])
  const script = ({ input }) => lines(input).findLast((line) => line.startsWith("user"))
  const { runtime, turn } = await restart(first, both, { script, tools })
  await runtime.answer(id, { decision: "accept" })

  expect((await turn.result()).output).toEqual(["user: New", "user: Old"])
})

it("a parked run that goes on for something that is no operation fails at once", async () => {
  const other = gate()
  const { turn } = await begin((_, { receive }) => Promise.race([receive("never"), other.opened]))
  await waitOf(turn, "never")
  other.open()

  expect((await turn.result()).error.message).toContain("awaits something that is no operation")
})

it("an operation inside a step is refused, also while another step's result is delivered", async () => {
  const { output } = await resultOf(async (_, { step }) => {
    const shared = gate()
    const late = (ticks) => async () => {
      await shared.opened
      for (let n = 0; n < ticks; n++) await Promise.resolve()
      return caught(step(`inner ${ticks}`, () => "ran"))
    }
    const outer = [5, 10, 20, 40, 80].map((ticks) => step(`outer ${ticks}`, late(ticks)))
    await step("open", shared.open)
    return [...new Set(await Promise.all(outer))]
  })

  expect(output).toEqual(["InvalidInput"])
})

it("a queued message runs between the rounds of a loop, which keeps its place in its line", async () => {
  const job = workflow({
    concurrency: 1,
    run: (rounds, { receive, continueAsNew }) => receive("go").then(() => rounds > 1 && continueAsNew(rounds - 1)),
  })
  const { runtime, thread, turn } = await begin(job, { input: 2, script: ["Hello"] })
  await waitOf(turn, "go")
  const rival = await runtime.start()
  await rival.run("job", 1)
  const message = await thread.send("Hi", { ifBusy: "queue" })
  await runtime.signal(thread.id, "go")

  expect((await message.result()).text).toBe("Hello")
  await until(runtime.turn(thread.id, (await turn.result()).nextTurnId).events(), "waiter.opened")
  expect((await runtime.waiters({ kind: "signal" })).data.map(({ threadId }) => threadId)).toEqual([thread.id])
})

it("a replay that throws before it reaches a stored operation is stranded, with that error", async () => {
  const first = await begin((_, { sleep }) => sleep("nap", DAY))
  await waitOf(first.turn, "nap")
  const reported = gate()
  const { runtime } = await restart(first, () => Promise.reject(new Error("no field")), { onError: reported.open })
  await runtime.resume(first.thread.id)

  expect((await reported.opened).message).toContain("the code throws first: no field")
})
