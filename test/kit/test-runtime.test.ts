import { readdirSync } from "node:fs"
import { setTimeout } from "node:timers/promises"
import { expect, it } from "vitest"
import { ModelFailed, scriptedModel, tool, workflow } from "../../src/index.ts"
import { pause, testRuntime } from "../../src/testing/index.ts"
import { DURABLE_STORES, failureOf, folder, turnsOf, until } from "../support/runtime.ts"
import { caught, DAY, untilAborted } from "../workflows/support.ts"

async function begin(run, options = {}, start = {}) {
  const kit = await testRuntime({ tasks: { job: workflow({ run }) }, ...options })
  const thread = await kit.runtime.start(start)
  const turn = await thread.run("job")
  return Object.assign(kit, { thread, result: () => kit.runtime.turn(thread.id, turn.id).result() })
}

it.each([
  ["in memory", () => [{}]],
  ["on a file", () => [{ store: DURABLE_STORES.sqlite() }]],
  ["on an ephemeral thread", () => [{}, { ephemeral: true }]],
])("a month %s passes with a stop at each time that falls due, and not a moment early", async (_, given) => {
  const [[options, start], days] = [given(), []]
  await using kit = await begin(
    async (_, { step, sleep, receive }) => {
      for (const n of [1, 2])
        await sleep(`nap ${n}`, 7 * DAY).then(() => step(`note ${n}`, () => days.push(kit.now() / DAY)))
      await receive("never", { timeoutMs: 16 * DAY })
      await step("end", () => days.push(kit.now() / DAY))
    },
    { ...options, nowMs: 0 },
    start,
  )

  await kit.advance(30 * DAY - 1)
  expect(days).toEqual([7, 14])
  await kit.advance(1)
  expect(days).toEqual([7, 14, 30])
})

it("time waits for a step's own timer, which is left alone", async () => {
  await using kit = await begin(async (_, { step, sleep }) => {
    await step("slow", () => setTimeout(30), { timeoutMs: 1000 })
    await sleep("nap", DAY)
    return "rested"
  })
  await kit.advance(DAY)

  expect((await kit.result()).output).toBe("rested")
})

it("a step that hangs times out once the patience is over, and retries wait in simulated time", async () => {
  const attempts = []
  const hang = (context) => (attempts.push(kit.now()), untilAborted(context))
  await using kit = await begin(
    (_, { step }) => caught(step("hang", hang, { timeoutMs: 500, repeatable: true, retries: 1, retryDelayMs: DAY })),
    { patienceMs: 5, nowMs: 0 },
  )
  await kit.advance(2 * DAY)

  expect([attempts, (await kit.result()).output]).toEqual([[0, DAY + 500], "OutcomeUnknown"])
})

it("a model's retries and stalls, an approval's deadline and idle unloading go by simulated time", async () => {
  const busy = new ModelFailed({ message: "busy", info: "other", retryable: true, retryAfterMs: 50_000 })
  const model = scriptedModel([busy, { tool: "pay" }, [pause().here]], { maxRetries: 1 })
  const pay = tool({ description: "Pays", needsApproval: true, approvalTimeoutMs: DAY, run() {} })
  await using kit = await testRuntime({ model, tools: { pay }, patienceMs: Infinity })
  const turn = await (await kit.runtime.start()).send("Pay")
  const after = async (ms) => {
    await kit.advance(ms)
    return `${model.requests.length} ${(await kit.runtime.read(turn.threadId)).status.type} ${(await kit.runtime.loaded()).length}`
  }

  expect([await after(49_999), await after(1)]).toEqual(["1 active 1", "2 active 1"])
  expect([await after(60_000), await after(DAY - 60_000)]).toEqual(["2 active 0", "3 active 1"])
  expect([await after(299_999), await after(1)]).toEqual(["3 active 1", "3 systemError 1"])
})

