// Calls from this node to whichever runner owns a thread's tree.
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Cause from "effect/Cause"
import { QueueFull, RunnerUnavailable, RuntimeClosed } from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import type { Op, Receipt } from "../protocol/op.ts"
import { KeyedLock } from "../store/rules/keyed-lock.ts"
import type { Clients } from "./clients.ts"
import { interruptOnce } from "./interrupt-once.ts"
import { untilAnswered } from "./retry.ts"
import type { Roots } from "./roots.ts"
import { decodeValue, type Method, type OwnerCalls } from "./wire.ts"

/** For one thread. Its owner's inbox takes as many. */
const MAX_WAITING = 512

type Result<M extends Method> = Awaited<ReturnType<OwnerCalls[M]>>

/** A thread's calls that have no answer yet. */
interface Backlog {
  calls: number
  /** While the newest calls are interrupts: the receipt of the first that has one. */
  interrupts?: { first?: Receipt }
}

export class Calls {
  readonly #clients: Clients
  readonly #roots: Roots
  readonly #lock = new KeyedLock<ThreadId>()
  readonly #backlogs = new Map<ThreadId, Backlog>()
  readonly #underWay = new Set<() => void>()
  #barrier: Promise<unknown> = Promise.resolve()
  #isClosed = false

  constructor(clients: Clients, roots: Roots) {
    this.#clients = clients
    this.#roots = roots
  }

  /** A thread's calls go one at a time, since a failover could otherwise change their order. */
  inOrder<A>(timeoutMs: number, threadId: ThreadId, request: Effect.Effect<A, unknown>): Promise<A> {
    const backlog = this.#backlogs.get(threadId) ?? { calls: 0 }
    if (backlog.calls >= MAX_WAITING) {
      return Promise.reject(new QueueFull({ threadId, queue: "submissions", limit: MAX_WAITING }))
    }
    const before = Promise.all([this.#lock.run(threadId, async () => {}), this.#barrier])
    const answer = this.within(
      timeoutMs,
      Effect.andThen(
        Effect.promise(() => before),
        request,
      ),
    )
    this.holdBack(threadId, answer)
    this.#backlogs.set(threadId, backlog)
    backlog.interrupts = undefined
    backlog.calls++
    return answer.finally(() => --backlog.calls > 0 || this.#backlogs.delete(threadId))
  }

  /** Interrupts in a row are for one turn: made only once the first was answered, the second would stop the next. */
  interruptInOrder(timeoutMs: number, threadId: ThreadId, expectedTurnId: string | undefined): Promise<Receipt> {
    const row = this.#backlogs.get(threadId)?.interrupts ?? {}
    const request = Effect.suspend((): Effect.Effect<Receipt, unknown> => {
      const isRepeat = row.first && (expectedTurnId === undefined || expectedTurnId === row.first.turnId)
      if (isRepeat) return Effect.succeed({ turnId: null })
      const submit = (op: Op): Effect.Effect<Receipt, unknown> => this.request("submit", [threadId, { op }])
      return Effect.tap(interruptOnce(submit, expectedTurnId), (receipt) => Effect.sync(() => (row.first ??= receipt)))
    })
    const answer = this.inOrder(timeoutMs, threadId, request)
    this.#backlogs.get(threadId)!.interrupts = row
    return answer
  }

  atOnce<M extends Method>(timeoutMs: number, method: M, args: Parameters<OwnerCalls[M]>): Promise<Result<M>> {
    return this.within(timeoutMs, this.request(method, args))
  }

  /** Later calls in order, to one thread or to any, wait until this has settled. */
  holdBack(threadId: ThreadId | null, until: Promise<unknown>): void {
    const settled = Promise.allSettled([until])
    if (threadId === null) this.#barrier = Promise.all([this.#barrier, settled]).then(() => {})
    else void this.#lock.run(threadId, () => settled)
  }

  /** Does not wait for the request to be withdrawn, which needs the runner that has failed to answer. */
  within<A>(timeoutMs: number, request: Effect.Effect<A, unknown>): Promise<A> {
    if (this.#isClosed) return Promise.reject(new RuntimeClosed())
    return new Promise((resolve, reject) => {
      const fiber = this.#clients.fork(request)
      const end = (exit: Exit.Exit<A, unknown>): void => {
        clearTimeout(timer)
        this.#underWay.delete(abandon)
        if (Exit.isSuccess(exit)) resolve(exit.value)
        else reject(Cause.squash(exit.cause))
      }
      const giveUp = (error: Error): void => {
        end(Exit.fail(error))
        fiber.interruptUnsafe()
      }
      const abandon = (): void => giveUp(new RuntimeClosed())
      const timer = setTimeout(() => giveUp(new RunnerUnavailable({ waitedMs: timeoutMs })), timeoutMs)
      this.#underWay.add(abandon)
      fiber.addObserver(end)
    })
  }

  close(): void {
    this.#isClosed = true
    for (const abandon of this.#underWay) abandon()
  }

  /** Repeated until an owner has answered, so it may arrive more than once. */
  request<M extends Method>(method: M, args: Parameters<OwnerCalls[M]>): Effect.Effect<Result<M>, unknown> {
    const json = JSON.stringify({ method, args })
    return Effect.tryPromise({ try: () => this.#roots.of(args[0]), catch: (error) => error }).pipe(
      Effect.flatMap((root) => untilAnswered(() => this.#clients.tree(root).Call({ json }))),
      Effect.map(decodeValue<Result<M>>),
    )
  }
}
