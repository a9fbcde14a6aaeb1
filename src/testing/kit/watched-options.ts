// A runtime's options, with all of the user's code in them running through `UserCode`.
import type { Model } from "../../models/model.ts"
import type { RuntimeOptions } from "../../runtime/api.ts"
import type { Task, TaskContext } from "../../tasks/task.ts"
import { Definition, type WorkflowContext } from "../../tasks/workflow/workflow.ts"
import { providerOf, sealed, type OpenTools, type Tool, type ToolHandler } from "../../tools/handler.ts"
import { hostCall } from "../../tools/host-calls.ts"
import { isLive, withStream } from "../with-stream.ts"
import { held, type UserCode } from "./user-code.ts"

const mapValues = <A, B>(record: Record<string, A> = {}, map: (value: A, name: string) => B): Record<string, B> =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, map(value, name)]))

/** `connections` gets those of MCP servers and the like, for as long as they are open. */
export function watchedOptions(options: RuntimeOptions, code: UserCode, connections: Set<OpenTools>): RuntimeOptions {
  const { model, models, tools, tasks, recovery } = options
  const definitions = new Map<Definition, Definition>()

  function watchedWorkflow(given: Definition): Definition {
    const { run, previous = [] } = given.options
    const watched =
      definitions.get(given) ??
      new Definition({
        ...given.options,
        previous: previous.map((each) => watchedWorkflow(each as never) as never),
        run: (input, context) => run(input, watchedOperations(context, code)),
      })
    definitions.set(given, watched)
    return watched
  }

  function watchedTool(tool: Tool, entry: string): Tool {
    const provider = providerOf(tool)
    if (typeof provider === "function") return sealed((name) => watchedHandler(provider(name), code))
    const what = `the connection of ${entry}`
    return sealed({
      required: provider.required,
      async open(host) {
        const opened = await code.run({ what, ends: true }, async () => {
          const connection = await provider.open(host)
          connections.add(connection)
          return connection
        })
        return {
          handlers: async (turnId) =>
            (await code.run({ what }, () => opened.handlers(turnId))).map((each) => watchedHandler(each, code)),
          close: () => code.run({ what, ends: true }, () => opened.close().finally(() => connections.delete(opened))),
        }
      },
    })
  }

  return {
    ...options,
    model: model && watchedModel(model, code),
    models: mapValues(models, (each) => watchedModel(each, code)),
    tools: mapValues(tools, (each, name) =>
      each instanceof Definition ? (watchedWorkflow(each) as never) : watchedTool(each as Tool, name),
    ),
    tasks: mapValues(tasks, (each, name) =>
      each instanceof Definition ? (watchedWorkflow(each) as never) : watchedTask(each as Task, name, code),
    ),
    recovery:
      typeof recovery === "function" ? (turn) => code.run({ what: "recovery" }, () => recovery(turn)) : recovery,
  }
}

const watchedModel = (model: Model, code: UserCode): Model =>
  withStream(model, (request, signal) => ({
    [Symbol.asyncIterator]() {
      const work = { what: "the model", ends: isLive(model) }
      let events: AsyncIterator<never> | undefined
      return {
        next: () =>
          code.run(work, () => (events ??= model.stream(request, signal)[Symbol.asyncIterator]() as never).next()),
        return: async () => (await events?.return?.()) ?? { done: true, value: undefined },
      }
    },
  }))

function watchedOperations(context: WorkflowContext<unknown>, code: UserCode): WorkflowContext<unknown> {
  const step: typeof context.step = (name, fn, options) =>
    context.step(
      name,
      typeof fn === "function"
        ? (given) => code.run({ what: `step ${name}`, acts: true, signal: given.signal }, () => fn(given)) as never
        : fn,
      options,
    )
  const exec: typeof context.exec = (name, ...rest) => {
    const result = context.exec(name, ...rest)
    void code.run({ what: `exec ${name}` }, () => result.catch(() => {}))
    return result
  }
  return { ...context, step, exec }
}

function watchedHandler(handler: ToolHandler, code: UserCode): ToolHandler {
  const prepare: ToolHandler["prepare"] = async (given) => {
    const what = `tool ${given.call.name}`
    const invocation: typeof given = {
      ...given,
      ask: (...args) => held(given.ask(...args)),
      emitItem: (item) => held(given.emitItem(item)),
      recordPatch: (record) => held(given.recordPatch(record)),
    }
    const prepared = await code.run({ what }, () => handler.prepare(invocation))
    if (!("run" in prepared)) return prepared
    return { ...prepared, run: () => code.run({ what, acts: true, signal: given.signal }, () => prepared.run()) }
  }
  return { ...handler, prepare }
}

function watchedTask(task: Task, name: string, code: UserCode): Task {
  const holding =
    <Args extends unknown[], Result>(call: (...args: Args) => Promise<Result>) =>
    (...args: Args): Promise<Result> =>
      hostCall(() => held(call(...args)))
  const watched =
    (method: keyof Task): Task["run"] =>
    (input, given) => {
      const { say, emit, prompt, ask, signal } = given
      const calls = { say: holding(say), emit: holding(emit), prompt: holding(prompt), ask: holding(ask) }
      const context = { ...given, ...calls } as TaskContext
      return code.run({ what: `task ${name}`, acts: true, signal }, () => task[method]?.(input, context))
    }
  return { run: watched("run"), abort: watched("abort") }
}
