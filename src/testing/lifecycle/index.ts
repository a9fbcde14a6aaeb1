import * as z from "zod"
import type { Json } from "../../protocol/json.ts"
import { parse } from "../../protocol/parse.ts"
import type { Answer, Waiter } from "../../protocol/waiter.ts"
import type { Store } from "../../store/contract.ts"
import { memoryStore } from "../../store/memory-store.ts"
import type { Task } from "../../tasks/task.ts"
import type { Tool, ToolHandler } from "../../tools/handler.ts"
import type { TestCase } from "../test-case.ts"
import { heeded } from "./models/cancellation.ts"
import { modelsOf } from "./models/index.ts"
import { pathsOf } from "./paths.ts"
import type { Subject } from "./subject.ts"

export interface LifecycleOptions {
  /** Gives an empty store for each path. Default `memoryStore`. */
  store?: () => Store
  /** With a tool or a task, the paths are those that run it, and then let it finish or stop it. */
  tool?: Tool
  task?: Task
  /** What it is run with. Default `{}`. */
  input?: Json
  /** How long it may take to stop, in real time. Default 1,000. */
  graceMs?: number
  /** Answers what it asks. Default: approvals and elicitations are accepted. */
  answer?: (waiter: Waiter) => Answer
}

const callable = <T>(what: string): z.ZodType<T> =>
  z.custom<T>((value) => typeof value === "function", `expected ${what}`)

const Options = z
  .strictObject({
    store: callable<() => Store>("a function that gives an empty store").optional(),
    tool: callable<(name: string) => ToolHandler>("a single tool, such as tool(...)").optional(),
    task: z
      .custom<Task>(
        (value) => typeof (value as Task | null)?.run === "function",
        "expected an object with a run function",
      )
      .optional(),
    input: z.json().default({}),
    graceMs: z.int32().nonnegative().default(1000),
    answer: callable<(waiter: Waiter) => Answer>("a function").optional(),
  })
  .refine(({ tool, task }) => !(tool && task), { path: ["task"], error: "give a tool or a task, not both" })

/**
 * The paths through the lifecycle models, for any test runner:
 *
 *     for (const { name, run } of lifecyclePaths({ tool: myTool })) test(name, run)
 */
export function lifecyclePaths(options: LifecycleOptions = {}): TestCase[] {
  const { store = memoryStore, tool, task, ...rest } = parse(Options, options, "")
  const subject: Subject | undefined = tool ? { tool, ...rest } : task && { task, ...rest }
  const kinds = subject ? (["paginated"] as const) : (["paginated", "legacy"] as const)
  return kinds.flatMap((kind) =>
    (subject ? [heeded(kind, tool ? "tool" : "task")] : modelsOf(kind))
      .flatMap((model) => pathsOf(model))
      .map((path) => ({
        name: subject ? path.name : `${kind}, ${path.name}`,
        run: async () => path.run({ kind, store: store(), scratch: memoryStore() }, subject),
      })),
  )
}
