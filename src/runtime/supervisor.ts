// Turns the thread manager's events into calls with answers.
import { createActor, toPromise, type InspectionEvent } from "xstate"
import type { ThreadContext } from "../../machines/thread-context.ts"
import type { ManagerActor, threadManagerMachine } from "../../machines/thread-manager.ts"
import type { ThreadActor } from "../../machines/thread.ts"
import { RuntimeClosed } from "../protocol/errors.ts"
import { newSubmissionId, type SubmissionId, type ThreadId } from "../protocol/ids.ts"
import type { Receipt, Submission } from "../protocol/op.ts"
import type { Resolution, Waiter } from "../protocol/waiter.ts"
import type { Clock, KeepAlive } from "./clock.ts"
import { shielded, type Config } from "./config.ts"
import { schedulerOf } from "./scheduler.ts"

interface Caller {
  threadId: ThreadId
  resolve(receipt: Receipt): void
  reject(error: unknown): void
}

export class Supervisor {
  readonly #callers = new Map<SubmissionId, Caller>()
  readonly #readers = new Map<number, (thread: ThreadContext | null) => void>()
  readonly #keepAlive: KeepAlive
  #manager!: ManagerActor
  #reads = 0

  constructor(keepAlive: KeepAlive) {
    this.#keepAlive = keepAlive
  }

  start(machine: typeof threadManagerMachine, config: Config, clock: Clock): void {
    const { recovery, maxRecoveries, maxLoaded, model, report } = config
    const tasks = Object.fromEntries(
      [...config.tasks].map(([name, { kind, steerable, reentrant, needsModel }]) => [
        name,
        { kind, steerable, reentrant, needsModel },
      ]),
    )
    const policy = { recovery, maxRecoveries, maxLoaded, hasModel: model !== undefined, tasks }
    this.#manager = createActor(machine, {
      id: "threadManager",
      input: { policy },
      clock,
      inspect: inspectorOf(config),
    })
    this.#manager.system.scheduler = schedulerOf(clock)
    this.#manager.subscribe({ error: (error) => report(error, null) })
    this.#manager.start()
  }

  /** Loads the thread if need be, and resolves once it has dealt with the submission. */
  submit(threadId: ThreadId, given: Omit<Submission, "id">): Promise<Receipt> {
    if (!this.#isRunning) return Promise.reject(new RuntimeClosed())
    const submission = { ...given, id: newSubmissionId() }
    const reply = new Promise<Receipt>((resolve, reject) =>
      this.#callers.set(submission.id, { threadId, resolve, reject }),
    )
    this.#manager.send({ type: "submit", threadId, submission })
    return this.#keepAlive.during(reply)
  }

  /** The loaded thread that a read must lay over what is stored, if there is one. It loads none. */
  route(threadId: ThreadId): Promise<ThreadContext | null> {
    if (!this.#isRunning) return Promise.resolve(null)
    return new Promise((resolve) => {
      const requestId = this.#reads++
      this.#readers.set(requestId, resolve)
      this.#manager.send({ type: "read", requestId, threadId })
    })
  }

  /** Tells the waiter's thread, if it is loaded. */
  resolved({ threadId, id }: Waiter, resolution: Resolution): void {
    if (!this.#isRunning) return
    this.#manager.send({ type: "resolved", threadId, event: { type: "waiter.resolved", waiterId: id, resolution } })
  }

  /** Has a loaded thread leave once it is at rest, and stops its turn if that takes longer than `withinMs`. */
  handOver(threadId: ThreadId, withinMs: number): void {
    if (this.#isRunning) this.#manager.send({ type: "handOver", threadId, withinMs })
  }

  /** Tells a loaded thread that the store no longer takes it for the writer. False if it is not open. */
  fence(threadId: ThreadId): boolean {
    if (!this.context(threadId)) return false
    this.thread(threadId)!.send({ type: "fenced" })
    return true
  }

  /** How many threads have a turn that is not parked. */
  countRunning(): number {
    const threads = [...this.#manager.getSnapshot().context.threads.values()]
    return threads.filter((thread) => thread.getSnapshot().matches({ open: { slot: { active: "running" } } })).length
  }

  thread(threadId: ThreadId): ThreadActor | undefined {
    return this.#manager.getSnapshot().context.threads.get(threadId)
  }

  /** What the thread knows, once it has loaded and until it begins to close. */
  context(threadId: ThreadId): ThreadContext | undefined {
    const snapshot = this.thread(threadId)?.getSnapshot()
    return snapshot?.matches("open") ? snapshot.context : undefined
  }

  async close(drainMs: number): Promise<void> {
    const closed = toPromise(this.#manager)
    this.#manager.send({ type: "close", drainMs })
    await this.#keepAlive.during(closed)
    for (const id of this.#callers.keys()) this.refuse(id, new RuntimeClosed())
  }

  // What the machines tell

  reply(id: SubmissionId, receipt: Receipt): void {
    this.#callers.get(id)?.resolve(receipt)
    this.#callers.delete(id)
  }

  refuse(id: SubmissionId, error: unknown): void {
    this.#callers.get(id)?.reject(error)
    this.#callers.delete(id)
  }

  refuseAll(threadId: ThreadId, error: unknown): void {
    for (const [id, caller] of this.#callers) if (caller.threadId === threadId) this.refuse(id, error)
  }

  routed(requestId: number, thread: ThreadContext | null): void {
    this.#readers.get(requestId)?.(thread)
    this.#readers.delete(requestId)
  }

  get #isRunning(): boolean {
    return this.#manager.getSnapshot().status === "active"
  }
}

/** XState would let what an inspector throws break the actor that it was looking at. */
function inspectorOf({ inspect, report }: Config): ((event: InspectionEvent) => void) | undefined {
  if (!inspect) return undefined
  const look = typeof inspect === "function" ? inspect : (event: InspectionEvent) => inspect.next?.(event)
  return shielded(look, (error) => report(error, null))
}
