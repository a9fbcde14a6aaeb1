import { describe, expect, it } from "vitest"
import * as z from "zod"
import { workflow } from "../../src/index.ts"
import { crashTest } from "../../src/testing/index.ts"
import { isChild, outputsOf } from "../support/agents.ts"
import {
  DURABLE_STORES,
  failureOf,
  forever,
  gate,
  lines,
  open,
  openThread,
  spyTool,
  until,
  waiterOf,
} from "../support/runtime.ts"

const down = new Error("down")
const retried = async (thread, { id }) => (await thread.retry(id)).result()
const problemOf = async (thread, { id }) => (await failureOf(thread.retry(id))).message

/** Runs a workflow until it has ended. `step` notes each step that runs, with its key, and fails those named in `broken`. */
async function failedRun(run, broken = ["b"], script = []) {
  const [ran, keys] = [[], new Set()]
  const flow = workflow({
    run: (_, context) =>
      run({
        ...context,
        step: (name, fn = () => name, options = {}) =>
          context.step(
            name,
            (call) => (
              ran.push(name),
              keys.add(call.idempotencyKey),
              broken.includes(name) ? Promise.reject(down) : fn(call)
            ),
            options,
          ),
      }),
  })
  const opened = await openThread(script, {
    tasks: { flow },
    tools: { work: spyTool({ run: () => ran.push("work") }) },
  })
  const turn = await opened.thread.run("flow")
  return { ...opened, turn, ran, keys, mend: () => (broken.length = 0) }
}

describe("a regular turn's retry", () => {
  it("keeps its output schema, is made once for a key, and is marked on the old turn", async () => {
    const { runtime, thread, model } = await openThread([down, '{"n":1}'])
    const turn = await thread.send("Count", { output: z.object({ n: z.number() }) })
    await turn.result()
    const [first, again] = [await thread.retry(turn.id, { key: "k" }), await thread.retry(turn.id, { key: "k" })]
    await first.result()
    expect([again.id, model.requests[1]]).toEqual([first.id, model.requests[0]])
    expect((await runtime.findTurns()).data).toMatchObject([
      { retryOf: turn.id, status: "completed" },
      { retriedAs: first.id, status: "failed" },
    ])
    expect(await problemOf(thread, turn)).toContain("only a thread's last turn")
  })

  it("is refused while a turn runs, after a revert, and for a task that keeps no record", async () => {
    const { thread } = await openThread([[forever()]], { tasks: { plain: { run: () => Promise.reject(down) } } })
    const turn = await thread.send("Go")
    expect((await failureOf(thread.retry(turn.id)))._tag).toBe("ThreadBusy")
    await turn.cancel()
    await thread.revert(turn.id)
    expect((await failureOf(thread.retry(turn.id)))._tag).toBe("RetryRefused")
    expect(await problemOf(thread, await (await thread.run("plain")).result())).toContain("keeps no record")
  })

  it("works on a fork, which knows the turn only from its log", async () => {
    const { runtime, thread, model } = await openThread([down, "Done"])
    const turn = await (await thread.send("Go")).result()
    expect((await retried(await runtime.fork(thread.id), turn)).text).toBe("Done")
    expect(lines(model.requests[1].input)).toEqual(["user: Go"])
  })
})

