// Puts a user's own tool or task in the place of the puppet that heeds cancellation. It really runs, and its result is
// held back until the path says `finish`, so that every path finds it at work however quick it is.
import assert from "node:assert/strict"
import type { Model } from "../../models/model.ts"
import { messageOf } from "../../protocol/errors.ts"
import type { Json } from "../../protocol/json.ts"
import type { Answer, Waiter } from "../../protocol/waiter.ts"
import type { Task } from "../../tasks/task.ts"
import { sealed, type ToolHandler } from "../../tools/handler.ts"
import { withStream } from "../with-stream.ts"
import { answerTo } from "./moves.ts"
import type { Simulation } from "./simulation.ts"

export type Subject = ({ tool: (name: string) => ToolHandler } | { task: Task }) & {
  input: Json
  graceMs: number
  answer?: (waiter: Waiter) => Answer
  model?: Model
}

/** What else a subject shows, and what it asks, is its own affair. */
export const ofTheThread = (line: string): boolean => line === "user" || line.startsWith("turn ")

export class Trial {
  readonly #simulation: Simulation
  readonly #subject: Subject
  readonly #what: string
  #problem: string | undefined

  constructor(simulation: Simulation, subject: Subject) {
    this.#simulation = simulation
    this.#subject = subject
    this.#what = "tool" in subject ? "the tool" : "the task"
    const { puppets } = simulation
    const { model } = subject
    const puppet = puppets.options.model
    if (model)
      puppets.options.model = withStream(model, (...args) => (puppets.answersAtOnce ? model : puppet).stream(...args))
    if ("tool" in subject) {
      puppets.options.tools.heedful = sealed((name) => this.#handler(subject.tool(name)))
      puppets.inputs.heedful = subject.input
    } else puppets.options.tasks.heedful = this.#task(subject.task)
    simulation.onEvent = (event, { runtime }) => {
      if (event.type !== "waiter.opened") return
      const answering = async (): Promise<unknown> =>
        runtime.answer(event.waiter.id, subject.answer?.(event.waiter) ?? answerTo(event.waiter))
      this.#await(
        answering().catch((error: unknown) => this.#fail(`asked, and the answer failed: ${messageOf(error)}`)),
      )
    }
  }

  check(): void {
    if (this.#problem) assert.fail(`${this.#what} ${this.#problem}`)
  }

  #handler(handler: ToolHandler): ToolHandler {
    const prepare: ToolHandler["prepare"] = async (invocation) => {
      const prepared = await handler.prepare(invocation)
      if (!("run" in prepared)) throw new Error("it has nothing to run, and so nothing to cancel")
      return { ...prepared, run: () => this.#run(() => prepared.run(), invocation.signal) }
    }
    return {
      ...handler,
      prepare: (invocation) => {
        const preparing = Promise.resolve(prepare(invocation))
        this.#await(preparing.catch((error: unknown) => this.#fail(`did not start: ${messageOf(error)}`)))
        return preparing
      },
    }
  }

  #task(task: Task): Task {
    const { puppets } = this.#simulation
    const { input } = this.#subject
    return {
      run: (_, context) => {
        const prompt = (text: string): Promise<string | null> => {
          puppets.answersAtOnce = true
          const answer = context.prompt(text).finally(() => (puppets.answersAtOnce = false))
          this.#await(answer.catch(() => {}))
          return answer
        }
        return this.#run(async () => task.run(input, { ...context, prompt }), context.signal)
      },
      abort: (_, context) => {
        const aborting = (async () => task.abort?.(input, context))().catch((error: unknown) =>
          this.#fail(`failed in its abort hook: ${messageOf(error)}`),
        )
        return this.#withinGrace(aborting, "was still in its abort hook")
      },
    }
  }

  async #run<T>(work: () => Promise<T>, signal: AbortSignal): Promise<T> {
    const running = work()
    const ended = running.catch((error: unknown) => signal.aborted || this.#fail(`failed: ${messageOf(error)}`))
    try {
      await this.#simulation.puppets.work(signal, true)
    } catch (cancellation) {
      await this.#withinGrace(ended, "ignores cancellation: it was still running")
      throw cancellation
    }
    this.#await(ended)
    return running
  }

  /** In real time, which is what the subject's own work takes. */
  #withinGrace(work: Promise<unknown>, problem: string): Promise<unknown> {
    const { graceMs } = this.#subject
    let timer: NodeJS.Timeout
    const late = new Promise((resolve) => (timer = setTimeout(resolve, graceMs))).then(() =>
      this.#fail(`${problem} ${graceMs} ms after its turn was stopped`),
    )
    const first = Promise.race([work, late]).finally(() => clearTimeout(timer))
    this.#await(first)
    return first
  }

  #await(work: Promise<unknown>): void {
    const { outside } = this.#simulation
    outside.add(work)
    void work.finally(() => outside.delete(work))
  }

  #fail(problem: string): void {
    this.#problem ??= problem
  }
}