it("time does not wait for a tool that only waits for its answer", async () => {
  const ask = tool({
    description: "Asks",
    run: (_, context) => context.ask({ kind: "elicitation", server: "s", request: {} }, DAY),
  })
  await using kit = await testRuntime({
    model: scriptedModel([{ tool: "ask" }, "Nobody."]),
    tools: { ask },
    patienceMs: Infinity,
  })
  const turn = await (await kit.runtime.start()).send("Ask")
  await kit.advance(DAY)

  expect((await turn.result()).text).toBe("Nobody.")
})

it("a restart keeps the time, the store and the other options, and brings the next deploy's code", async () => {
  const code =
    (word) =>
    (_, { sleep, prompt }) =>
      sleep("nap", DAY).then(async () => `${word} ${await prompt("p", "Hi")}`)
  await using kit = await begin(code("old"), { model: scriptedModel(["model"]), nowMs: 0 })
  await kit.advance(DAY - 1)
  await kit.restart({ tasks: { job: workflow({ run: code("new") }) } })
  await kit.advance(1)

  expect([kit.now(), (await kit.result()).output]).toEqual([DAY, "new model"])
  expect(await failureOf(kit.thread.send("Old handle"))).toMatchObject({ _tag: "RuntimeClosed" })
})

it("code of the crashed runtime is not aborted, and does nothing more", async () => {
  const [log, paused, started] = [[], pause(), pause()]
  await using kit = await begin((_, { step }) =>
    Promise.allSettled([
      step("paused", async ({ signal }) => {
        signal.addEventListener("abort", () => log.push("aborted"))
        await paused.here()
        log.push("went on")
      }),
      step("slow", () => (started.release(), setTimeout(20).then(() => log.push("slow ended")))),
    ]).finally(() => log.push("replayed")),
  )
  await started.here()
  await kit.restart()
  log.push("restarted")
  paused.release()
  await kit.advance(0)

  expect(log).toEqual(["slow ended", "restarted", "replayed"])
})

it("a crash waits for a running command, and the end of the test aborts what it has left running", async () => {
  const [cwd, signals, polling] = [folder(), [], pause()]
  const poll = ({ signal }) => (signals.push(signal), polling.here())
  const kit = await begin(
    (_, { exec, step }) => Promise.all([exec("pay", "sleep 0.05; echo paid > paid"), step("poll", poll)]),
    { patienceMs: Infinity },
    { cwd },
  )
  await polling.reached
  await kit.restart()
  expect([readdirSync(cwd), signals[0].aborted]).toEqual([["paid"], false])
  await kit.close()

  expect(signals[0].aborted).toBe(true)
})

it("a test can act in the middle of an answer", async () => {
  const middle = pause()
  await using kit = await testRuntime({ model: scriptedModel([{ text: ["One ", middle.here, "two"] }]) })
  const thread = await kit.runtime.start()
  const events = kit.runtime.events(thread.id)
  const turn = await thread.send("Count")
  await middle.reached

  expect((await until(events, "item.delta")).delta).toBe("One ")
  expect((await turnsOf(kit.runtime, thread.id))[0].status).toBe("inProgress")
  middle.release()
  expect((await turn.result()).text).toBe("One two")
})

it("closing lets the grace period of a step that ignores its signal pass", async () => {
  const stuck = pause()
  const kit = await begin((_, { step }) => step("stuck", stuck.here))
  await stuck.reached
  await kit.close()

  expect(await failureOf(kit.advance(1))).toMatchObject({ _tag: "RuntimeClosed" })
})

it("bad use is refused by name", async () => {
  await using kit = await testRuntime()

  expect(await failureOf(kit.advance(-1))).toMatchObject({ _tag: "InvalidInput", field: "ms" })
  expect(await failureOf(testRuntime({ taks: {} }))).toMatchObject({ _tag: "InvalidInput" })
  expect(await failureOf(testRuntime({ tools: { pay: 1 } }))).toMatchObject({ field: "tools.pay" })
})
