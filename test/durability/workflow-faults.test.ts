// Single faults at moments that matter to a workflow. The sweep tries all moments.
import { expect, it } from "vitest"
import { StoreFailed, workflow } from "../../src/index.ts"
import { batchOf, commitOf } from "../../src/testing/faulty-store.ts"
import { collect, openThread } from "../support/runtime.ts"
import { caught, DAY, waitOf } from "../workflows/support.ts"

const refundWith = (options = {}) =>
  workflow({ description: "Refunds", run: (_, { receive }) => receive("parcel"), ...options })

it("a turn goes on when the store refuses the result of its workflow", async () => {
  const script = ({ input }) => input.at(-1).output ?? { tool: "refund" }
  const { runtime, thread, faults, errors } = await openThread(script, { tools: { refund: refundWith() } })
  const turn = await thread.send("Refund")
  await waitOf(turn, "parcel")
  faults.fail((operation) => !!batchOf(operation)?.journal.consumeSignals)
  await runtime.signal(thread.id, "parcel", "here")
  expect([(await turn.result()).text, errors.splice(0)]).toEqual(["here", [expect.any(StoreFailed)]])
})

it("a workflow's agent goes on when the store refuses its answer", async () => {
  const job = workflow({ run: (_, { agent }) => agent("letter", "Write") })
  const { thread, faults, errors } = await openThread(() => "Dear customer", { tasks: { job } })
  faults.fail(commitOf("turn.completed"))
  const { output } = await (await thread.run("job")).result()
  expect([output, errors.splice(0)]).toEqual(["Dear customer", [expect.any(StoreFailed)]])
})

it("the model is not told that a call in the background has failed when only the store has", async () => {
  const tools = { refund: refundWith({ background: true }) }
  const { thread, faults, model } = await openThread([{ tool: "refund" }, "It failed"], { tools })
  faults.fail(({ name }) => name === "create")
  const { status } = await (await thread.send("Refund")).result()
  expect([status, model.requests.length]).toEqual(["failed", 1])
})

it("a turn that ends in the middle of its workflow completes each item once", async () => {
  const { runtime, thread } = await openThread([{ tool: "refund" }], { tools: { refund: refundWith() } })
  const turn = await thread.send("Refund")
  await waitOf(turn, "parcel")
  await thread.close()
  const events = await collect(runtime.turn(thread.id, turn.id).events())
  const completed = events.flatMap(({ type, item }) => (type === "item.completed" && item.tool) || [])
  expect(completed).toEqual(["parcel", "refund"])
})

it("a wait is withdrawn by a signal that aborts while the wait is on its way to the store", async () => {
  const stop = new AbortController()
  const job = workflow({ run: (_, { sleep }) => caught(sleep("nap", DAY, { signal: stop.signal })) })
  const { thread, faults } = await openThread([], { tasks: { job } })
  const { reached, release } = faults.hold(commitOf("waiter.opened"))
  const turn = await thread.run("job")
  await reached
  stop.abort()
  release()
  expect((await turn.result()).output).toBe("AbortError")
})
