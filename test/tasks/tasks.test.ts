import { describe, expect, it } from "vitest"
import type { Task, ThreadEvent } from "../../src/index.ts"
import {
  collect,
  failureOf,
  folder,
  forever,
  lines,
  open,
  openThread,
  pause,
  spyTool,
  turnsOf,
  until,
  waiterOf,
} from "../support/runtime.ts"

describe("a review", () => {
  const finding = {
    title: "Off by one",
    body: "The last row is skipped.",
    confidence_score: 0.9,
    priority: 1,
    code_location: { absolute_file_path: "/app/rows.ts", line_range: { start: 3, end: 4 } },
  }
  const verdict = {
    findings: [finding],
    overall_correctness: "incorrect",
    overall_explanation: "One fault.",
    overall_confidence_score: 0.8,
  }

  it.each(["legacy", "paginated"] as const)(
    "of a %s thread is one turn, apart from the conversation, and ends with its findings",
    async (historyMode) => {
      const { runtime, thread, model } = await openThread(
        ["Hi", { tool: "look" }, JSON.stringify(verdict)],
        { tools: { look: spyTool() } },
        { historyMode },
      )
      await (await thread.send("Hello")).result()
      const { items, text } = await (await thread.review({ type: "baseBranch", branch: "main" })).result()

      expect(lines(items).slice(0, 4)).toEqual([
        "enteredReviewMode",
        expect.stringContaining("Review what this branch changes"),
        "look: completed",
        "exitedReviewMode",
      ])
      expect(items[0]).toMatchObject({ review: "changes against 'main'" })
      expect(text).toBe(
        "One fault.\n\n- Off by one (/app/rows.ts:3-4)\n  The last row is skipped.\n\nVerdict: incorrect",
      )
      expect(JSON.stringify(model.requests[2]!.input)).not.toContain("Hello")
      expect((await turnsOf(runtime, thread.id)).map(({ status }) => status)).toEqual(["completed", "completed"])
    },
  )

  it("takes a verdict in prose", async () => {
    const { thread } = await openThread(["Looks right."])
    expect((await (await thread.review({ type: "uncommittedChanges" })).result()).text).toBe("Looks right.")
  })

  it("is refused for a target that says nothing", async () => {
    const { thread } = await openThread([])
    expect(await failureOf(thread.review({ type: "custom", instructions: " " }))).toMatchObject({
      field: "target.instructions",
    })
  })

  it.each(["failed", "interrupted"])("leaves review mode when it is %s", async (status) => {
    const held = pause()
    const { thread } = await openThread([status === "failed" ? new Error("down") : [held.here]])
    const turn = await thread.review({ type: "commit", sha: "abc1234" })
    if (status === "interrupted") await held.reached.then(() => thread.interrupt())

    expect(await turn.result()).toMatchObject({
      status,
      items: [{ type: "enteredReviewMode" }, { type: "userMessage" }, { type: "exitedReviewMode" }],
    })
  })
})

describe("a user's shell command", () => {
  it("runs unasked in the thread's folder, and the model sees its output", async () => {
    const cwd = folder()
    const { thread, model } = await openThread(["Seen"], {}, { cwd })
    const { items } = await (await thread.shell("echo in $(pwd)")).result()
    await (await thread.send("Well?")).result()

    expect(items).toMatchObject([
      { source: "userShell", status: "completed", exitCode: 0, aggregatedOutput: expect.stringContaining(`in ${cwd}`) },
    ])
    expect(JSON.stringify(model.requests[0]!.input[0])).toContain(`in ${cwd}`)
  })

  it("fails its item, not its turn, and needs no model", async () => {
    const { thread } = await openThread([], { model: undefined })
    expect(await (await thread.shell("exit 3")).result()).toMatchObject({
      status: "completed",
      items: [{ status: "failed", exitCode: 3 }],
    })
  })

  it("is refused when it is empty", async () => {
    const { thread } = await openThread([])
    expect(await failureOf(thread.shell(" "))).toMatchObject({ field: "command" })
  })

  it("dies on an interrupt", async () => {
    const { thread } = await openThread([], { graceMs: 10_000 })
    const turn = await thread.shell("echo pid $$; exec sleep 600")
    const { delta } = await until(turn.events(), "item.delta", ({ delta }) => delta.includes("pid"))
    await thread.interrupt()

    expect(await turn.result()).toMatchObject({ status: "interrupted", items: [{ status: "failed" }] })
    expect(() => process.kill(Number(/pid (\d+)/.exec(delta)![1]), 0)).toThrow("ESRCH")
  })
})

