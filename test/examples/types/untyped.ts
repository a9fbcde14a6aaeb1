// Programs that were written for 0.1.0, where a runtime's type did not name its tasks.
import { memoryStore, openRuntime, scriptedModel, workflow } from "threadloom"
import type { Json, Runtime, RuntimeOptions, Task, ThreadHandle, TurnHandle } from "threadloom"
import { appServer } from "threadloom/app-server"
import { Threadloom } from "threadloom/effect"
import { serveConsole } from "threadloom/inspect"
import * as z from "zod"
import { exactly } from "./exactly.ts"

declare const someString: string
declare const json: Json
declare const maybeJson: Json | undefined
declare const tasks: Record<string, Task>
declare const options: RuntimeOptions
const store = memoryStore()
const claim = workflow({ input: z.object({ order: z.string() }), run: ({ order }) => order.length })

const inline = await openRuntime({
  store,
  tasks: { greet: { run: (input, { say }) => (exactly<Json>()(input), say("Hello")) } },
})
const mixed = await openRuntime({ store, tasks: { claim, greet: { run: (_, { say }) => say("Hello") } } })
const runtime: Runtime = await openRuntime({ store, tasks })
export const others: Runtime[] = [
  inline,
  mixed,
  await openRuntime(options),
  await openRuntime({ store, tasks: { claim } }),
]
export const handles: ThreadHandle[] = [await inline.start(), await mixed.start()]

const [plain, named, typed] = [await runtime.start(), await inline.start(), await mixed.start()]
export const turns: TurnHandle[] = [
  await plain.run(someString, json),
  await plain.run(someString, maybeJson),
  await plain.run("greet"),
  await plain.run("greet", undefined, { key: "k" }),
  await named.run(someString, json),
  await named.run("greet", { to: ["you"] }, { ifBusy: "reject" }),
  await typed.run(someString, json),
  await typed.run("greet"),
  await typed.run("claim", { order: "7" }),
]
exactly<unknown>()((await (await typed.run(someString, json)).result()).output)
export const passOn = (thread: ThreadHandle, ...args: Parameters<ThreadHandle["run"]>) => thread.run(...args)
export const byName = <Name extends string>(thread: ThreadHandle, name: Name) => thread.run(name, json)

export const extended: RuntimeOptions = { ...options, tasks: { ...options.tasks, claim } }

appServer({ runtime: mixed, model: scriptedModel([]) })
await serveConsole(mixed)
Threadloom.layer({ store, tasks: { claim } })
Threadloom.layer(() => openRuntime({ store, tasks: { claim } }))
