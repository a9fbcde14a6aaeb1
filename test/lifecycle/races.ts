// Schedules with a known outcome: races that the machines guard against, and those that random schedules found broken.
import assert from "node:assert/strict"
import type { AnyActorRef, InspectionEvent } from "xstate"
import { message } from "../../src/history/context/prompt.ts"
import { GRACE_MS, type Setting, type Simulation } from "../../src/testing/lifecycle/simulation.ts"
import { durable, eventLines } from "../../src/testing/lifecycle/transcript.ts"
import { forever, lines, open, openThread, spyTool, waiterOf } from "../support/runtime.ts"
import { play, simulate } from "./schedule.ts"

export type Race = (inspect?: (event: InspectionEvent) => void) => Promise<void>

const outcomesOf = ({ calls }: Simulation, name: string) =>
  calls.filter((call) => call.name === name).map(({ outcome }) => outcome)
export const lastLines = ({ host }: Simulation, count: number) =>
  durable(host.own.events).flatMap(eventLines).slice(-count)

export const race =
  (schedule: string, check: (simulation: Simulation) => void, setting: Partial<Setting> = {}): Race =>
  (inspect) =>
    simulate({ ...setting, inspect }, async (simulation) => {
      await play(simulation, schedule)
      check(simulation)
    })
const endsWith = (schedule: string, lines: string[]) =>
  race(schedule, (simulation) => assert.deepEqual(lastLines(simulation, lines.length), lines))
const replies = (schedule: string, name: string, ...outcomes: string[]) =>
  race(schedule, (simulation) => assert.deepEqual(outcomesOf(simulation, name).slice(-outcomes.length), outcomes))

/** Begins a handover, as a cluster does, while a turn runs. */
const handedOver =
  (move: string, end: string): Race =>
  (inspect) => {
    let manager: AnyActorRef | undefined
    const watch = (event: InspectionEvent) => {
      if ((event.actorRef as AnyActorRef).id === "threadManager") manager ??= event.actorRef as AnyActorRef
      inspect?.(event)
    }
    return simulate({ inspect: watch }, async (simulation) => {
      await play(simulation, "send")
      simulation.moves.add("drain") // To the audit, a handover is as good a cause for an interrupt.
      manager!.send({ type: "handOver", threadId: simulation.threadId, withinMs: GRACE_MS })
      await play(simulation, move)
      assert.deepEqual(lastLines(simulation, 1), [end])
      assert.deepEqual(await simulation.host.runtime.loaded(), [])
    })
  }

