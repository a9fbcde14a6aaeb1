import { EventEmitter, once } from "node:events"
import { createInspector, createWebSocketInspector, createWebSocketReceiver } from "@statelyai/inspect"
import { describe, expect, it, onTestFinished } from "vitest"
import { WebSocketServer } from "ws"
import { createMachine, not } from "xstate"
import { requestUserInputTool, statechart } from "../../src/index.ts"
import { inspector, serveRelay } from "../../src/inspect/index.ts"
import { open, openThread, spyTool, waiterOf } from "../support/runtime.ts"
import { served, socketUrl } from "./support.ts"

const MACHINES = ["activeTurn", "runningTask", "thread", "threadManager", "turnState", "waiter"]

function collector() {
  const all = []
  const arrivals = new EventEmitter()
  return {
    all,
    take: (message) => void arrivals.emit("message", all.push(message)),
    async until(fits) {
      while (!all.some(fits)) await once(arrivals, "message")
    },
    actors: () => all.filter(({ type }) => type === "@xstate.actor"),
  }
}

/** The package's own receiver. */
function receiverOf(url: string) {
  const seen = collector()
  createWebSocketReceiver({ server: socketUrl(url) }).subscribe(seen.take)
  return seen
}

const isIn = (state) => (message) => message.type === "@xstate.snapshot" && message.snapshot.value === state
const isWaiter = (message) => message.type === "@xstate.snapshot" && message.snapshot.context?.waiter
const machineOf = ({ definition }) => JSON.parse(definition).id
const refunds = { refund: spyTool({ needsApproval: true }) }

describe("@statelyai/inspect, given to the runtime as it is", () => {
  it("sends all six machines over its WebSocket", async () => {
    const seen = collector()
    const server = new WebSocketServer({ host: "127.0.0.1", port: 0 })
    await once(server, "listening")
    const stately = createWebSocketInspector({ url: `ws://127.0.0.1:${server.address().port}` })
    const [socket] = await once(server, "connection")
    socket.on("message", (data) => seen.take(JSON.parse(data.toString())))
    onTestFinished(() => {
      stately.stop()
      server.close()
    })

    const { runtime, thread } = await openThread([{ tool: "refund" }, "Done"], {
      tools: refunds,
      inspect: stately.inspect,
    })
    await runtime.answer((await waiterOf(await thread.send("Refund"))).id, { decision: "accept" })
    await seen.until(isIn("ended"))
    expect(seen.actors().map(machineOf)).toEqual(expect.arrayContaining(MACHINES))
  })
})

