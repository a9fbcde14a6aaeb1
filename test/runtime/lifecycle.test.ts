import { describe, expect, it } from "vitest"
import type { AnyActorRef, InspectionEvent } from "xstate"
import { commitOf } from "../../src/testing/faulty-store.ts"
import {
  collect,
  ended,
  failureOf,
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

describe("handles", () => {
  it("are the same on resume while the thread is open, and new after it was closed", async () => {
    const { runtime, thread } = await openThread(["One", "Two"])
    await (await thread.send("1")).result()
    expect(await runtime.resume(thread.id)).toBe(thread)

    await Promise.all([thread.close(), thread.close(), thread.submit({ type: "shutdown" })])
    expect(await failureOf(thread.send("late"))).toMatchObject({ _tag: "ThreadClosed" })
    const again = await runtime.resume(thread.id)
    expect([again === thread, again.id]).toEqual([false, thread.id])
    expect((await (await again.send("2")).result()).text).toBe("Two")
  })

  it("outlive the unloading of their thread", async () => {
    const { runtime, thread, model } = await openThread(["One", "Two"], { idleMs: 1 })
    const events = runtime.events(thread.id)
    await (await thread.send("1")).result()
    await until(events, "turn.completed").then(() => unloaded(runtime, thread.id))

    await (await thread.send("2")).result()
    expect(lines(model.requests[1]!.input)).toEqual(["user: 1", "assistant: One", "user: 2"])
  })

  it("announce a thread when it is created and when it is closed", async () => {
    const { runtime } = await open([])
    const events = runtime.events()
    const thread = await runtime.start()
    await thread.close()

    const seen = await collect(events, ({ type }) => type === "thread.closed")
    expect(seen).toMatchObject([{ type: "thread.started", threadId: thread.id }, { status: { type: "notLoaded" } }, {}])
  })
})

async function unloaded(runtime: Awaited<ReturnType<typeof open>>["runtime"], threadId: string) {
  await expect.poll(() => runtime.loaded(), { interval: 2 }).not.toContain(threadId)
}

describe("input during a turn", () => {
  it("steers it, and appears once the current response has ended", async () => {
    const held = pause()
    const { thread, model } = await openThread([[held.here, "First"], "Second"])
    const turn = await thread.send("1")
    await held.reached
    const [sent, steered] = [await thread.send("2"), await thread.steer("3", { expectedTurnId: turn.id })]
    held.release()

    expect([sent.id, steered.id]).toEqual([turn.id, turn.id])
    expect(lines((await turn.result()).items)).toEqual([
      "user: 1",
      "agent: First",
      "user: 2",
      "user: 3",
      "agent: Second",
    ])
    expect(model.requests).toHaveLength(2)
  })

  it("is refused by steer when there is no turn, or another one", async () => {
    const { thread } = await openThread([[forever]])
    expect(await failureOf(thread.steer("x"))).toMatchObject({ _tag: "NoActiveTurn" })
    const turn = await thread.send("1")
    expect(await failureOf(thread.steer("x", { expectedTurnId: "other" }))).toMatchObject({
      _tag: "WrongTurn",
      actual: turn.id,
    })
  })

  it("that is being stored as the task returns keeps the turn going", async () => {
    const held = pause()
    const responded = gate()
    const { runtime, thread, faults } = await openThread([[held.here, "First", () => responded.open()], "Second"])
    const turn = await thread.send("1")
    await held.reached
    const storing = faults.hold(({ name }) => name === "commit")
    const steering = thread.steer("2")
    await storing.reached
    held.release()
    await responded.opened.then(() => runtime.read(thread.id))
    storing.release()

    await steering
    expect(lines((await turn.result()).items)).toEqual(["user: 1", "agent: First", "user: 2", "agent: Second"])
  })

  it("that comes while the end is being stored opens the next turn", async () => {
    const { thread, faults } = await openThread(["First", "Second"])
    const ending = faults.hold(commitOf("turn.completed"))
    const first = await thread.send("1")
    await ending.reached
    const sending = thread.send("2")
    ending.release()

    const second = await sending
    expect([second.id === first.id, (await second.result()).text]).toEqual([false, "Second"])
  })

  it("is kept for the next turn when this one is interrupted before reading it", async () => {
    const { thread, model } = await openThread((request) => (request.input.length === 1 ? [forever] : "Ok"))
    const turn = await thread.send("1")
    await thread.steer("2")
    await thread.interrupt()

    expect(lines((await turn.result()).items)).toEqual(["user: 1", "user: 2"])
    await (await thread.send("3")).result()
    expect(lines(model.requests.at(-1)!.input)).toEqual(["user: 1", "user: 2", "user: <turn_aborted>", "user: 3"])
  })

  it("can wait its turn, replace the turn, or be refused", async () => {
    const held = pause()
    const { runtime, thread } = await openThread([[held.here], "Urgent", "Queued"])
    const first = await thread.send("first")
    await held.reached
    const queued = await thread.send("queued", { ifBusy: "queue" })
    expect(await failureOf(thread.send("no", { ifBusy: "reject" }))).toMatchObject({
      _tag: "ThreadBusy",
      turnId: first.id,
    })
    const urgent = await thread.send("urgent", { ifBusy: "interrupt" })

    expect((await queued.result()).text).toBe("Queued")
    expect((await turnsOf(runtime, thread.id)).map(({ id, status }) => [id, status])).toEqual([
      [first.id, "interrupted"],
      [urgent.id, "completed"],
      [queued.id, "completed"],
    ])
  })
})

describe("an interrupt", () => {
  it("is answered in every state, any number of times", async () => {
    const held = pause()
    const { thread, faults } = await openThread([[held.here], { tool: "pay" }, "Done"], {
      tools: { pay: spyTool({ needsApproval: true }) },
    })
    const thrice = () => Promise.all([thread.interrupt(), thread.interrupt(), thread.interrupt()])
    expect(await thrice()).toEqual([false, false, false])

    await thread.send("running")
    await held.reached
    expect(await thrice()).toEqual([true, false, false])

    await waiterOf(await thread.send("parked"))
    expect(await thrice()).toEqual([true, false, false])

    const ending = faults.hold(commitOf("turn.completed"))
    const last = await thread.send("ending")
    await ending.reached
    const late = thrice()
    ending.release()
    await late
    expect((await last.result()).status).toBe("completed")

    await thread.close()
    expect(await thrice()).toEqual([false, false, false])
  })

  it("is not over until the turn's end is stored", async () => {
    const { runtime, thread, faults } = await openThread([[forever]])
    await thread.send("Go")
    const ending = faults.hold(commitOf("turn.completed"))
    let isOver = false
    const interrupting = thread.interrupt().then(() => (isOver = true))
    await ending.reached

    expect([isOver, (await runtime.read(thread.id)).status.type]).toEqual([false, "active"])
    ending.release()
    await interrupting
    expect(await runtime.read(thread.id, { includeTurns: true })).toMatchObject({
      status: { type: "idle" },
      turns: [{ status: "interrupted" }],
    })
  })

  it("lets a tool that heeds its signal store what it has", async () => {
    const running = gate()
    const run = (_: unknown, { signal }: { signal: AbortSignal }) => {
      running.open()
      return new Promise((resolve) => signal.addEventListener("abort", () => resolve("half done")))
    }
    const { thread, model } = await openThread([{ tool: "work" }, "Ok"], {
      tools: { work: spyTool({ run }) },
      graceMs: 60_000,
    })
    await thread.send("Go")
    await running.opened
    await thread.interrupt()
    await (await thread.send("Next")).result()

    expect(lines(model.requests[1]!.input)).toEqual([
      "user: Go",
      "call work",
      "output: half done",
      "user: <turn_aborted>",
      "user: Next",
    ])
  })

  it("is all that aborts a tool's signal", async () => {
    let signal: AbortSignal | undefined
    const work = spyTool({ run: (_: unknown, context: { signal: AbortSignal }) => (signal = context.signal).aborted })
    const { runtime, thread } = await openThread([{ tool: "work" }, "Ok"], { tools: { work } })
    await (await thread.send("Go")).result()
    await runtime.close()

    expect(signal!.aborted).toBe(false)
  })

  it("abandons a tool that ignores its signal, and drops its late result", async () => {
    const stubborn = pause<string>()
    const { runtime, thread, model } = await openThread([{ tool: "work" }, "Ok"], {
      tools: { work: spyTool({ run: stubborn.here }) },
    })
    const turn = await thread.send("Go")
    await stubborn.reached
    await thread.interrupt()
    stubborn.release("late result")
    await (await thread.send("Next")).result()

    expect(lines((await turn.result()).items)).toEqual(["user: Go", "work: failed"])
    expect(lines(model.requests[1]!.input)[2]).toMatch(/^output: Outcome unknown/)
    expect(JSON.stringify([await turnsOf(runtime, thread.id), model.requests])).not.toContain("late result")
  })
})

describe("closing", () => {
  it("a thread ends its running and its queued turns", async () => {
    const { thread } = await openThread(() => [forever])
    const turns = [await thread.send("1"), await thread.send("2", { ifBusy: "queue" })]
    await thread.close()

    const results = await Promise.all(turns.map((turn) => turn.result()))
    expect(results.map(({ status, items }) => [status, lines(items)])).toEqual([
      ["interrupted", ["user: 1"]],
      ["interrupted", ["user: 2"]],
    ])
  })

  it("a thread does not run the tasks that were queued", async () => {
    const ran: string[] = []
    const tasks = { job: { run: () => ran.push("run"), abort: () => ran.push("abort") } }
    const { thread } = await openThread([[forever]], { tasks })
    await thread.send("1")
    const queued = await thread.run("job")
    await thread.close()

    expect([(await queued.result()).status, ran]).toEqual(["interrupted", []])
  })

  it("the runtime lets a turn finish within the drain time, and refuses new work", async () => {
    const held = pause()
    const { runtime, thread } = await openThread([[held.here, "Finished"]])
    const result = (await thread.send("Go")).result()
    const closing = runtime.close({ drainMs: 60_000 })
    expect(await failureOf(thread.send("More"))).toMatchObject({ _tag: "RuntimeClosed" })
    held.release()
    await closing

    expect((await result).text).toBe("Finished")
    expect(await failureOf(runtime.read(thread.id))).toMatchObject({ _tag: "RuntimeClosed" })
  })

  it("the runtime interrupts a turn that outlasts the drain time and is not to continue, and ends its streams", async () => {
    const { runtime, thread } = await openThread([[forever]], { recovery: "interrupt" })
    const events = collect(runtime.events(thread.id))
    const result = (await thread.send("Go")).result()
    await runtime.close({ drainMs: 1 })

    expect((await result).status).toBe("interrupted")
    expect((await events).filter(ended)).toHaveLength(1)
  })
})

describe("inspection", () => {
  const pathOf = (actor: AnyActorRef | undefined): string => (actor ? `${pathOf(actor._parent)}/${actor.id}` : "")

  it("shows the whole tree of machines", async () => {
    const tree = new Set<string>()
    const inspect = ({ type, actorRef }: InspectionEvent) => {
      if (type === "@xstate.snapshot" && "machine" in actorRef.getSnapshot()) tree.add(pathOf(actorRef as AnyActorRef))
    }
    const { thread } = await openThread([{ tool: "pay" }], {
      inspect,
      tools: { pay: spyTool({ needsApproval: true }) },
    })
    await waiterOf(await thread.send("Go"))

    expect([...tree].sort()).toEqual([
      "/threadManager",
      "/threadManager/thread",
      "/threadManager/thread/activeTurn",
      "/threadManager/thread/activeTurn/runningTask",
      "/threadManager/thread/activeTurn/turnState",
      "/threadManager/thread/activeTurn/turnState/waiter-0",
    ])
  })

  it("shows the slot clear when the one idle notification comes", async () => {
    let actor: AnyActorRef | undefined
    const inspect = {
      next: ({ actorRef }: InspectionEvent) => {
        if ("id" in actorRef && actorRef.id === "thread") actor = actorRef as AnyActorRef
      },
    }
    const { runtime, thread } = await openThread(["Done"], { inspect: inspect as never })
    const events = runtime.events(thread.id)
    await thread.send("Go")

    const slotsWhenIdle = []
    for await (const event of events) {
      if (event.type === "status.changed" && event.status.type === "idle")
        slotsWhenIdle.push(actor!.getSnapshot().context.turn)
      if (event.type === "turn.completed") await runtime.close()
    }
    expect(slotsWhenIdle).toEqual([null])
  })
})