export const RACES: Record<string, Race> = {
  async "a queued turn that the store refuses to cancel stays, and once it is cancelled the last turn can be retried"(
    inspect,
  ) {
    const { thread, faults } = await openThread([[forever()], "Done"], { inspect })
    const [first, queued] = [await thread.send("One"), await thread.send("Two", { ifBusy: "queue" })]
    const refuse = ({ name }) =>
      name === "commit" ? (faults.onRequest.delete(refuse), Promise.reject(new Error("no"))) : undefined
    faults.onRequest.add(refuse)
    await assert.rejects(queued.cancel())
    assert.deepEqual([await queued.cancel(), await first.cancel()], [true, true])
    assert.equal((await (await thread.retry(first.id)).result()).text, "Done")
  },
  async "a change of the queue or an injection that the store refuses leaves no trace, and can be repeated"(inspect) {
    const { thread, faults, model } = await openThread([[forever()], "Done"], { inspect })
    async function refusedOnce(change: (text: string) => Promise<void>, text: string) {
      const refuse = ({ name }) =>
        name === "commit" ? (faults.onRequest.delete(refuse), Promise.reject(new Error("no"))) : undefined
      faults.onRequest.add(refuse)
      await assert.rejects(change("Refused"))
      await change(text)
    }
    await refusedOnce((text) => thread.inject([message("user", text)]), "Injected")
    const [first, queued] = [await thread.send("One"), await thread.send("Two", { ifBusy: "queue" })]
    await refusedOnce((text) => thread.editQueued(queued.id, text), "Edited")
    await first.cancel()
    await queued.result()
    assert.deepEqual(lines(model.requests.at(-1)!.input), [
      "user: Injected",
      "user: One",
      "user: <turn_aborted>",
      "user: Edited",
    ])
  },
  async "an interrupt that waits behind a message gets past a beforeInput hook that hangs"(inspect) {
    let signal!: AbortSignal
    const beforeInput = ({ input: [{ text }] }, context) =>
      text === "Hang" ? ((signal = context.signal), forever()) : text === "No" ? { deny: "no" } : undefined
    const { thread } = await openThread([[forever()]], { inspect, hooks: [{ beforeInput }] })
    const turn = await thread.send("Go")
    await assert.rejects(thread.send("No"), { _tag: "Denied" })
    const hung = assert.rejects(thread.send("Hang"), { _tag: "HookFailed" })
    assert.equal(await thread.interrupt(), true)
    await hung
    assert.deepEqual([(await turn.result()).status, signal.aborted], ["interrupted", true])
  },
  "a question that is stored while its runtime closes is withdrawn before the store goes": race(
    "send, askApproval, holdWrites, askOutsideTurn, drain, askOutsideTurn, passNewest, askOutsideTurn, passNewest, release",
    ({ hosts }) =>
      assert.deepEqual(
        hosts.flatMap(({ reported }) => reported),
        [],
      ),
  ),
  "a subscriber that has heard idle, and waits for the store to fill a gap, then hears the turn's end": race(
    "holdReplies, send, passNewest, replace + passNewest, pass + askOutsideTurn, replace, askOutsideTurn, pass, " +
      "waitDeadline, pass, passNewest, release",
    ({ host }) => {
      const cursors = durable(host.all.events).map(({ cursor }) => Number(cursor.split(":")[1]))
      assert.deepEqual(
        cursors,
        Array.from(cursors.keys(), (index) => index + 1),
      )
      assert.equal(host.all.events.filter(({ type }) => type === "turn.completed").length, 2)
    },
  ),
  "a cancel that overtakes a steering message ends the turn, with the message in it": endsWith(
    "send, callBoth, holdWrites, finish, send, pass, cancel, passNewest, release",
    ["waiter answered", "call declined", "user", "turn interrupted"],
  ),
  "a steering message that the store refuses leaves its turn running": endsWith("send, failCommit, steer, respond", [
    "agent",
    "turn completed",
  ]),
  "a turn whose answer waited behind a refused message fails, and is not completed without it": endsWith(
    "send, holdWrites, steer, respond, failHeld, release, waitGrace",
    ["user", "turn failed"],
  ),
  "a question outside a turn ends when another process takes the thread": replies(
    "send, respond, askOutsideTurn, switchHost, resume, waitGrace",
    "askOutsideTurn",
    "ok",
  ),
  "an answer outside a turn reaches its asker during a rewind": replies(
    "send, respond, askOutsideTurn, rewind > answer",
    "askOutsideTurn",
    "ok",
  ),
  "an answer that overtakes the commit of a turn's start does not tell of that turn before its status": endsWith(
    "send, respond, askOutsideTurn, holdReplies, send, answer, passNewest, passNewest, passNewest, release",
    ["turn started", "user", "waiter answered"],
  ),
  "an answer that comes while its thread loads is told once": replies(
    "send, askApproval, restart, holdReplies, send, passNewest, send, pass + send, answer, send, pass, pass, send, passNewest, release",
    "answer",
    "ok",
  ),
  "so is one whose reply comes after the thread has loaded": replies(
    `send, askApproval, restart, holdReplies, answer, pass, resume, ${"passNewest, ".repeat(8)} release`,
    "answer",
    "ok",
  ),
  "a runtime closes only once it has withdrawn what was asked outside a turn": endsWith(
    "send, respond, askOutsideTurn, holdWrites, restart, passNewest, release",
    ["waiter withdrawn"],
  ),
  "a read that closing cuts short says that the runtime is closed": replies(
    "send, respond, close, holdReplies, read, restart, release",
    "read",
    "RuntimeClosed",
  ),
  "so does an answer": replies(
    "send, askApproval, close, holdWrites, answer, restart, release",
    "answer",
    "RuntimeClosed",
  ),
  "a handle that was given out during a close is not given out again once it is closed": replies(
    "send, switchHost, holdReplies, failModel, rewind, close, passNewest, passNewest, close, pass, pass, rewind, pass, pass, pass, pass, release, resume, send",
    "message",
    "ok",
  ),
  "closing in good order uses up none of a turn's recoveries": race(
    "send, restart, restart, crash, respond",
    (simulation) => assert.deepEqual(lastLines(simulation, 1), ["turn completed"]),
    { recovery: "continue", maxRecoveries: 1 },
  ),
  "of two processes that keep taking an idle thread from each other, one gives up": race(
    `send, respond, waitIdle, ${"switchHost, holdWrites, send, pass, ".repeat(2)} ${"switchHost, pass, pass, pass, ".repeat(3)}`,
    (simulation) => assert.deepEqual(outcomesOf(simulation, "message"), ["ok", "ThreadLeased", "pending"]),
  ),
  "a flood of messages is refused at the inbox and at the turn, and none that was accepted is lost": race(
    `send, ${"send + ".repeat(513)} respond`,
    ({ calls }) => {
      const queues = calls.flatMap(({ error }) => (error as { queue?: string } | undefined)?.queue ?? [])
      assert.deepEqual([...new Set(queues)], ["steering messages", "submissions"])
    },
  ),
  "a close that cannot end the session's approvals fails, and can be repeated": async (inspect) => {
    const tools = { pay: spyTool({ needsApproval: true }) }
    const { runtime, thread, faults } = await openThread([{ tool: "pay" }, "Paid"], { tools, inspect })
    const turn = await thread.send("Pay")
    await runtime.answer((await waiterOf(turn)).id, { decision: "acceptForSession" })
    await turn.result()
    faults.fail(({ name }) => name === "commit")
    await assert.rejects(thread.close(), { _tag: "StoreFailed" })
    await thread.close()
  },
  "a thread that cannot read its rewound log unloads, and the rewind counts": replies(
    "send, respond, failRead, rewind",
    "rewind",
    "ok",
  ),
  "a thread that cannot find out whether its start landed leaves the turn to its next load": endsWith(
    "failStartReply, failActivity, send, resume",
    ["turn started", "user", "turn interrupted"],
  ),
  "a second close shortens the drain": (inspect) =>
    simulate({ inspect }, async (simulation) => {
      await play(simulation, "send, drain")
      void simulation.host.runtime.close({ drainMs: 0 })
      simulation.advance(0)
      await simulation.settle()
      assert.deepEqual(lastLines(simulation, 1), ["turn interrupted"])
    }),
  "a runtime without a model leaves a turn that is to continue alone": async (inspect) => {
    const first = await openThread([[forever]])
    await first.thread.send("Work")
    await first.crash()
    const { runtime } = await open([], { store: first.store, model: undefined, inspect })
    await assert.rejects((await runtime.resume(first.thread.id)).state(), { _tag: "ModelMissing" })
  },
  "a turn that ends while its thread is handed over completes": handedOver("respond", "turn completed"),
  "one that outlasts the handover is stopped": handedOver("waitGrace", "turn interrupted"),
  "a thread whose machine breaks is loaded again, and its turn is interrupted": (inspect) => {
    let thread: AnyActorRef | undefined
    const watch = (event: InspectionEvent) => {
      if ((event.actorRef as AnyActorRef).id === "thread") thread ??= event.actorRef as AnyActorRef
      inspect?.(event)
    }
    return simulate({ inspect: watch }, async (simulation) => {
      await play(simulation, "send")
      thread!.send({ type: "waiter.opened" })
      await play(simulation, "interrupt")
      assert.deepEqual(lastLines(simulation, 1), ["turn interrupted"])
      assert(simulation.host.reported.pop() instanceof TypeError)
    })
  },
}
