import * as z from "zod"
import type { Model } from "../../models/model.ts"
import type { Json } from "../../protocol/json.ts"
import { parse } from "../../protocol/parse.ts"
import type { ThreadSettings } from "../../protocol/settings.ts"
import type { Metadata } from "../../protocol/thread.ts"
import type { Answer, Waiter } from "../../protocol/waiter.ts"
import { definedOf, Metadata as MetadataShape, Settings } from "../../runtime/shapes.ts"
import type { Store } from "../../store/contract.ts"
import { memoryStore } from "../../store/memory-store.ts"
import type { Task } from "../../tasks/task.ts"
import { Definition, type Workflow } from "../../tasks/workflow/workflow.ts"
import type { Tool, ToolHandler } from "../../tools/handler.ts"
import type { TestCase } from "../test-case.ts"
import { heeded } from "./models/cancellation.ts"
import { modelsOf } from "./models/index.ts"
import { pathsOf } from "./paths.ts"
import type { Subject } from "./subject.ts"
import { workflowPaths } from "./workflow-paths.ts"

export interface LifecycleOptions {
  /** Gives an empty store for each path. Default `memoryStore`. */
  store?: () => Store
  /** With a tool or a task, the paths are those that run it, and then let it finish or stop it. Either may be a workflow. */
  tool?: Tool | Workflow
  task?: Task | Workflow
  /** What it is run with. Default `{}`. */
  input?: Json
  /** How long it may take to stop, in real time. Default 1,000. */
  graceMs?: number
  /** Answers what it asks, and gives the payload for a waiter of the kind `signal`. Default: accepts, and `{}`. */
  answer?: (waiter: Waiter) => Answer | Json | undefined
  /** These three are its thread's. */
  metadata?: Metadata
  cwd?: string
  settings?: Partial<ThreadSettings>
  /** Answers its prompts and sub-agents. Default: one that says "Done.". */
  model?: Model
}

const callable = <T>(what: string): z.ZodType<T> =>
  z.custom<T>((value) => typeof value === "function", `expected ${what}`)

const Options = z
  .strictObject({
    store: callable<() => Store>("a function that gives an empty store").optional(),
    tool: z
      .custom<Definition | ((name: string) => ToolHandler)>(
        (value) => value instanceof Definition || typeof value === "function",
        "expected a single tool, such as tool(...), or a workflow",
      )
      .optional(),
    task: z
      .custom<Definition | Task>(
        (value) => value instanceof Definition || typeof (value as Task | null)?.run === "function",
        "expected an object with a run function, or a workflow",
      )
      .optional(),
    input: z.json().default({}),
    graceMs: z.int32().nonnegative().default(1000),
    answer: callable<(waiter: Waiter) => Answer>("a function").optional(),
    metadata: MetadataShape.optional(),
    cwd: z.string().optional(),
    settings: Settings.optional(),
    model: z
      .custom<Model>((value) => typeof (value as Model | null)?.stream === "function", "expected a model")
      .optional(),
  })
  .refine(({ tool, task }) => !(tool && task), { path: ["task"], error: "give a tool or a task, not both" })

/**
 * The paths through the lifecycle models, for any test runner:
 *
 *     for (const { name, run } of lifecyclePaths({ tool: myTool })) test(name, run)
 */
export function lifecyclePaths(options: LifecycleOptions = {}): TestCase[] {
  const { store = memoryStore, tool, task, metadata, cwd, settings, ...rest } = parse(Options, options, "")
  const start = { ...settings, ...definedOf({ cwd, metadata }) }
  if (tool instanceof Definition) return workflowPaths({ ...rest, start, store, workflow: tool, role: "tool" })
  if (task instanceof Definition) return workflowPaths({ ...rest, start, store, workflow: task, role: "task" })
  const subject: Subject | undefined = tool ? { tool, ...rest } : task && { task, ...rest }
  const kinds = subject ? (["paginated"] as const) : (["paginated", "legacy"] as const)
  return kinds.flatMap((kind) =>
    (subject ? [heeded(kind, tool ? "tool" : "task")] : modelsOf(kind))
      .flatMap((model) => pathsOf(model))
      .map((path) => ({
        name: subject ? path.name : `${kind}, ${path.name}`,
        run: async () => path.run({ kind, store: store(), scratch: memoryStore(), start }, subject),
      })),
  )
}
