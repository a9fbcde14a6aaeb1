// Workflows that use every operation. They keep books of what their steps did, which `workflow-jobs.ts` checks.
import { OutcomeUnknown, scriptedModel, StoreFailed, tool, workflow } from "../../src/index.ts"
import type { ModelRequest, StepOptions, WorkflowContext } from "../../src/index.ts"
import type { Books } from "./scenario.ts"

const DAY = 86_400_000

type Job = { job: string }

/** Each step is named after its job. It notes each start, with the starts that its options allow an undisturbed run. */
function stepsOf({ starts, unknown }: Books, job: string, { step }: Pick<WorkflowContext, "step">) {
  return (what: string, options: StepOptions = {}, work?: (signal: AbortSignal) => unknown) => {
    const name = `${job} ${what}`
    const { retries = 0, repeatable = false } = options
    const running = step(
      name,
      ({ attempt, idempotencyKey, signal }) => {
        starts.add(JSON.stringify({ name, attempt, idempotencyKey, retries, repeatable }))
        if (attempt <= retries) throw new Error("not yet")
        return work ? work(signal) : what
      },
      options,
    )
    return running.catch((error: unknown) => {
      if (!(error instanceof OutcomeUnknown)) throw error
      unknown.add(name)
      return what
    })
  }
}

const untilAborted = (signal: AbortSignal) =>
  new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)))

function tasksFor(books: Books) {
  const order = workflow({
    concurrency: 2,
    async run({ job, before }: Job & { before?: unknown[] }, context) {
      const { receive, sleep, ask, say, continueAsNew } = context
      const step = stepsOf(books, job, context)
      if (before) return [...before, await receive("scan", { timeoutMs: 0 }), await step("file")]

      const seen: unknown[] = []
      for (const n of [1, 2]) seen.push(await receive(`item ${n}`, { topic: "item" }), await step(`pack ${n}`))
      const [label, weigh] = [step("label", { repeatable: true }), step("weigh", { retries: 1, retryDelayMs: 1 })]
      // If a replay had another winner, it would strand the run.
      await say(`${String(await Promise.race([label, weigh]))} was first`, "Packed")
      seen.push(await Promise.all([label, weigh, ask("ship", { kind: "approval" }).then((answer) => answer?.decision)]))
      seen.push(await Promise.race([receive("item"), sleep("patience", DAY)]))
      seen.push((await receive("quick", { topic: "scan", timeoutMs: 4 })) ?? (await receive("scan")))
      return continueAsNew({ job, before: seen })
    },
  })

  const booking = workflow({
    async run({ job }: Job, context) {
      const step = stepsOf(books, job, context)
      try {
        await step("reserve")
        await Promise.all([step("hold", { repeatable: true }, untilAborted), context.receive("never")])
      } catch {
        await step("release", { cleanup: true })
        await step("refund", { cleanup: true, repeatable: true, retries: 1, retryDelayMs: 1 })
        await context.say("sorry", await step("rebook").catch((error: Error) => error.name))
      }
    },
  })

  const claim = workflow({
    run: ({ job }: Job, { prompt, agent }) =>
      Promise.all([prompt("judge", `refund ${job}`), agent("letter", `write ${job}`)]),
  })
  return { order, booking, claim }
}

function toolsFor(books: Books) {
  const refunding = (background: boolean) =>
    workflow({
      description: "Refunds",
      input: { type: "object" },
      background,
      async run({ job }: Job, context) {
        const step = stepsOf(books, job, context)
        return [await step("check"), await context.receive("parcel"), await step("pay")].join(" ")
      },
    })
  const write = tool({ description: "Writes", repeatable: true, run: () => "a letter" })
  return { refund: refunding(false), later: refunding(true), write }
}

/** To "<tool> <job>" it calls that tool, and answers with the output. */
function respond({ input }: ModelRequest, { complaints }: Books) {
  const ids = (type: string) => input.flatMap((item) => (item.type === type && "call_id" in item ? [item.call_id] : []))
  if (ids("function_call").join() !== ids("function_call_output").join()) complaints.add(JSON.stringify(input))
  const last = input.at(-1)!
  if (last.type === "function_call_output") return last.output as string
  const [, name, job] = /"text":"(refund|later|write) (.*?)"/.exec(JSON.stringify(last)) ?? []
  return name ? { tool: name, input: { job } } : "Noted"
}

export const workflowOptionsFor = (books: Books) => ({
  model: scriptedModel((request) => respond(request, books), { keepRequests: false }),
  tasks: tasksFor(books),
  tools: toolsFor(books),
  onError: (error: unknown) => (error instanceof StoreFailed ? undefined : books.complaints.add(String(error))),
  // Kills can follow each other faster than a run makes progress.
  maxRecoveries: 1000,
  pollMs: 5,
  graceMs: 50,
})
