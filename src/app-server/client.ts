// One connected client: the threads that it watches, and the questions that it has been asked.
import { isDeepStrictEqual } from "node:util"
import { messageOf } from "../protocol/errors.ts"
import type { ThreadEvent } from "../protocol/thread-event.ts"
import type { ThreadStatus } from "../protocol/thread.ts"
import type { Waiter } from "../protocol/waiter.ts"
import type { Runtime } from "../runtime/api.ts"
import type { Notification, RequestId, Response } from "./messages.ts"
import { notifier } from "./notifications.ts"
import type { Outbox } from "./outbox.ts"
import type { Setup } from "./setup.ts"
import { answerOf } from "./waiter-answers.ts"
import { requestOf } from "./waiter-requests.ts"

/** Where a client joins a thread's events. */
interface Joining {
  /** Null is the thread's start. */
  after: string | null
  /** The events up to this cursor are a replay, which goes at the client's own pace. */
  replayThrough?: string
  /** The waiters that were open when it joined. */
  open?: readonly Waiter[]
  /** Set when the thread is watched only as this one's sub-agent. */
  parentId?: string
}

export class Client {
  /** Set by the handshake. */
  identity: { name: string; optedOutOf: ReadonlySet<string> } | undefined
  readonly #runtime: Runtime
  readonly #setup: Setup
  readonly #outbox: Outbox
  readonly #statusTold: (threadId: string) => ThreadStatus
  readonly #watches = new Map<string, { stop: AbortController; parentId?: string }>()
  readonly #asked = new Map<RequestId, Waiter>()
  #nextRequestId = 0

  /** `statusTold` gives what all clients last heard of a thread. */
  constructor(setup: Setup, outbox: Outbox, statusTold: (threadId: string) => ThreadStatus) {
    this.#statusTold = statusTold
    this.#runtime = setup.runtime
    this.#setup = setup
    this.#outbox = outbox
  }

  get watched(): string[] {
    return [...this.#watches.keys()]
  }

  watches(threadId: string): boolean {
    return this.#watches.has(threadId)
  }

  /** Resolves once the notification has left, which nobody needs to wait for. */
  async notify(threadId: string, { method, params, cursor }: Notification): Promise<void> {
    if (!this.identity || this.identity.optedOutOf.has(method)) return
    await this.#outbox.post(threadId, JSON.stringify({ method, params, cursor, emittedAtMs: Date.now() }))
  }

  /** Takes the place of an earlier watch of the thread. */
  watch(threadId: string, joining: Joining): void {
    this.#watches.get(threadId)?.stop.abort()
    const stop = new AbortController()
    this.#watches.set(threadId, { stop, parentId: joining.parentId })
    void this.#follow(threadId, joining, stop.signal)
      .catch((error: unknown) => {
        const message = `This client no longer gets the thread's events: ${messageOf(error)}`
        if (!stop.signal.aborted) void this.notify(threadId, { method: "warning", params: { threadId, message } })
      })
      .finally(() => stop.signal.aborted || this.unwatch(threadId))
  }

  /** Keeps a watch as it is, so that nothing is lost or repeated, but for the open requests. False if there is none. */
  keepWatching(threadId: string, open: readonly Waiter[]): boolean {
    const watch = this.#watches.get(threadId)
    if (!watch) return false
    watch.parentId = undefined
    for (const waiter of open) if (this.#requestIdOf(waiter) !== undefined) this.#ask(waiter)
    return true
  }

  /** Gives the threads that it no longer watches. A request that it has already been sent can still be answered. */
  unwatch(threadId: string): string[] {
    this.#watches.get(threadId)?.stop.abort()
    if (!this.#watches.delete(threadId)) return []
    const children = [...this.#watches].filter(([, { parentId }]) => parentId === threadId)
    return [threadId, ...children.flatMap(([id]) => this.unwatch(id))]
  }

  /** The first answer to a waiter counts, whoever gives it. A late one changes nothing. */
  async take(response: Response): Promise<void> {
    const waiter = this.#asked.get(response.id)
    if (!waiter) return
    const { threadId } = waiter
    const { answer, problem } = answerOf(waiter, response)
    const reason = problem && `The client's answer was refused: ${problem}`
    if (reason) void this.notify(threadId, { method: "warning", params: { threadId, message: reason } })
    await this.#runtime.answer(waiter.id, answer, { by: this.identity?.name || undefined, reason })
    if (!this.watches(threadId)) this.#asked.delete(response.id)
  }

  async #follow(threadId: string, { after, replayThrough, open = [] }: Joining, signal: AbortSignal): Promise<void> {
    const notificationsOf = notifier(this.#setup)
    let replaying = replayThrough !== undefined && replayThrough !== after
    let status = this.#statusTold(threadId)
    const asked = new Set<string>()
    const ask = (waiter: Waiter): void => {
      if (!asked.has(waiter.id)) this.#ask(waiter)
      asked.add(waiter.id)
    }
    if (!replaying) open.forEach(ask)
    for await (const event of this.#runtime.events(threadId, { after, signal })) {
      // A watcher gets statuses here, in their place among the thread's events. To it the thread stays loaded.
      if (
        event.type === "status.changed" &&
        event.status.type !== "notLoaded" &&
        !isDeepStrictEqual(event.status, status)
      ) {
        status = event.status
        void this.notify(threadId, { method: "thread/status/changed", params: { threadId, status } })
      }
      if (event.type === "waiter.opened" && !replaying) ask(event.waiter)
      if (event.type === "waiter.resolved") {
        asked.delete(event.waiter.id)
        this.#settle(event)
      }
      const sent = notificationsOf(event).map((notification) => this.notify(threadId, notification))
      if (replaying || this.#outbox.isBehind) await Promise.all(sent)
      if (!replaying) continue
      replaying = event.cursor !== replayThrough
      if (!replaying) open.forEach(ask)
    }
  }

  #ask(waiter: Waiter): void {
    const request = requestOf(waiter)
    if (!request) return
    const id = this.#requestIdOf(waiter) ?? this.#nextRequestId++
    this.#asked.set(id, waiter)
    void this.#outbox.post(waiter.threadId, JSON.stringify({ id, ...request }))
  }

  #settle({ threadId, waiter, cursor }: Extract<ThreadEvent, { type: "waiter.resolved" }>): void {
    const requestId = this.#requestIdOf(waiter)
    if (requestId === undefined) return
    this.#asked.delete(requestId)
    if (waiter.kind === "dynamicTool") return
    void this.notify(threadId, { method: "serverRequest/resolved", params: { threadId, requestId }, cursor })
  }

  #requestIdOf({ id }: Waiter): RequestId | undefined {
    for (const [requestId, waiter] of this.#asked) if (waiter.id === id) return requestId
    return undefined
  }
}