describe("a workflow's retry", () => {
  it("runs the failed step again under its key, and no finished one, however the error was passed on", async () => {
    const { thread, turn, ran, keys, mend } = await failedRun(
      async ({ step, say }) => {
        const a = [await step("a"), await step("handled").catch(() => "caught")]
        const b = await step("b").catch(
          async () => (await say("sorry", "Sorry"), Promise.reject(new Error("it went wrong"))),
        )
        return [...a, b, await step("c")]
      },
      ["handled", "b"],
    )
    const second = await retried(thread, await turn.result())
    mend()
    expect([second.status, (await retried(thread, second)).output]).toEqual(["failed", ["a", "caught", "b", "c"]])
    expect([ran, keys.size]).toEqual([["a", "handled", "b", "b", "b", "c"], 4])
  })

  it.each([(error) => error, (cause) => new Error("no", { cause }), (error) => new AggregateError([error])])(
    "is refused once a step has compensated, and the run has thrown %s",
    async (passedOn) => {
      const { thread, turn } = await failedRun(({ step }) =>
        step("b").catch(async (error) => (await step("undo"), Promise.reject(passedOn(error)))),
      )
      expect(await problemOf(thread, await turn.result())).toContain('the step "undo" began after the step "b"')
    },
  )

  it("keeps a handled error and the signal after it, though the code's own error has the same words", async () => {
    let isBroken = true
    const { runtime, thread, turn, ran } = await failedRun(async ({ step, receive }) => {
      const paid = await step("b").catch(() => receive("paid"))
      return isBroken ? Promise.reject(new Error("down again")) : paid
    })
    await runtime.signal(thread.id, "paid", 42)
    const failed = await turn.result()
    isBroken = false
    expect([(await retried(thread, failed)).output, ran]).toEqual([42, ["b"]])
  })

  it("is refused for a step that has acted, but whose result could not be stored", async () => {
    const { thread, turn } = await failedRun(({ step }) => step("pay", () => new Map()))
    expect(await problemOf(thread, await turn.result())).toContain('"pay" may have taken effect')
  })

  it.each(["step", "prompt", "agent"])(
    "runs each %s that failed in one outage again, for its own result",
    async (kind) => {
      let isDown = true
      const script = ({ input }) => (isDown ? down : input.at(-1).content[0].text)
      async function run(context) {
        const begin = (name) => context[kind](name, kind === "step" ? undefined : name)
        const results = await Promise.allSettled(["a", "b", "c"].map(begin))
        return results.map(({ value, reason }) => value ?? expect.fail(reason.message))
      }
      const { thread, turn, mend } = await failedRun(run, ["a", "b", "c"], script)
      const failed = await turn.result()
      mend()
      isDown = false
      expect([failed.status, (await retried(thread, failed)).output]).toEqual(["failed", ["a", "b", "c"]])
    },
  )

  it("asks again after an answer that did not fit its schema", async () => {
    const output = z.object({ n: z.number() })
    const { thread, turn } = await failedRun(({ prompt }) => prompt("p", "Count", { output }), [], ["One", '{"n":1}'])
    expect((await retried(thread, await turn.result())).output).toEqual({ n: 1 })
  })

  it("that is cancelled in the queue leaves the run to be retried", async () => {
    const [pay, busy] = [[], gate()]
    let isMended = false
    async function run(input, { step }) {
      if (input === "busy") return step("work", () => busy.opened)
      await step("pay", () => pay.push(1))
      return step("ship", () => (isMended ? "shipped" : Promise.reject(down)))
    }
    const { runtime, thread } = await openThread([], { tasks: { flow: workflow({ concurrency: 1, run }) } })
    const failed = await (await thread.run("flow")).result()
    const other = await (await runtime.start()).run("flow", "busy")
    await until(other.events(), "item.started")
    expect(await (await thread.retry(failed.id)).cancel()).toBe(true)
    expect((await runtime.findTurns({ status: "failed" })).data[0]).not.toHaveProperty("retriedAs")
    busy.open()
    isMended = true
    expect([(await retried(thread, failed)).output, pay]).toEqual(["shipped", [1]])
  })

  it.each([
    [false, 'the step "slow" may have taken effect'],
    [true, undefined],
  ])("with a step left running that has repeatable: %s", async (repeatable, problem) => {
    let attempts = 0
    const { thread, turn, mend } = await failedRun(({ step }) =>
      Promise.all([step("slow", () => (attempts++ ? "slow" : forever()), { repeatable }), step("b")]),
    )
    const failed = await turn.result()
    mend()
    if (problem) expect(await problemOf(thread, failed)).toContain(problem)
    else expect((await retried(thread, failed)).output).toEqual(["slow", "b"])
  })

  it("goes on from a wait that was interrupted, but not from a step that was, nor after a cleanup", async () => {
    const waiting = await failedRun(async ({ step, receive }) => [await step("a"), await receive("go")])
    await waiterOf(waiting.turn)
    await waiting.turn.cancel()
    await waiting.runtime.signal(waiting.thread.id, "go", 1)
    expect([(await retried(waiting.thread, waiting.turn)).output, waiting.ran]).toEqual([["a", 1], ["a"]])

    const begun = gate()
    const paying = await failedRun(({ step }) =>
      step("pay", ({ signal }) => new Promise((_, reject) => (begun.open(), (signal.onabort = reject)))),
    )
    await begun.opened
    await paying.turn.cancel()
    expect(await problemOf(paying.thread, paying.turn)).toContain('"pay" may have taken effect')

    const cleaning = await failedRun(({ step, receive }) =>
      receive("go").finally(() => step("undo", undefined, { cleanup: true })),
    )
    await waiterOf(cleaning.turn)
    await cleaning.turn.cancel()
    expect(await problemOf(cleaning.thread, cleaning.turn)).toContain('"undo" began after')
  })

  it.each(["prompt", "agent"])(
    "continues the conversation of a %s, with its message and its finished call once",
    async (kind) => {
      let isDown = true
      const script = (request) => (outputsOf(request).length === 0 ? { tool: "work" } : isDown ? down : "Done")
      const { thread, turn, ran, model } = await failedRun((context) => context[kind]("ask", "Child"), [], script)
      const failed = await turn.result()
      isDown = false
      expect([failed.status, (await retried(thread, failed)).output, ran]).toEqual(["failed", "Done", ["work"]])
      expect([isChild(model.requests.at(-1)), lines(model.requests.at(-1).input)]).toEqual([
        true,
        ["user: Child", "call work", "output: 1"],
      ])
    },
  )

  it("keeps the version that the run began under, and needs its code", async () => {
    const store = DURABLE_STORES.sqlite()
    const v1 = (fn) => workflow({ run: (_, { step }) => step("a", fn) })
    const old = await openThread([], { store, tasks: { flow: v1(() => Promise.reject(down)) } })
    const turn = await (await old.thread.run("flow")).result()
    await old.runtime.close()
    const deployed = async (previous) =>
      (await open([], { store, tasks: { flow: workflow({ version: 2, previous, run: () => 2 }) } })).runtime.resume(
        old.thread.id,
      )
    expect(await problemOf(await deployed([]), turn)).toContain("lacks version 1")
    expect((await retried(await deployed([v1(() => 1)]), turn)).output).toBe(1)
  })

  it("pays once, wherever the process dies, also if it must wait for its concurrency", async () => {
    await crashTest(() => {
      const paid = new Set()
      let isDown = true
      const run = async (_, { step }) => {
        await step("pay", ({ idempotencyKey }) => void paid.add(idempotencyKey), { repeatable: true })
        return step("ship", () => (isDown ? Promise.reject(down) : "shipped"), { repeatable: true })
      }
      return {
        options: { tasks: { flow: workflow({ concurrency: 1, run }) } },
        async play(runtime) {
          const thread = await runtime.start({ key: "t" })
          const { id } = await (await thread.run("flow", null, { key: "run" })).result()
          isDown = false
          return (await thread.retry(id, { key: "retry" })).result()
        },
        check: ({ output }) => expect([output, paid.size]).toEqual(["shipped", 1]),
      }
    })
  })
})
