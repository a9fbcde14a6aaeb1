// One connected client: its subscriptions to threads, and the requests that it has yet to answer.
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
import { inCodexWords } from "./wire-json.ts"

/** Where a subscription starts in a thread's events. */
interface SubscribeOptions {
  /** Null is the thread's start. */
  after: string | null
  /** The events up to this cursor are a replay, which goes at the client's own pace. */
  replayThrough?: string
  /** The waiters that were open when the client subscribed. */
  open?: readonly Waiter[]
  /** Set if the client is subscribed only because the thread is a sub-agent of this parent. */
  parentId?: string
}

export class Client {
  /** Set by the handshake. */
  identity: { name: string; optedOutOf: ReadonlySet<string> } | undefined
  readonly #runtime: Runtime
  readonly #setup: Setup
  readonly #outbox: Outbox
  readonly #lastBroadcastStatus: (threadId: string) => ThreadStatus
  readonly #subscriptions = new Map<string, { stop: AbortController; parentId?: string }>()
  readonly #pendingRequests = new Map<RequestId, Waiter>()
  #nextRequestId = 0

  /** `lastBroadcastStatus` gives the status that was last broadcast for a thread. */
  constructor(setup: Setup, outbox: Outbox, lastBroadcastStatus: (threadId: string) => ThreadStatus) {
    this.#lastBroadcastStatus = lastBroadcastStatus
    this.#runtime = setup.runtime
    this.#setup = setup
    this.#outbox = outbox
  }

  get subscribedThreadIds(): string[] {
    return [...this.#subscriptions.keys()]
  }

  isSubscribed(threadId: string): boolean {
    return this.#subscriptions.has(threadId)
  }

  /** Resolves once the notification has left, which nobody needs to wait for. */
  async notify(threadId: string, { method, params, cursor }: Notification): Promise<void> {
    if (!this.identity || this.identity.optedOutOf.has(method)) return
    await this.#outbox.post(threadId, inCodexWords(JSON.stringify({ method, params, cursor, emittedAtMs: Date.now() })))
  }

  /** Replaces an earlier subscription to the thread. */
  subscribe(threadId: string, options: SubscribeOptions): void {
    this.#subscriptions.get(threadId)?.stop.abort()
    const stop = new AbortController()
    this.#subscriptions.set(threadId, { stop, parentId: options.parentId })
    void this.#follow(threadId, options, stop.signal)
      .catch((error: unknown) => {
        const message = `This client no longer gets the thread's events: ${messageOf(error)}`
        if (!stop.signal.aborted) void this.notify(threadId, { method: "warning", params: { threadId, message } })
      })
      .finally(() => stop.signal.aborted || this.unsubscribe(threadId))
  }

  /** Keeps a subscription, so that no event is lost or repeated, and resends its open requests. False without one. */
  resubscribe(threadId: string, open: readonly Waiter[]): boolean {
    const subscription = this.#subscriptions.get(threadId)
    if (!subscription) return false
    subscription.parentId = undefined
    for (const waiter of open) if (this.#requestIdOf(waiter) !== undefined) this.#sendRequest(waiter)
    return true
  }

  /** Returns the thread and its unsubscribed sub-agents. Requests that were already sent can still be answered. */
  unsubscribe(threadId: string): string[] {
    this.#subscriptions.get(threadId)?.stop.abort()
    if (!this.#subscriptions.delete(threadId)) return []
    const children = [...this.#subscriptions].filter(([, { parentId }]) => parentId === threadId)
    return [threadId, ...children.flatMap(([id]) => this.unsubscribe(id))]
  }

  /** The first answer to a waiter counts, whoever gives it. A late one changes nothing. */
  async onResponse(response: Response): Promise<void> {
    const waiter = this.#pendingRequests.get(response.id)
    if (!waiter) return
    const { threadId } = waiter
    const { answer, problem } = answerOf(waiter, response)
    const reason = problem && `The client's answer was refused: ${problem}`
    if (reason) void this.notify(threadId, { method: "warning", params: { threadId, message: reason } })
    await this.#runtime.answer(waiter.id, answer, { by: this.identity?.name || undefined, reason })
    if (!this.isSubscribed(threadId)) this.#pendingRequests.delete(response.id)
  }

  async #follow(
    threadId: string,
    { after, replayThrough, open = [] }: SubscribeOptions,
    signal: AbortSignal,
  ): Promise<void> {
    const notificationsOf = notifier(this.#setup)
    let replaying = replayThrough !== undefined && replayThrough !== after
    let status = this.#lastBroadcastStatus(threadId)
    const asked = new Set<string>()
    const ask = (waiter: Waiter): void => {
      if (!asked.has(waiter.id)) this.#sendRequest(waiter)
      asked.add(waiter.id)
    }
    if (!replaying) open.forEach(ask)
    for await (const event of this.#runtime.events(threadId, { after, signal })) {
      // A subscriber gets statuses here, in order with the thread's events, and never `notLoaded`.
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
        this.#resolveRequest(event)
      }
      const sent = notificationsOf(event).map((notification) => this.notify(threadId, notification))
      if (replaying || this.#outbox.isBehind) await Promise.all(sent)
      if (!replaying) continue
      replaying = event.cursor !== replayThrough
      if (!replaying) open.forEach(ask)
    }
  }

  #sendRequest(waiter: Waiter): void {
    const request = requestOf(waiter)
    if (!request) return
    const id = this.#requestIdOf(waiter) ?? this.#nextRequestId++
    this.#pendingRequests.set(id, waiter)
    void this.#outbox.post(waiter.threadId, JSON.stringify({ id, ...request }))
  }

  #resolveRequest({ threadId, waiter, cursor }: Extract<ThreadEvent, { type: "waiter.resolved" }>): void {
    const requestId = this.#requestIdOf(waiter)
    if (requestId === undefined) return
    this.#pendingRequests.delete(requestId)
    if (waiter.kind === "dynamicTool") return
    void this.notify(threadId, { method: "serverRequest/resolved", params: { threadId, requestId }, cursor })
  }

  #requestIdOf({ id }: Waiter): RequestId | undefined {
    for (const [requestId, waiter] of this.#pendingRequests) if (waiter.id === id) return requestId
    return undefined
  }
}