describe("a host's task", () => {
  it("can prompt the model with the thread's tools, approvals included, and speak", async () => {
    const pay = spyTool({ needsApproval: true })
    const settle: Task = {
      run: async (input, { prompt, say }) => say(`Result: ${await prompt(`Settle ${JSON.stringify(input)}`)}`),
    }
    const { runtime, thread } = await openThread([{ tool: "pay" }, "paid"], { tasks: { settle }, tools: { pay } })
    const turn = await thread.run("settle", { order: 7 })
    const waiter = await waiterOf(turn)
    await runtime.answer(waiter.id, { decision: "accept" })

    expect([waiter.durable, lines((await turn.result()).items)]).toEqual([
      false,
      ["pay: completed", "agent: paid", "agent: Result: paid"],
    ])
  })

  it("has its prompts take turns", async () => {
    const look = spyTool()
    const both: Task = {
      run: async (_, { prompt, say }) => say((await Promise.all([prompt("a"), prompt("b")])).join()),
    }
    const script = [{ tool: "look", input: { n: 1 } }, "A", { tool: "look", input: { n: 2 } }, "B"]
    const { thread } = await openThread(script, { tasks: { both }, tools: { look } })

    expect([(await (await thread.run("both")).result()).text, look.runs]).toEqual(["A,B", [{ n: 1 }, { n: 2 }]])
  })

  it.each<[string, Task["run"]]>([
    ["text", (_, { prompt }) => prompt({ order: 7 } as never)],
    ["text", (_, { say }) => say(null as never)],
    ["item", (_, { emit }) => emit({ type: "plan", id: "p" } as never)],
    ["item", (_, { emit }) => emit({ type: "novel", id: "p" } as never)],
    ["request", (_, { ask }) => ask({ kind: "riddle" } as never)],
  ])("cannot store a malformed %s", async (field, run) => {
    const { thread } = await openThread([], { tasks: { bad: { run } } })

    expect(await (await thread.run("bad")).result()).toMatchObject({
      items: [],
      error: { message: expect.stringContaining(`invalid ${field}`) },
    })
  })

  it("runs from the queue, and hears another runtime's answer, without a model", async () => {
    const tasks = { task: { run: (_, { ask }) => ask({ kind: "userInput", questions: [] }) } satisfies Task }
    const { thread, store } = await openThread([], { tasks, model: undefined })
    const turns = [await thread.run("task"), await thread.run("task")]
    const desk = await open([], { store, model: undefined })
    for (const turn of turns) await desk.runtime.answer((await waiterOf(turn)).id, { answers: {} })

    expect((await turns[1]!.result()).status).toBe("completed")
  })

  it("fails its turn with what it throws", async () => {
    const { thread } = await openThread([], { tasks: { bad: { run: () => Promise.reject(new Error("no data")) } } })
    expect(await (await thread.run("bad")).result()).toMatchObject({ status: "failed", error: { message: "no data" } })
  })

  it("has its abort hook called once it is abandoned, and can store nothing later", async () => {
    const stubborn = pause()
    let late: Promise<unknown> | undefined
    const task: Task = {
      run: (_, { say }) => (late = failureOf(stubborn.here().then(() => say("too late")))),
      abort: (_, { say }) => say("cleaned up"),
    }
    const { runtime, thread } = await openThread([], { tasks: { task }, graceMs: 200 })
    await thread.run("task")
    await stubborn.reached
    await thread.interrupt()
    stubborn.release()

    expect(await late).toMatchObject({ message: "this turn is over" })
    expect(await turnsOf(runtime, thread.id)).toMatchObject([
      { status: "interrupted", items: [{ text: "cleaned up" }] },
    ])
  })

  it("cannot hold the thread with an abort hook that never returns", async () => {
    const { thread } = await openThread([], { tasks: { task: { run: forever, abort: forever } } })
    await thread.run("task")
    expect(await thread.interrupt()).toBe(true)
  })

  it("is interrupted by a crash whatever the recovery, and its question is cancelled", async () => {
    const tasks = { task: { run: (_, { ask }) => ask({ kind: "userInput", questions: [] }) } satisfies Task }
    const first = await openThread([], { tasks, recovery: "continue" })
    const turn = await first.thread.run("task")
    const waiter = await waiterOf(turn)
    await first.crash()

    const { runtime } = await open([], { store: first.store, tasks, recovery: "continue" })
    expect((await runtime.turn(turn.threadId, turn.id).result()).status).toBe("interrupted")
    expect((await runtime.answer(waiter.id, { answers: {} })).status).toBe("cancelled")
  })
})

describe("plan mode", () => {
  const text = "Here it is.\n<proposed_plan>\n1. Paint\n2. Dry\n</proposed_plan>\nBye <proposed_plan>"
  const streamed = (events: ThreadEvent[], kind: string) =>
    events.map((event) => (event.type === "item.delta" && event.kind === kind ? event.delta : "")).join("")

  it.each([1, 3, 1000])("splits the plan from a message that streams %i characters at a time", async (size) => {
    const item = { type: "message", id: "m", role: "assistant" } as const
    async function* stream() {
      yield { type: "itemAdded", item: { ...item, content: [] } } as const
      for (let at = 0; at < text.length; at += size)
        yield { type: "delta", kind: "text", index: 0, delta: text.slice(at, at + size) } as const
      yield { type: "itemDone", item: { ...item, content: [{ type: "output_text", text }] } } as const
      yield { type: "completed", usage: null } as const
    }
    const { runtime, thread } = await openThread(
      [],
      { model: { name: "m", provider: "p", stream: stream as never } },
      { mode: "plan" },
    )
    const events = collect(runtime.events(thread.id), ({ type }) => type === "turn.completed")
    const { items } = await (await thread.send("Plan it")).result()

    const [plan, message] = ["1. Paint\n2. Dry\n", "Here it is.\nBye <proposed_plan>"]
    expect(items.slice(1)).toMatchObject([
      { type: "plan", text: plan },
      { type: "agentMessage", text: message },
    ])
    expect([streamed(await events, "plan"), streamed(await events, "text")]).toEqual([plan, message])
  })

  it("is off by default", async () => {
    const { thread } = await openThread([text])
    expect((await (await thread.send("Go")).result()).text).toBe(text)
  })
})

it.each(["shell", "compact", "review", "regular"])("run() does not reach the built-in task %s", async (name) => {
  const { runtime, thread } = await openThread([])

  await expect(thread.run(name, "echo hello")).rejects.toMatchObject({ _tag: "InvalidInput", field: "task" })
  await expect(runtime.turns(thread.id)).rejects.toMatchObject({ _tag: "ThreadNotMaterialized" })
})