describe("the relay", () => {
  it("gives a late viewer the actors as they stand, each after its parent, and then what happens", async () => {
    const inspect = inspector()
    const script = [...Array(20).fill("Earlier"), { tool: "refund" }, "Done"]
    const { runtime, thread } = await openThread(script, { tools: refunds, inspect })
    for (let turns = 0; turns < 20; turns++) await (await thread.send("Hello")).result()
    const waiter = await waiterOf(await thread.send("Refund"))

    const seen = receiverOf((await served(serveRelay(inspect))).url)
    await seen.until(isWaiter)
    const actors = seen.actors()
    const parentOf = ({ parentId }, at) => actors.slice(0, at).find(({ sessionId }) => sessionId === parentId)?.name
    expect(actors.map((actor, at) => [parentOf(actor, at), actor.name, actor.snapshot.value])).toEqual([
      [undefined, "threadManager", "running"],
      ["threadManager", "thread", { open: { slot: { active: "parked" }, loop: "ready", commits: "inSync" } }],
      ["thread", "activeTurn", "parked"],
      ["activeTurn", "turnState", "open"],
      ["turnState", "waiter-0", { open: "untimed" }],
    ])
    expect(actors[4].snapshot.context.waiter).toMatchObject({ id: waiter.id, threadId: thread.id, kind: "approval" })
    for (const { definition, snapshot } of actors) {
      expect(createMachine(JSON.parse(definition)).resolveState({ value: snapshot.value }).value).toEqual(
        snapshot.value,
      )
    }

    await runtime.answer(waiter.id, { decision: "accept" })
    await seen.until(isIn("ended"))
    expect(seen.actors().map(machineOf)).toEqual(expect.arrayContaining(MACHINES))
    const known = new Set([undefined])
    for (const { type, sessionId, sourceId } of seen.all) {
      if (type === "@xstate.actor") known.add(sessionId)
      expect([known.has(sessionId), known.has(sourceId)]).toEqual([true, true])
    }
  })

  it("sends messages with the fields and the version of the package's own", async () => {
    const [inspect, theirs] = [inspector(), collector()]
    const stately = createInspector({ send: theirs.take })
    const both = (event) => [inspect, stately.inspect].forEach((observer) => observer.next(event))
    const { runtime } = await open(["Done"], { inspect: both })
    const ours = receiverOf((await served(serveRelay(inspect))).url)
    await ours.until(isIn("running"))
    await (await runtime.start()).send("Hello")
    await Promise.all([ours.until(isIn("ended")), theirs.until(isIn("ended"))])

    const shapes = ({ all }) => {
      const fields = (message) =>
        Object.keys(JSON.parse(JSON.stringify({ ...message, snapshot: message.snapshot && {} })))
      return new Set(all.map((message) => [message.type, message._version, ...fields(message).sort()].join()))
    }
    expect(shapes(ours)).toEqual(shapes(theirs))
  })

  /** Puts a marked text wherever a host, a user, a model or a tool can put one. */
  async function sentAboutSecrets(includeText: boolean) {
    const inspect = inspector()
    const nested = { type: "secret-type", id: "secret-id", "secret-key": { context: { status: "secret-deep" } } }
    const questions = [{ id: "secret-qid", header: "secret-header", question: "secret-question" }]
    const { runtime } = await open(
      [
        ["secret-message", { tool: "refund", input: nested, callId: "secret-call" }],
        { tool: "request_user_input", input: { questions } },
        "secret-last",
        new Error("secret-failure"),
      ],
      {
        inspect,
        tools: { ...refunds, request_user_input: requestUserInputTool() },
        tasks: {
          job: {
            async run(_, { ask }) {
              await ask({ kind: "elicitation", server: "secret-server", request: nested, ...nested, message: nested })
              throw nested
            },
          },
        },
      },
    )
    const seen = receiverOf((await served(serveRelay(inspect, { includeText }))).url)
    await seen.until(isIn("running"))
    const thread = await runtime.start({
      instructions: "secret-instructions",
      cwd: "/secret-cwd",
      metadata: { id: "secret-tenant" },
    })
    const turn = await thread.send("secret-input", { key: "secret-idempotency" })
    const approval = await waiterOf(turn)
    await thread.steer("secret-steer")
    await thread.configure({ instructions: "secret-settings" })
    const queued = await thread.send("secret-queued", {
      ifBusy: "queue",
      output: { type: "object", title: "secret-schema" },
    })
    await runtime.answer(approval.id, { decision: "accept" }, { by: "secret-by", reason: "secret-reason" })
    await runtime.answer((await waiterOf(turn, 1)).id, { answers: { "secret-qid": { answers: ["secret-answer"] } } })
    await queued.result()
    const job = await thread.run("job", nested)
    await runtime.answer((await waiterOf(job)).id, { action: "accept", content: nested })
    await job.result()
    await thread.revert("secret-turn").catch(() => {})
    await runtime.close()
    await seen.until(({ sessionId, rootId, snapshot }) => sessionId === rootId && snapshot?.status === "done")
    return new Set(JSON.stringify(seen.all).match(/secret-\w+/g))
  }

  it("removes all that a host, a user, a model or a tool wrote", async () => {
    expect(await sentAboutSecrets(false)).toEqual(new Set())
  })

  it.each([false, true])(
    "shows nothing of a session, a scope or a callback, with includeText %s",
    async (includeText) => {
      const inspect = inspector()
      const { runtime } = await open(["Done"], { inspect })
      const seen = receiverOf((await served(serveRelay(inspect, { includeText }))).url)
      await seen.until(isIn("running"))
      await (await runtime.start()).send("Hello")
      await seen.until(isIn("ended"))

      const shown = new Set()
      JSON.stringify(seen.all, (key, value) => {
        if (/^(session|scope|cancellation|onWriteRefused)$/.test(key) && value)
          shown.add(`${key} ${JSON.stringify(value)}`)
        return value
      })
      expect(shown).toEqual(
        new Set(["session", "scope", "cancellation", "onWriteRefused"].map((key) => `${key} "[removed]"`)),
      )
    },
  )

  it("keeps their text when asked to", async () => {
    const kept = "input steer queued instructions settings cwd schema key deep question answer reason last failure turn"
    expect([...(await sentAboutSecrets(true))]).toEqual(
      expect.arrayContaining(kept.split(" ").map((word) => `secret-${word}`)),
    )
  })
})

describe("a user's statechart", () => {
  const machine = createMachine({
    id: "order",
    context: { status: "secret", attempts: 4711 },
    meta: { note: "secret" },
    initial: "unpaid",
    states: {
      unpaid: { on: { PAID: { target: "paid", actions: { type: "mail", params: { to: "secret" } } } } },
      paid: { on: { UNDO: { guard: not({ type: "is", params: "secret" }) } } },
    },
  })
  const inspectedBy = () => ({
    tasks: { order: statechart(machine) },
    inspect: inspector({ label: ({ metadata }) => metadata.ticket }),
  })
  const chartIn = (seen) => seen.actors().find(({ name }) => name.startsWith("order"))
  const parentOf = (seen, { parentId }) => seen.actors().findLast(({ sessionId }) => sessionId === parentId)

  it("is a child of its task, with its definition and states and none of its data, in a labelled thread", async () => {
    const options = inspectedBy()
    const { runtime } = await open([], options)
    const seen = receiverOf((await served(serveRelay(options.inspect))).url)
    await seen.until(({ type }) => type === "@xstate.snapshot")
    const { threadId } = await (await runtime.start({ metadata: { ticket: "T-42" } })).run("order")
    await runtime.signal(threadId, "PAID", { kind: "secret" })
    await seen.until(isIn("paid"))

    const task = parentOf(seen, chartIn(seen))
    expect([task.name, parentOf(seen, parentOf(seen, task)).name]).toEqual(["runningTask", "T-42"])
    expect(Object.keys(createMachine(JSON.parse(chartIn(seen).definition)).states)).toEqual(["unpaid", "paid"])
    expect(JSON.stringify(seen.all)).not.toMatch(/secret|"attempts":4711/)
  })

  it("is shown to a late viewer while it is parked and unloaded", async () => {
    const first = await open([], inspectedBy())
    await waiterOf(await (await first.runtime.start({ metadata: { ticket: "T-42" } })).run("order"))
    await first.runtime.close()
    const options = inspectedBy()
    const { runtime } = await open([], { ...options, store: first.store })
    const seen = receiverOf((await served(serveRelay(options.inspect, { includeText: true }))).url)
    await seen.until(isIn("unpaid"))

    expect(chartIn(seen)).toMatchObject({ name: "order · T-42", snapshot: { context: { status: "secret" } } })
    expect(await runtime.loaded()).toEqual([])
  })
})
