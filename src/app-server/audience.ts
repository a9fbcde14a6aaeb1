// All connected clients, and the news that goes to every one of them whether it watches the thread or not.
import { isDeepStrictEqual } from "node:util"
import { positionCursor, sequenceOf } from "../protocol/cursor.ts"
import { RuntimeClosed, ThreadNotFound } from "../protocol/errors.ts"
import type { ThreadSettings } from "../protocol/settings.ts"
import type { ThreadEvent } from "../protocol/thread-event.ts"
import type { Thread, ThreadStatus } from "../protocol/thread.ts"
import type { Client } from "./client.ts"
import type { Setup } from "./setup.ts"

const IDLE: ThreadStatus = { type: "idle" }
const NOT_LOADED: ThreadStatus = { type: "notLoaded" }
/** How long an ephemeral thread outlives its client's interest in it. */
export const ABANDONED_MS = 60_000

export class Audience {
  readonly clients = new Set<Client>()
  readonly #setup: Setup
  /** What clients were last told of each thread that counts as loaded. */
  readonly #statuses = new Map<string, ThreadStatus>()

  /** Of the threads that a client has opened. */
  readonly #settings = new Map<string, ThreadSettings>()
  readonly #ephemeral = new Set<string>()
  readonly #roots = new Set<string>()

  constructor(setup: Setup) {
    this.#setup = setup
  }

  watches(threadId: string): boolean {
    return [...this.clients].some((client) => client.watches(threadId))
  }

  /** To clients a thread is loaded while any of them watches it, though the runtime may unload it while it rests. */
  async loaded(): Promise<Set<string>> {
    return new Set([...(await this.#setup.runtime.loaded()), ...[...this.clients].flatMap((client) => client.watched)])
  }

  statusTold(threadId: string): ThreadStatus {
    return this.#statuses.get(threadId) ?? IDLE
  }

  statusShown(threadId: string, status: ThreadStatus): ThreadStatus {
    return status.type === "notLoaded" && this.watches(threadId) ? this.statusTold(threadId) : status
  }

  settingsOf(threadId: string): ThreadSettings | undefined {
    return this.#settings.get(threadId)
  }

  announce(threadId: string, method: string, params: object = { threadId }): void {
    for (const client of this.clients) void client.notify(threadId, { method, params })
  }

  /** A client has started, forked or resumed the thread. Only of a resumed one is the first status news. */
  opened({ id, status, ephemeral, parentThreadId }: Thread, settings: ThreadSettings, how: "new" | "resumed"): void {
    this.#settings.set(id, settings)
    if (ephemeral) this.#ephemeral.add(id)
    if (!parentThreadId) this.#roots.add(id)
    if (this.#statuses.has(id)) return
    if (how === "new") this.#statuses.set(id, status)
    else this.#show(id, status.type === "notLoaded" ? IDLE : status)
  }

  /** The thread was closed, archived or deleted. */
  dismiss(threadId: string): void {
    const unwatched = [...this.clients].flatMap((client) => client.unwatch(threadId))
    for (const id of new Set([threadId, ...unwatched])) this.#unloaded(id)
  }

  /** Some client has stopped watching these threads. */
  async released(threadIds: readonly string[]): Promise<void> {
    if (threadIds.length === 0) return
    const loaded = await this.loaded()
    for (const threadId of threadIds) {
      if (!loaded.has(threadId)) this.#unloaded(threadId)
      else this.#closeIfAbandoned(threadId)
    }
  }

  /** Takes the events of all threads. */
  hear(event: ThreadEvent): void {
    const { threadId } = event
    if (event.type === "thread.started") void this.#introduce(threadId, null)
    // A sub-agent may be older than a client's watch of its parent.
    if (event.type === "turn.started") {
      void this.#introduce(threadId, positionCursor(threadId, sequenceOf(threadId, event.cursor) - 1))
    }
    // By then its watchers have its last events.
    if (event.type === "thread.closed") setImmediate(() => this.dismiss(threadId))
    if (event.type === "settings.updated" && this.#settings.has(threadId)) this.#settings.set(threadId, event.settings)
    if (event.type !== "status.changed") return
    if (event.status.type === "notLoaded") this.#unloaded(threadId)
    else if (event.status.type !== "idle" || this.#statuses.has(threadId)) {
      this.#show(threadId, event.status, (client) => !client.watches(threadId))
    }
  }

  /** Whoever watches a thread also watches its sub-agents, since they too may ask for approval. */
  async #introduce(threadId: string, after: string | null): Promise<void> {
    const strangers = (): Client[] => [...this.clients].filter((client) => !client.watches(threadId))
    if (this.#roots.has(threadId) || strangers().length === 0) return
    try {
      const { parentThreadId: parentId } = await this.#setup.runtime.read(threadId)
      for (const client of strangers()) {
        if (parentId && client.watches(parentId)) client.watch(threadId, { after, parentId })
      }
    } catch (error) {
      if (!(error instanceof ThreadNotFound || error instanceof RuntimeClosed)) this.#setup.onError(error)
    }
  }

  /** The runtime never unloads an ephemeral thread, and no client can come back to one that it has left. */
  #closeIfAbandoned(threadId: string): void {
    if (!this.#ephemeral.has(threadId)) return
    const { runtime, onError } = this.#setup
    const close = async (): Promise<void> => {
      if (this.#ephemeral.delete(threadId)) await (await runtime.resume(threadId)).close()
    }
    setTimeout(
      () => void close().catch((error: unknown) => error instanceof RuntimeClosed || onError(error)),
      ABANDONED_MS,
    ).unref()
  }

  #unloaded(threadId: string): void {
    if (this.watches(threadId)) return
    this.#settings.delete(threadId)
    this.#ephemeral.delete(threadId)
    this.#roots.delete(threadId)
    this.#setup.requestedMcp?.forget(threadId)
    this.#show(threadId, NOT_LOADED)
  }

  #show(threadId: string, status: ThreadStatus, isTold: (client: Client) => boolean = () => true): void {
    if (isDeepStrictEqual(status, this.#statuses.get(threadId) ?? NOT_LOADED)) return
    if (status.type === "notLoaded") this.#statuses.delete(threadId)
    else this.#statuses.set(threadId, status)
    const notification = { method: "thread/status/changed", params: { threadId, status } }
    for (const client of this.clients) if (isTold(client)) void client.notify(threadId, notification)
  }
}
