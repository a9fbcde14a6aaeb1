// Calls that reach a runner twice, since the answer to the first was lost.
import { describe, expect, it } from "vitest"
import { ThreadNotFound, WrongTurn } from "../../src/index.ts"
import { commitOf, type Fits } from "../../src/testing/faulty-store.ts"
import { forever, gate, lines, pause, until } from "../support/runtime.ts"
import { breakableCluster, nodesOn } from "./nodes.ts"
import { usePostgres } from "./store-support.ts"

const { freshStore } = usePostgres()

/** A thread whose turn never ends by itself. Any later turn completes once `next` is released. */
async function busyThread() {
  const [first, next] = [pause(), pause()]
  const script = ({ input }) => (input.length === 1 ? [first.here] : [next.here, "Done"])
  const cluster = await breakableCluster(freshStore(), script)
  const thread = await cluster.client.start()
  const running = await thread.send("First")
  await first.reached

  /** Cuts the link as soon as the store has done this. */
  function loseAnswerAfter(fits: Fits) {
    const lost = gate()
    cluster.faults.onReply.add(function rule(operation) {
      if (!fits(operation)) return undefined
      cluster.faults.onReply.delete(rule)
      cluster.relay.cut()
      lost.open()
      return undefined
    })
    return lost.opened
  }
  return { ...cluster, thread, running, next, loseAnswerAfter, atOwner: await cluster.owner.resume(thread.id) }
}

describe("an interrupt", () => {
  it.each(["any turn", "its turn"])("for %s stops one turn, and says so", async (which) => {
    const { thread, running, next, relay, loseAnswerAfter } = await busyThread()
    const queued = await thread.send("Second", { ifBusy: "queue" })
    void loseAnswerAfter(commitOf("turn.completed"))
    const options = which === "its turn" ? { expectedTurnId: running.id } : {}
    const answers = [thread.interrupt(options), thread.interrupt(options)]
    await next.reached
    answers.push(thread.interrupt(options))
    relay.mend()

    expect(await Promise.all(answers)).toEqual([true, false, false])
    next.release()
    expect([(await running.result()).status, (await queued.result()).status]).toEqual(["interrupted", "completed"])
  })

  it("keeps its place among a node's calls, and is refused for a turn that is not the active one", async () => {
    const { thread, running } = await busyThread()
    const actual = running.id
    await expect(thread.interrupt({ expectedTurnId: "old" })).rejects.toEqual(
      new WrongTurn({ expected: "old", actual }),
    )
    const calls = [thread.interrupt(), thread.send("Second"), thread.interrupt()] as const
    const [first, second, third] = await Promise.all(calls)
    expect([first, (await second.result()).status, third]).toEqual([true, "interrupted", true])
    expect(await thread.interrupt()).toBe(false)
  })
})

it("a message that replaces a turn replaces no second one after a move", async () => {
  const store = freshStore()
  const { owner, client, faults, relay } = await breakableCluster(store, () => [forever])
  const thread = await client.start()
  const turns = [await thread.send("First"), await thread.send("Queued", { ifBusy: "queue" })]
  const end = faults.hold(commitOf("turn.completed"))
  const replacement = thread.send("Instead", { ifBusy: "interrupt" })
  await end.reached
  faults.fail(commitOf("turn.started"), Infinity)
  relay.cut()
  end.release()
  await owner.close({ drainMs: 0 })

  const held = pause()
  const successor = await nodesOn(store).runner(() => [held.here, "Done"])
  turns.push(await replacement)
  held.release()
  const results = await Promise.all(turns.map(({ id }) => successor.turn(thread.id, id).result()))
  expect(results.map(({ status }) => status)).toEqual(["interrupted", "completed", "completed"])
})

it("a steer joins one turn, once", async () => {
  const { thread, running, atOwner, relay, next, owner, loseAnswerAfter } = await busyThread()
  const lost = loseAnswerAfter(({ name }) => name === "commit")
  const steered = thread.steer("Also")
  await lost
  const second = await atOwner.send("Second", { ifBusy: "interrupt" })
  relay.mend()
  expect((await steered).id).toBe(running.id)
  next.release()
  expect(lines((await owner.turn(thread.id, second.id).result()).items)).toEqual(["user: Second", "agent: Done"])
})

it("a deletion succeeds, and the next one finds nothing", async () => {
  const { client, thread, relay, loseAnswerAfter } = await busyThread()
  void loseAnswerAfter(({ name }) => name === "delete").then(relay.mend)
  await client.delete(thread.id)
  await expect(client.delete(thread.id)).rejects.toBeInstanceOf(ThreadNotFound)
})

it("archiving succeeds", async () => {
  const { client, thread, relay, loseAnswerAfter } = await busyThread()
  void loseAnswerAfter(({ name }) => name === "archive").then(relay.mend)
  await client.archive(thread.id)
  expect((await client.list({ archived: true })).data).toMatchObject([{ id: thread.id }])
})

it("a change of settings does not undo a later one", async () => {
  const { thread, atOwner, relay, loseAnswerAfter } = await busyThread()
  const lost = loseAnswerAfter(commitOf("settings.updated"))
  const configured = thread.configure({ effort: "high" })
  await lost
  await atOwner.configure({ effort: "low" })
  relay.mend()
  await configured
  expect((await thread.state()).settings.effort).toBe("low")
})

it("closing does not stop a turn that began after it", async () => {
  const { owner, thread, relay, next, loseAnswerAfter } = await busyThread()
  const closedOnce = until(owner.events(thread.id), "thread.closed")
  void loseAnswerAfter(commitOf("turn.completed"))
  const closed = thread.close()
  await closedOnce
  const later = await (await owner.resume(thread.id)).send("Second")
  relay.mend()
  await closed
  next.release()
  expect((await later.result()).status).toBe("completed")
})
