// A workflow with a concurrency, whose runs are answered and signalled by a process that does not run them.
import { workflow, type Runtime } from "../../src/index.ts"
import type { Books } from "./scenario.ts"

export type Ticket = { threadId: string; id: string }

export const ticketTasks = ({ effects }: Books) => ({
  ticket: workflow({
    concurrency: 2,
    async run(_, { step, ask, receive }) {
      const runBy = await step("open", () => (effects.add("open"), String(process.pid)))
      const answer = await ask("approve", { kind: "approval", reason: runBy })
      const signalledBy = await receive("done")
      const closedBy = await step("close", () => (effects.add("close"), String(process.pid)))
      return { runBy, answeredBy: answer?.by, signalledBy, closedBy }
    },
  }),
})

export async function openTickets(runtime: Runtime, count: number) {
  const opening = Array.from({ length: count }, async () => (await runtime.start()).run("ticket"))
  return (await Promise.all(opening)).map(({ threadId, id }): Ticket => ({ threadId, id }))
}

/** Gives the run's result. */
export async function serve(runtime: Runtime, { threadId, id }: Ticket) {
  const [turn, by] = [runtime.turn(threadId, id), String(process.pid)]
  let isOthers = false
  for await (const event of turn.events()) {
    if (event.type !== "waiter.opened") continue
    const { waiter } = event
    if (waiter.kind === "approval") isOthers = waiter.reason !== by
    if (!isOthers) continue
    if (waiter.kind === "approval") await runtime.answer(waiter.id, { decision: "accept" }, { by })
    else await runtime.signal(threadId, "done", by)
  }
  return (await turn.result()).output
}
