import { expect, it } from "vitest"
import { workflow } from "../../src/index.ts"
import { serveConsole } from "../../src/inspect/index.ts"
import { changed, NO_VIEW } from "../../src/inspect/page/thread/view.ts"
import { waitingOf } from "../../src/inspect/page/thread/waiting.ts"
import { parkedRun } from "../support/eventful-run.ts"
import { DURABLE_STORES, open, openThread, pause } from "../support/runtime.ts"
import { begin, DAY, waitOf } from "../workflows/support.ts"
import { pageOf, served } from "./support.ts"

/** Gives a function that tells the waiting line, once the page has got an event that fits. */
async function waitingLine(runtime, threadId) {
  const page = await pageOf((await served(serveConsole(runtime))).url)
  await page.call("follow", { threadId })
  return async (fits) => {
    await page.first(({ update }) => update?.event && fits(update.event))
    const [thread, waiters] = [await page.call("thread", { threadId }), await page.call("waiters", { threadId })]
    return waitingOf(
      thread,
      page.all.flatMap(({ update }) => update ?? []).reduce(changed, NO_VIEW),
      waiters.data.map(({ waiter }) => waiter),
    )
  }
}
const opened = (name) => (event) => event.type === "waiter.opened" && (event.waiter.name ?? event.waiter.tool) === name

it("the console of another process says what a parked run waits for, and until when", async () => {
  const { runtime, store, turn } = await parkedRun({ store: DURABLE_STORES.sqlite() })
  const { createdAtMs } = await waitOf(turn, "parcel")
  await runtime.close()

  const lineAfter = await waitingLine((await open([], { store, model: undefined })).runtime, turn.threadId)
  expect(await lineAfter(opened("remind"))).toEqual({
    tone: "resting",
    text: "Waiting for the signal parcel and 1 more",
    sinceMs: createdAtMs,
    untilMs: createdAtMs + 14 * DAY,
  })
})

it("a question comes before a running step, that before a timer, and a withdrawn wait is forgotten", async () => {
  const working = pause()
  const { runtime, thread, turn } = await begin(async (_, { ask, receive, sleep, step }) => {
    const withdrawn = new AbortController()
    void receive("never", { signal: withdrawn.signal })
    await Promise.all([
      sleep("rest", DAY),
      step("work", working.here),
      ask("boss", { kind: "approval" }).then(() => withdrawn.abort()),
    ])
  })
  const lineAfter = await waitingLine(runtime, thread.id)
  const ended = (name) => (event) => event.type === "item.completed" && event.item.tool === name

  expect((await lineAfter(opened("boss"))).text).toBe("Waiting for approval of boss and 2 more")
  await runtime.answer((await waitOf(turn, "boss")).id, { decision: "accept" })
  expect((await lineAfter(ended("never"))).text).toBe("Waiting for the step work")
  working.release()
  expect((await lineAfter(ended("work"))).text).toBe("Waiting for the timer rest")
})

it("a turn that waits for a workflow as a tool names that workflow's wait", async () => {
  const refund = workflow({ description: "Refunds", run: (_, { receive }) => receive("parcel") })
  const { runtime, thread } = await openThread([{ tool: "refund" }], { tools: { refund } })
  await thread.send("Refund")

  const lineAfter = await waitingLine(runtime, thread.id)
  expect(await lineAfter(opened("parcel"))).toMatchObject({ text: "Waiting for the signal parcel", untilMs: null })
})
