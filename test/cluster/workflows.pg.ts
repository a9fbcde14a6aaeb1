// Workflows on PostgreSQL: in two processes, and on the nodes of a cluster.
import { describe, expect, it, onTestFinished } from "vitest"
import { createMachine } from "xstate"
import { postgresStore } from "../../src/cluster/index.ts"
import { statechart, workflow } from "../../src/index.ts"
import { checkStore, settle } from "../durability/invariants.ts"
import { booksIn } from "../durability/scenario.ts"
import { fireEachOnce } from "../durability/schedules.ts"
import { checkSteps, noteCutOff } from "../durability/step-invariants.ts"
import { shareTickets } from "../durability/two-processes.ts"
import { JOB_KINDS, playWorkflowJob } from "../durability/workflow-jobs.ts"
import { folder, gate, until } from "../support/runtime.ts"
import { caught, untilAborted, waitOf } from "../workflows/support.ts"
import { nodesOn } from "./nodes.ts"
import { freeAddress, runnersOf, untilBalanced } from "./runners.ts"
import { usePostgres } from "./store-support.ts"

const { server, freshStore, freshUrl } = usePostgres()

it("two processes answer and signal each other's runs, and share one concurrency", () =>
  shareTickets({ url: freshUrl() }))

it("three processes that are killed at random fire each due time once", async () => {
  const url = freshUrl()

  expect(await fireEachOnce(postgresStore(url), { url }, 120)).toBeGreaterThan(0)
})

it("a client's schedule starts a statechart once on two runners, and the client signals it and reads its state", async () => {
  const { client } = nodesOn(freshStore())
  const machine = createMachine({
    initial: "unpaid",
    states: { unpaid: { on: { PAID: "paid" } }, paid: { type: "final" } },
  })
  for (const _ of "ab")
    await client({ address: await freeAddress(), pollMs: 20, tasks: { order: statechart(machine) } })
  const node = await client()
  await node.schedule("order", { atMs: 0, start: {}, run: { task: "order" } })
  const lastOf = async () => (await node.schedules()).data[0].last
  await expect.poll(lastOf, { timeout: 60_000 }).toMatchObject({ status: "fired" })
  const { threadId, turnId } = await lastOf()

  await until(node.turn(threadId, turnId).events(), "waiter.opened")
  expect((await node.chart(threadId, turnId)).value).toBe("unpaid")
  await node.signal(threadId, "PAID")
  await node.turn(threadId, turnId).result()
  expect([(await node.chart(threadId, turnId)).value, (await node.list()).data.length]).toEqual(["paid", 1])
})

/** `jobAt` gives a runner its workflow. No runner has a model. */
function cluster(jobAt) {
  const { client } = nodesOn(freshStore())
  const errors = []
  onTestFinished(() => expect(errors).toEqual([]))
  // On a busy machine, Effect Cluster reports the queries that it has had to repeat.
  const onError = (error) => error.message.startsWith("cluster:") || errors.push(error)
  const common = { graceMs: 20, pollMs: 20, onError }
  const runner = async (name, options = {}) =>
    client({ ...common, address: await freeAddress(), tasks: { job: workflow(jobAt(name)) }, ...options })
  return { runner, client: () => client(common) }
}

const runs = (node, count) => Promise.all(Array.from({ length: count }, async () => (await node.start()).run("job")))
const outputsOf = (turns) => Promise.all(turns.map(async (turn) => (await turn.result()).output))

it("a client plays every job of the durability scenario while a runner dies in a step", async () => {
  const [place, schema] = [folder(), server.freshSchema()]
  const [books, store] = [booksIn(place), postgresStore(server.url, { schema })]
  const { start, stop } = await runnersOf(`${import.meta.dirname}/workflow-runner.ts`, {
    url: server.url,
    schema,
    folder: place,
  })
  onTestFinished(stop)
  const [doomed, survivor] = await Promise.all([start(), start()])
  await untilBalanced(server, 2)
  const node = await nodesOn(store).client({ callTimeoutMs: 90_000 })
  let isOver = false
  async function strike() {
    await expect(doomed.ask("dieInStep")).rejects.toThrow("SIGKILL")
    await noteCutOff(store, books)
    isOver = true
  }
  const lanes = JOB_KINDS.map(async (_, lane) => {
    for (let job = 0; !isOver; job++) await playWorkflowJob(node, lane, job, books)
  })
  await Promise.all([strike(), ...lanes])
  await settle(node)
  await survivor.ask("drain")
  await checkStore(store, books)
  checkSteps(books)
  expect(books.unknown.lines()).not.toEqual([])
})

it("signals from a client and from each runner reach a run in order, and a key holds across nodes", async () => {
  const { runner, client } = cluster(() => ({
    async run(_, { receive }) {
      const got = []
      while (got.at(-1) !== "end") got.push(await receive(`word ${got.length}`, { topic: "word" }))
      return got
    },
  }))
  // Without a poll, only the call to the owner can wake the run.
  const nodes = [await runner("a", { pollMs: 600_000 }), await runner("b", { pollMs: 600_000 }), await client()]
  await untilBalanced(server, 2)
  const [turn] = await runs(nodes[2], 1)
  for (const [n, node] of nodes.entries()) {
    await waitOf(turn, `word ${n}`)
    await node.signal(turn.threadId, "word", n, { key: `word ${n}` })
    await nodes.at(n - 1).signal(turn.threadId, "word", n, { key: `word ${n}` })
  }
  await nodes[2].signal(turn.threadId, "word", "end", { turnId: turn.id })
  expect(await outputsOf([turn])).toEqual([[0, 1, 2, "end"]])
})

