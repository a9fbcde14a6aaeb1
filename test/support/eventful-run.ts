// A workflow with one of each operation that shows, for the tests of what people and clients see of a run.
import { workflow } from "../../src/index.ts"
import { DAY, waitOf } from "../workflows/support.ts"
import { openThread } from "./runtime.ts"

const claim = workflow({
  async run(_, { step, exec, prompt, agent, ask, receive, sleep, say }) {
    const load = ({ attempt }) => (attempt === 1 ? Promise.reject(new RangeError("the shop is down")) : { total: 40 })
    await step("load", load, { retries: 1, retryDelayMs: 1 })
    await exec("check", ["echo", "checked"])
    await prompt("judge", "Is it fair?")
    await agent("letter", "Write to them")
    await receive("reply", { topic: "mail", timeoutMs: 0 })
    await ask("sign-off", { kind: "approval", reason: "Refund 40?" })
    await say("tell", "Send it back")
    const race = new AbortController()
    await Promise.race([receive("parcel", { timeoutMs: 14 * DAY }), sleep("remind", DAY, { signal: race.signal })])
    race.abort(new Error("the parcel came"))
    await step("refund", () => "paid")
  },
})

/** Resolves once the run is parked on the signal `parcel` and the timer `remind`. */
export async function parkedRun(options = {}, start = {}) {
  const opened = await openThread(
    ["It is fair", "Dear customer", "You are welcome"],
    { tasks: { claim }, ...options },
    start,
  )
  const turn = await opened.thread.run("claim")
  await opened.runtime.answer((await waitOf(turn, "sign-off")).id, { decision: "accept" }, { by: "ann" })
  await waitOf(turn, "remind")
  return { ...opened, turn, tasks: { claim } }
}
