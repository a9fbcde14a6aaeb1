// All connected clients, and the news that goes to every one of them whether it watches the thread or not.
import { isDeepStrictEqual } from "node:util"
import type { ThreadEvent } from "../protocol/thread-event.ts"
import type { ThreadStatus } from "../protocol/thread.ts"
import type { Runtime } from "../runtime/api.ts"
import type { Client } from "./client.ts"

const IDLE: ThreadStatus = { type: "idle" }
const NOT_LOADED: ThreadStatus = { type: "notLoaded" }

export class Audience {
  readonly clients = new Set<Client>()
  readonly #runtime: Runtime
  /** What clients were last told of each thread that counts as loaded. */
  readonly #statuses = new Map<string, ThreadStatus>()

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  watches(threadId: string): boolean {
    return [...this.clients].some((client) => client.watches(threadId))
  }

  /** To clients a thread is loaded while any of them watches it, though the runtime may unload it while it rests. */
  async loaded(): Promise<Set<string>> {
    return new Set([...(await this.#runtime.loaded()), ...[...this.clients].flatMap((client) => client.watched)])
  }

  statusShown(threadId: string, status: ThreadStatus): ThreadStatus {
    return status.type === "notLoaded" && this.watches(threadId) ? (this.#statuses.get(threadId) ?? IDLE) : status
  }

  announce(threadId: string, method: string, params: object = { threadId }): void {
    for (const client of this.clients) void client.notify(threadId, { method, params })
  }

  /** A client has started, forked or resumed the thread. Only of a resumed one is the first status news. */
  opened(threadId: string, status: ThreadStatus, how: "new" | "resumed"): void {
    if (this.#statuses.has(threadId)) return
    if (how === "new") this.#statuses.set(threadId, status)
    else this.#show(threadId, status)
  }

  /** The thread was archived or deleted. */
  dismiss(threadId: string): void {
    for (const client of this.clients) client.unwatch(threadId)
    this.#show(threadId, NOT_LOADED)
  }

  /** Some client has stopped watching these threads. */
  async released(threadIds: readonly string[]): Promise<void> {
    if (threadIds.length === 0) return
    const loaded = await this.loaded()
    for (const threadId of threadIds) if (!loaded.has(threadId)) this.#unloaded(threadId)
  }

  /** Takes the events of all threads. */
  hear(event: ThreadEvent, onError: (error: unknown) => void): void {
    const { threadId } = event
    if (event.type === "thread.started") this.#introduce(threadId).catch(onError)
    if (event.type !== "status.changed") return
    if (event.status.type === "notLoaded") this.#unloaded(threadId)
    else if (event.status.type !== "idle" || this.#statuses.has(threadId)) this.#show(threadId, event.status)
  }

  /** Whoever watches a thread also watches its sub-agents, since they too may ask for approval. */
  async #introduce(threadId: string): Promise<void> {
    const { parentThreadId } = await this.#runtime.read(threadId)
    for (const client of this.clients) {
      if (parentThreadId && client.watches(parentThreadId)) client.watch(threadId, { after: null })
    }
  }

  #unloaded(threadId: string): void {
    if (!this.watches(threadId)) this.#show(threadId, NOT_LOADED)
  }

  #show(threadId: string, status: ThreadStatus): void {
    if (isDeepStrictEqual(status, this.#statuses.get(threadId) ?? NOT_LOADED)) return
    if (status.type === "notLoaded") this.#statuses.delete(threadId)
    else this.#statuses.set(threadId, status)
    this.announce(threadId, "thread/status/changed", { threadId, status })
  }
}
