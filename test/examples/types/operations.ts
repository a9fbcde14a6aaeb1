// What each operation takes and gives.
import { Effect } from "effect"
import { memoryStore, openRuntime, workflow, type Json, type OutputOf, type WorkflowContext } from "threadloom"
import { openCluster } from "threadloom/cluster"
import { Threadloom } from "threadloom/effect"
import * as z from "zod"
import { exactly } from "./exactly.ts"

interface Parcel {
  weight: number
  scans?: Scan[]
}
interface Scan {
  at: string
}
declare const parcel: Parcel
declare const maybeTimed: { timeoutMs?: number }
const Verdict = z.object({ fair: z.boolean() })

const all = workflow({
  async run(input, { step, exec, receive, ask, prompt, agent }) {
    exactly<Json>()(input)
    exactly<{ at: string; tags: string[] }>()(await step("a", async () => ({ at: new Date(), tags: ["x"] })))
    exactly<Parcel>()(await step("a", () => parcel))
    exactly<unknown>()(await step("a", (): Promise<unknown> => Promise.resolve(1)))
    exactly<number>()((await exec("a", ["npm", "test"])).exitCode)
    // @ts-expect-error An option is misspelt.
    await step("a", () => 1, { repeatible: true })

    exactly<Exclude<Json, null>>()(await receive("a"))
    exactly<Parcel>()(await receive<Parcel>("a"))
    exactly<Parcel | null>()(await receive<Parcel>("a", { timeoutMs: 1 }))
    exactly<Parcel | null>()(await receive<Parcel>("a", maybeTimed))
    exactly<{ fair: boolean }>()(await receive("a", { schema: Verdict }))
    exactly<Date | null>()(await receive("a", { schema: z.coerce.date(), timeoutMs: 1 }))

    exactly<"accept" | "decline">()((await ask("a", { kind: "approval", input: parcel })).decision)
    // @ts-expect-error It is null at the timeout.
    console.log((await ask("a", { kind: "approval" }, maybeTimed)).decision)
    const { answers, by } = await ask("a", { kind: "userInput", questions: [{ id: "why", question: "Why?" }] })
    exactly<string[] | undefined>()(answers.why?.answers)
    exactly<string | null>()(by)
    // @ts-expect-error Nobody can be asked for a timer.
    await ask("a", { kind: "timer" })
    // @ts-expect-error A field is misspelt.
    await ask("a", { kind: "approval", raeson: "Why" })

    exactly<string>()(await prompt("a", "Hi"))
    exactly<{ fair: boolean }>()(await prompt("a", "Hi", { output: Verdict }))
    exactly<Json>()(await prompt("a", "Hi", { output: { type: "object" } }))
    exactly<string>()(await agent("a", [{ type: "text", text: "Hi" }], { effort: "low" }))
    exactly<{ fair: boolean }>()(await agent("a", "Hi", { output: Verdict, tools: [] }))
  },
})

const countdown = workflow({
  input: z.object({ left: z.number(), every: z.number().default(1000) }),
  async run({ left, every }, { sleep, continueAsNew }) {
    exactly<number>()(every)
    if (left === 0) return { at: new Date(0) }
    await sleep("tick", every)
    // @ts-expect-error The next run takes the same input.
    if (left < 0) await continueAsNew({ left: "1" })
    // @ts-expect-error And it needs one.
    if (left < 0) await continueAsNew()
    return continueAsNew({ left: left - 1 })
  },
})

/** A helper takes the context of any workflow. */
const rest = ({ sleep }: WorkflowContext) => sleep("rest", 1)

const weigh = workflow({
  version: 2,
  previous: [countdown],
  async run(given: Parcel, context) {
    await rest(context)
    return given.weight > 0 ? given : context.continueAsNew(parcel)
  },
})
const annotated = workflow({ run: (given: Parcel, context: WorkflowContext) => rest(context).then(() => given) })
const forever = workflow({ run: (_, { continueAsNew }) => continueAsNew() })
const bySchema = workflow({ input: { type: "object" }, run: (input) => exactly<Json>()(input) })

const tasks = { all, countdown, weigh, annotated, forever, bySchema }
const runtime = await openRuntime({ store: memoryStore(), tasks, tools: { weigh } })
const thread = await runtime.start()

exactly<{ at: string } | undefined>()((await (await thread.run("countdown", { left: 3 })).result()).output)
exactly<Parcel | undefined>()((await (await thread.run("weigh", parcel, { key: "k" })).result()).output)
exactly<Parcel | undefined>()((await runtime.turn<OutputOf<typeof weigh>>(thread.id, "id").result()).output)
await thread.run("annotated", parcel)
await thread.run("forever")
await thread.run("bySchema", { any: "thing" })
// @ts-expect-error A parcel has a weight.
await thread.run("weigh", {})
// @ts-expect-error Input is JSON.
await thread.run("all", { at: new Date() })

await runtime.signal(thread.id, "parcel")
await runtime.signal(thread.id, "parcel", parcel, { key: "k" })
await runtime.signal(thread.id, "parcel", [parcel, null])
// @ts-expect-error Null is what `receive` gives at its timeout.
await runtime.signal(thread.id, "parcel", null)

declare const node: Omit<Parameters<typeof openCluster>[0], "tasks">
const clustered = await (await openCluster({ ...node, tasks })).start()
exactly<Parcel | undefined>()((await (await clustered.run("weigh", parcel)).result()).output)

const Typed = Threadloom.withTasks<typeof tasks>()
const program = Effect.gen(function* () {
  const handle = yield* Typed.run((open) => open.start())
  // @ts-expect-error A parcel has a weight.
  yield* Typed.run(() => handle.run("weigh", {}))
  const turn = yield* Typed.run(() => handle.run("weigh", parcel))
  yield* Typed.run((open) => open.signal(handle.id, "parcel", parcel))
  return (yield* Typed.run((_, signal) => turn.result({ signal }))).output
})
exactly<Parcel | undefined>()(
  await Effect.runPromise(Effect.provide(program, Typed.layer({ store: memoryStore(), tasks }))),
)
Typed.layer(() => openCluster({ ...node, tasks }))
// @ts-expect-error The layer lacks those tasks.
Typed.layer({ store: memoryStore() })
