// What a loaded thread holds besides its machine: its lease, a copy of its journal, its model context and its scope.
// The copies change only once a commit has landed, so they always equal what is stored.
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { durableEventOf } from "../history/thread-events.ts"
import { Fenced } from "../protocol/errors.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import type { Json } from "../protocol/json.ts"
import type { RolloutItem, SessionMeta } from "../protocol/rollout.ts"
import type { DurableEvent, DurableEventBody } from "../protocol/thread-event.ts"
import type { Metadata, ThreadUsage } from "../protocol/thread.ts"
import type { Batch, JournalChanges, Lease, StoredJournal, ThreadStore } from "../store/contract.ts"
import { LiveThread } from "../store/live-thread.ts"
import { openTurn } from "../tasks/journal.ts"
import type { Write } from "../tasks/writes.ts"
import { Conversation } from "./conversation.ts"
import type { Restored } from "./restored.ts"
import { run } from "./stores.ts"
import type { ThreadTools } from "./thread-tools.ts"

export type Change = Pick<Batch, "revertFrom"> &
  Pick<JournalChanges, "key" | "openTurn" | "queuedTurnIds" | "cancelWaiters">

export interface SessionParts {
  store: ThreadStore
  lease: Lease
  journal: StoredJournal
  restored: Restored
  ephemeral: boolean
  /** Called at once when the store refuses a commit under our epoch, before the commit's caller hears of it. */
  onFenced: () => void
}

export class Session {
  readonly threadId: ThreadId
  readonly header: SessionMeta
  readonly metadata: Metadata
  readonly store: ThreadStore
  readonly lease: Lease
  readonly liveThread: LiveThread | undefined
  /** Owns whatever the thread opens, such as connections to MCP servers. */
  readonly scope: Scope.Closeable = Scope.makeUnsafe()
  readonly #entries: Map<string, Json>
  readonly #onFenced: () => void
  readonly #commits = new Set<Promise<unknown>>()

  conversation!: Conversation
  usage: ThreadUsage | null = null
  usageTurnId: TurnId | null = null
  /** Whether the conversation still holds turns that the log has dropped. */
  isRewound = false
  tools: ThreadTools | undefined
  /** Cancels the run of a task that is in the slot. */
  cancellation: AbortController | undefined
  /** A turn's start and end are stored first, and told only once the slot and the status have followed. */
  untold: DurableEvent[] = []

  constructor({ store, lease, journal, restored, ephemeral, onFenced }: SessionParts) {
    this.threadId = journal.header.id
    this.header = journal.header
    this.metadata = Object.freeze(journal.metadata)
    this.store = store
    this.lease = lease
    this.liveThread = ephemeral ? undefined : new LiveThread(journal.header, journal.materialized)
    this.#entries = new Map(Object.entries(journal.entries))
    this.#onFenced = onFenced
    this.restore(restored)
  }

  get entries(): ReadonlyMap<string, Json> {
    return this.#entries
  }

  get agentPath(): string {
    return this.header.agent_path ?? "/root"
  }

  restore({ context, usage, usageTurnId }: Restored): void {
    this.conversation = new Conversation(context)
    this.usage = usage
    this.usageTurnId = usageTurnId
  }

  /** Gives the durable events that the commit made. Telling them is up to the caller. */
  async commit(writes: readonly Write[], { revertFrom, ...change }: Change = {}): Promise<DurableEvent[]> {
    const items = writes.flatMap((write) => write.items ?? [])
    const entries: Record<string, Json> = Object.assign({}, ...writes.map((write) => write.entries))
    const records = this.liveThread?.recordsOf(items) ?? []
    const events = writes.flatMap((write) => this.#eventsOf(write))
    const journal = { ...change, entries, events, settleWaiters: writes.flatMap((write) => write.settled ?? []) }

    const landing = run(this.store.commit(this.threadId, this.lease.epoch, { revertFrom, records, journal })).then(
      (stored) => {
        this.liveThread?.committed(records)
        this.#follow(items, entries, stored)
        return stored
      },
      (error: unknown) => {
        if (error instanceof Fenced) this.#onFenced()
        throw error
      },
    )
    this.#commits.add(landing)
    return landing.finally(() => this.#commits.delete(landing))
  }

  /** The persistence barrier: every commit that has been started has landed or failed. */
  async flushed(): Promise<void> {
    await Promise.allSettled(this.#commits)
  }

  /** The lease goes last, so that a successor finds nothing of ours still running. */
  async close(): Promise<void> {
    this.cancellation?.abort()
    try {
      await run(Scope.close(this.scope, Exit.void))
    } finally {
      await this.flushed()
      await run(this.store.release(this.threadId, this.lease.epoch))
    }
  }

  #eventsOf({ items = [], events = [] }: Write): DurableEventBody[] {
    const turnId = openTurn.get(this.#entries)?.context.turnId
    const news = items.flatMap((item) => (item.type === "event_msg" && durableEventOf(item.payload, turnId)) || [])
    return [...news, ...events]
  }

  #follow(items: RolloutItem[], entries: Record<string, Json>, events: DurableEvent[]): void {
    for (const item of items) this.conversation.add(item)
    for (const [name, value] of Object.entries(entries)) {
      if (value === null) this.#entries.delete(name)
      else this.#entries.set(name, value)
    }
    for (const event of events) {
      if (event.type !== "usage.updated") continue
      this.usage = event.usage
      this.usageTurnId = event.turnId
    }
  }
}