describe("when its shard moves", () => {
  it("a step that ends in time gives its result, and the next one starts on the new runner", async () => {
    const [started, release] = [gate(), gate()]
    const { runner, client } = cluster((name) => ({
      run: async (_, { step }) => [
        await step("slow", () => (started.open(), release.opened.then(() => name))),
        await step("next", () => name),
      ],
    }))
    const old = await runner("old")
    const turns = await runs(await client(), 1)
    await started.opened
    const closing = old.close({ drainMs: 60_000 })
    release.open()
    await Promise.all([closing, runner("new")])
    expect(await outputsOf(turns)).toEqual([["old", "new"]])
  })

  it("a step that is cut off runs again only if it is repeatable", async () => {
    const [starts, stay] = [[], gate()]
    const { runner, client } = cluster((name) => ({
      run(_, { step, threadId }) {
        const work = (what) => (context) => {
          starts.push(`${threadId} ${what} on ${name}`)
          return name === "new" ? name : Promise.race([untilAborted(context), stay.opened.then(() => name)])
        }
        return Promise.all([caught(step("once", work("once"))), step("again", work("again"), { repeatable: true })])
      },
    }))
    await runner("old", { handoverMs: 0 })
    const turns = await runs(await client(), 24)
    await Promise.all(turns.map((turn) => until(turn.events(), "item.started")))
    await runner("new")
    await untilBalanced(server, 2)
    stay.open()

    const outputs = await outputsOf(turns)
    expect(new Set(outputs.map(String))).toEqual(new Set(["old,old", "OutcomeUnknown,new"]))
    const expected = turns.flatMap(({ threadId }, n) =>
      ["once on old", "again on old", ...(outputs[n][1] === "new" ? ["again on new"] : [])].map(
        (start) => `${threadId} ${start}`,
      ),
    )
    expect([starts.length, new Set(starts)]).toEqual([expected.length, new Set(expected)])
  })

  it("a sleep keeps its deadline, and a signal that comes while no runner is there is kept", async () => {
    const { runner, client } = cluster((name) => ({
      run: (_, { sleep, step, receive }) =>
        Promise.all([sleep("nap", 1000).then(() => step("wake", () => name)), receive("parcel")]),
    }))
    const [old, node] = [await runner("old"), await client()]
    const [turn] = await runs(node, 1)
    const nap = await waitOf(turn, "nap")
    await old.close()
    await node.signal(turn.threadId, "parcel", "here")
    await runner("new")
    expect(await outputsOf([turn])).toEqual([["new", "here"]])
    const woken = await until(turn.events(), "waiter.resolved", ({ waiter }) => waiter.kind === "timer")
    expect([woken.waiter, woken.resolution.atMs >= nap.deadlineAtMs]).toEqual([nap, true])
  })

  it("compensation goes on, and the interrupt of a client waits for its end", async () => {
    const [log, started] = [[], gate()]
    const { runner, client } = cluster((name) => ({
      async run(_, { step, receive }) {
        const undo = (context) => (log.push(`undo on ${name}`), started.open(), name === "old" && untilAborted(context))
        await caught(receive("never"))
        await step("undo", undo, { cleanup: true, repeatable: true })
        await step("tell", () => log.push(`tell on ${name}`), { cleanup: true })
      },
    }))
    const [old, node] = [await runner("old"), await client()]
    const [turn] = await runs(node, 1)
    await waitOf(turn, "never")
    const interrupting = (await node.resume(turn.threadId)).interrupt()
    await started.opened
    await Promise.all([old.close({ drainMs: 0 }), runner("new")])
    expect([await interrupting, log]).toEqual([true, ["undo on old", "undo on new", "tell on new"]])
    expect((await turn.result()).status).toBe("interrupted")
  })
})

it.each([false, true])("a client's interrupt stops a loop of continueAsNew (by its first run: %s)", async (isNamed) => {
  const { runner, client } = cluster(() => ({
    run: async (_, { step, continueAsNew }) => continueAsNew(await step("tick", () => 0)),
  }))
  const [, node] = [await runner("a"), await client()]
  const [turn] = await runs(node, 1)
  await turn.result()
  expect(await (await node.resume(turn.threadId)).interrupt(isNamed ? { expectedTurnId: turn.id } : {})).toBe(true)
  expect((await node.turns(turn.threadId, { limit: 1 })).data[0].status).toBe("interrupted")
})

it("a concurrency bounds the runs of all runners, which start in order", async () => {
  const log = []
  const { runner, client } = cluster((name) => ({
    concurrency: 1,
    async run(n, { step, receive }) {
      await step("open", () => log.push(`open ${n}`))
      await receive("done")
      return step("close", () => (log.push(`close ${n}`), name))
    },
  }))
  const [, , node] = [await runner("a"), await runner("b"), await client()]
  await untilBalanced(server, 2)
  const turns = []
  for (let n = 0; n < 20; n++) {
    const thread = await node.start()
    turns.push(await thread.run("job", n))
    // The thread has joined the line once it takes the next call.
    await thread.state()
  }
  for (const { threadId } of turns.toReversed()) await node.signal(threadId, "done")
  expect(new Set(await outputsOf(turns))).toEqual(new Set(["a", "b"]))
  expect(log).toEqual(turns.flatMap((_, n) => [`open ${n}`, `close ${n}`]))
})
