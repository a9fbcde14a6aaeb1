// Runs a user's workflow to its end, and stops it in each way at each of its steps and waits.
import assert from "node:assert/strict"
import type { Model } from "../../models/model.ts"
import { scriptedModel } from "../../models/scripted.ts"
import { messageOf } from "../../protocol/errors.ts"
import type { Json } from "../../protocol/json.ts"
import type { Answer, Waiter } from "../../protocol/waiter.ts"
import type { RuntimeOptions, StartOptions, ThreadHandle, TurnHandle } from "../../runtime/api.ts"
import type { Store } from "../../store/contract.ts"
import type { Definition } from "../../tasks/workflow/workflow.ts"
import { systemClock } from "../../time/clock.ts"
import { batchOf } from "../faulty-store.ts"
import { played } from "../kit/play.ts"
import { SimulatedProcess } from "../kit/simulated-process.ts"
import type { Work } from "../kit/user-code.ts"
import { waiterText } from "../kit/wording.ts"
import type { TestCase } from "../test-case.ts"
import { withStream } from "../with-stream.ts"
import { answerTo } from "./moves.ts"

interface WorkflowSubject {
  workflow: Definition
  role: "task" | "tool"
  input: Json
  graceMs: number
  start: StartOptions
  store: () => Store
  answer?: (waiter: Waiter) => Answer
  model?: Model
}

const NAME = "subject"
const LIMITS = { patienceMs: 1000, timeoutMs: Infinity }
/** A run that is still going after this many steps and waits is taken for a loop without end. */
const MAX_POINTS = 200

const STOPS = {
  "is interrupted": (thread: ThreadHandle) => thread.interrupt(),
  "is replaced": (thread: ThreadHandle) => thread.run("next", null, { ifBusy: "interrupt" }),
  "has its thread closed": (thread: ThreadHandle) => thread.close(),
  "goes on after a deploy": "deploy",
} as const
type Stop = (typeof STOPS)[keyof typeof STOPS]

export function workflowPaths(subject: WorkflowSubject): TestCase[] {
  const title = `a workflow as a ${subject.role}`
  const atEachPoint = (stop: Stop) => async (): Promise<void> => {
    for (let point = 1; await new WorkflowTrial(subject, stop, point).run(); point++);
  }
  return [
    { name: `${title} runs to its end`, run: () => new WorkflowTrial(subject).run().then(() => {}) },
    ...Object.entries(STOPS).map(([how, stop]) => ({
      name: `${title} ${how} at each step and wait`,
      run: atEachPoint(stop),
    })),
  ]
}

class WorkflowTrial {
  readonly #subject: WorkflowSubject
  readonly #stop: Stop | undefined
  readonly #stopAt: number | undefined
  readonly #options: RuntimeOptions
  #process!: SimulatedProcess
  #thread!: ThreadHandle
  #points = 0
  #isOver = false
  /** Where it was stopped, once it has been. */
  #where: string | undefined
  readonly #pending: Promise<unknown>[] = []
  #fail!: (problem: string) => void
  readonly #failure = new Promise<never>((_, reject) => {
    this.#fail = (problem) => reject(this.#errorOf(problem))
  })

  constructor(subject: WorkflowSubject, stop?: Stop, stopAt?: number) {
    const { workflow, role, input, model = scriptedModel(() => "Done.") } = subject
    this.#subject = subject
    this.#stop = stop
    this.#stopAt = stopAt
    const caller = scriptedModel((request) => (request.input.length > 1 ? "Done." : { tool: NAME, input }))
    const next = { run() {} }
    this.#options =
      role === "task"
        ? { store: subject.store(), model, tasks: { [NAME]: workflow as never, next } }
        : {
            store: subject.store(),
            model: withStream(model, (request, signal) =>
              (request.cacheKey === this.#thread.id ? caller : model).stream(request, signal),
            ),
            tools: { [NAME]: workflow as never },
            tasks: { next },
          }
  }

  /** False if the run has ended before the point at which it was to be stopped. */
  async run(): Promise<boolean> {
    await this.#open(systemClock.now())
    try {
      await Promise.race([this.#failure, this.#play()])
      return this.#where !== undefined
    } finally {
      this.#isOver = true
      this.#process.code.giveUp()
      await this.#process.crash()
    }
  }

  async #play(): Promise<void> {
    const { role, input, start } = this.#subject
    this.#thread = await this.#process.runtime.start(start)
    const { threadId, id } = await (role === "task" ? this.#thread.run(NAME, input) : this.#thread.send("Call it."))
    for (;;) {
      const process = this.#process
      const turn: TurnHandle = process.runtime.turn(threadId, id)
      const ended = await played(process, turn.result(), LIMITS).catch((error: unknown) => {
        if (!process.ending) throw this.#errorOf(`the workflow ${messageOf(error)}`)
      })
      if (ended) {
        await played(
          process,
          process.rest().then(() => Promise.all(this.#pending)),
          LIMITS,
        )
        if (process.ending) return process.ending
        return this.#check(ended.result)
      }
      await Promise.all([process.ending, ...this.#pending])
      if (this.#isOver) return
      await this.#open(process.clock.now())
    }
  }

  #check({ status, error, items }: Awaited<ReturnType<TurnHandle["result"]>>): void {
    assert.deepEqual(this.#process.reported.map(messageOf), [], "the runtime reported errors")
    const call = items.find((item) => item.type === "dynamicToolCall" && item.tool === NAME && item.status === "failed")
    const [said] = (call?.type === "dynamicToolCall" && call.contentItems) || []
    const problem = status === "failed" ? error?.message : said?.type === "inputText" ? said.text : undefined
    // What becomes of a step that a deploy has cut off is for `crashTest` to judge.
    const wasCutOff = this.#stop === "deploy" && this.#where?.startsWith("step ")
    if (problem !== undefined && status !== "interrupted" && !wasCutOff)
      throw this.#errorOf(`the workflow failed: ${problem}`)
  }

  #errorOf(problem: string): Error {
    return new Error(this.#where ? `${problem} (it was stopped at ${this.#where})` : problem)
  }

  async #open(nowMs: number): Promise<void> {
    const process = new SimulatedProcess(nowMs, Infinity)
    this.#process = process
    process.code.onRun = (work, result) => {
      if (!work.acts || !work.what.startsWith("step ")) return
      this.#watch(work, result)
      this.#reach(work.what)
    }
    process.faults.onReply.add((operation) => {
      for (const event of batchOf(operation)?.journal.events ?? []) {
        if (event.type === "waiter.opened") setImmediate(() => this.#waitOpened(event.waiter))
      }
      return undefined
    })
    await process.open(this.#options)
    for (const waiter of await process.waiters()) this.#answer(waiter)
  }

  #waitOpened(waiter: Waiter): void {
    if (!this.#reach(`the wait for ${waiterText(waiter)}`)) this.#answer(waiter)
  }

  #answer(waiter: Waiter): void {
    const { runtime, ending } = this.#process
    if (ending || waiter.kind === "timer" || waiter.kind === "agents") return
    const answering = async (): Promise<unknown> => {
      const given = this.#subject.answer?.(waiter)
      return waiter.kind === "signal"
        ? runtime.signal(waiter.threadId, waiter.topic, given, { key: waiter.id })
        : runtime.answer(waiter.id, given ?? answerTo(waiter))
    }
    answering().catch(
      (error: unknown) =>
        this.#process.ending ?? this.#fail(`the answer to ${waiterText(waiter)} failed: ${messageOf(error)}`),
    )
  }

  /** True if the run is stopped here. */
  #reach(where: string): boolean {
    if (++this.#points > MAX_POINTS) this.#fail(`the workflow has not ended after ${MAX_POINTS} steps and waits`)
    if (this.#points !== this.#stopAt) return false
    this.#where = where
    const stop = this.#stop!
    const stopping = stop === "deploy" ? this.#process.close() : stop(this.#thread)
    this.#pending.push(stopping.catch((error: unknown) => this.#fail(`stopping failed: ${messageOf(error)}`)))
    return true
  }

  /** In real time, which is what a step's own work takes. */
  #watch({ what, signal }: Work, result: Promise<unknown>): void {
    const { graceMs } = this.#subject
    const isLate = (): void =>
      this.#fail(`${what} ignores cancellation: it was still running ${graceMs} ms after its signal aborted`)
    let timer: unknown
    const startGrace = (): void => void (timer = systemClock.setTimeout(isLate, graceMs, "holdsProcess"))
    signal!.addEventListener("abort", startGrace)
    const isCompensating = this.#where !== undefined && this.#stop !== "deploy"
    void result
      .catch((error: unknown) => {
        if (isCompensating && !signal!.aborted) this.#fail(`${what} failed while compensating: ${messageOf(error)}`)
      })
      .then(() => {
        signal!.removeEventListener("abort", startGrace)
        if (timer) systemClock.clearTimeout(timer)
      })
  }
}
