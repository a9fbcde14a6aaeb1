// What a loaded thread holds besides its machine: its lease, a copy of its journal, its model context and its scope.
// The copies follow each write at once, so that a task need not wait for the disk between its steps. After a failed
// commit they are ahead of the store: nothing more is written until they have been read again.
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { durableEventOf } from "../history/thread-events.ts"
import { sequenceOf } from "../protocol/cursor.ts"
import { Fenced } from "../protocol/errors.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import type { Json } from "../protocol/json.ts"
import type { SessionMeta } from "../protocol/rollout.ts"
import type { DurableEvent, DurableEventBody, LiveEventBody } from "../protocol/thread-event.ts"
import type { Metadata, ThreadUsage } from "../protocol/thread.ts"
import type { Waiter } from "../protocol/waiter.ts"
import type { Lease, StoredJournal, ThreadStore } from "../store/contract.ts"
import { LiveThread } from "../store/live-thread.ts"
import { openTurn } from "../tasks/journal.ts"
import type { Write } from "../tasks/writes.ts"
import { commitSpan, type TurnSpan } from "../telemetry/spans.ts"
import { CommitQueue, type Change, type News, type Part } from "./commit-queue.ts"
import { Conversation } from "./conversation.ts"
import type { Hub } from "./hub.ts"
import { nothingRestored, readTail, type Restored } from "./restored.ts"
import { run } from "./stores.ts"
import type { ThreadTools } from "./thread-tools.ts"

interface SessionParts {
  store: ThreadStore
  hub: Hub
  lease: Lease
  journal: StoredJournal
  restored: Restored
  ephemeral: boolean
  /** Called at once when the store refuses a commit under our epoch, before the commit's caller hears of it. */
  onFenced: () => void
  /** Called before subscribers are told, since they may answer as soon as they hear. */
  onWaiter: (waiter: Waiter) => void
}

export class Session {
  readonly threadId: ThreadId
  readonly header: SessionMeta
  readonly metadata: Metadata
  readonly store: ThreadStore
  readonly lease: Lease
  /** Owns whatever the thread opens, such as connections to MCP servers. */
  readonly scope: Scope.Closeable = Scope.makeUnsafe()
  readonly #hub: Hub
  readonly #entries = new Map<string, Json>()
  readonly #commits: CommitQueue
  readonly #loose = new Set<Promise<unknown>>()
  /** A turn's start and end are stored first, and told only once the slot and the status have followed. */
  #untold: News = []
  #stale: { error: unknown; rereading?: Promise<void> } | undefined

  liveThread: LiveThread | undefined
  conversation!: Conversation
  usage: ThreadUsage | null = null
  usageTurnId: TurnId | null = null
  tools: ThreadTools | undefined
  /** Cancels the run of a task that is in the slot. */
  cancellation: AbortController | undefined
  /** From before the open turn's start is stored until after its end is. */
  turnSpan: TurnSpan | undefined
  /** Why something that the open turn's task wrote was not stored. */
  lostWork: { error: unknown } | undefined

  constructor({ store, hub, lease, journal, restored, ephemeral, onFenced, onWaiter }: SessionParts) {
    this.threadId = journal.header.id
    this.header = journal.header
    this.metadata = Object.freeze(journal.metadata)
    this.store = store
    this.lease = lease
    this.#hub = hub
    this.#commits = new CommitQueue({
      store: (batch) =>
        commitSpan({ threadId: this.threadId, records: batch.records.length, turn: this.turnSpan }, () =>
          run(Effect.suspend(() => store.commit(this.threadId, lease.epoch, batch))),
        ),
      tell: (news) => {
        for (const event of news) if (event.type === "waiter.opened") onWaiter(event.waiter)
        this.#tell(news)
      },
      failed: (error) => {
        // A reading that a rewind has begun waits for this commit. A second one could end later, and undo newer writes.
        this.#stale = Object.assign(this.#stale ?? {}, { error })
        if (error instanceof Fenced) onFenced()
        // At once, so that a running task which lost nothing can go on. If this fails, the next writer tries again.
        else this.refresh().catch(() => {})
      },
    })
    this.#copy(journal, ephemeral)
    this.#restore(restored)
  }

  get entries(): ReadonlyMap<string, Json> {
    return this.#entries
  }

  get agentPath(): string {
    return this.header.agent_path ?? "/root"
  }

  get backlog(): number {
    return this.#commits.backlog
  }

  /** Whether the store may hold events of ours that subscribers have yet to be told. */
  get isTelling(): boolean {
    return this.#untold.length + this.backlog > 0
  }

  /** Resolves once the writes are stored. */
  commit(writes: readonly Write[], change: Change = {}): Promise<void> {
    if (this.#stale) return Promise.reject(this.#stale.error)
    const items = writes.flatMap((write) => write.items ?? [])
    const part: Part = {
      events: writes.flatMap((write) => this.#eventsOf(write)),
      records: this.liveThread?.append(items) ?? [],
      entries: Object.assign({}, ...writes.map((write) => write.entries)),
      settleWaiters: writes.flatMap((write) => write.settled ?? []),
      change,
    }
    for (const item of items) this.conversation.add(item)
    this.#follow(part)
    return this.#commits.add(part)
  }

  /** For writes that do not build on the copies, and so can wait until those are good again. */
  async commitWhenFresh(writes: readonly Write[]): Promise<void> {
    while (this.#stale) await this.refresh()
    return this.commit(writes)
  }

  show(event: LiveEventBody): void {
    this.#commits.show(event)
  }

  /** For an event that was stored beside the commits: told early, it would bring to light theirs that came before it. */
  tellInOrder(event: DurableEvent): void {
    const isNext = sequenceOf(this.threadId, event.cursor) === (this.#hub.sequence(this.threadId) ?? 0) + 1
    if (isNext) this.#hub.publish(event)
    else void this.flushed().then(() => this.#tell([event]))
  }

  tellUntold(): void {
    for (const event of this.#untold.splice(0)) this.#publish(event)
  }

  /** The persistence barrier: every commit so far has landed or failed. */
  flushed(): Promise<void> {
    return this.#commits.flushed()
  }

  /** The log has changed in a way that the copies cannot follow. */
  invalidate(): void {
    this.#stale ??= { error: new Error("the thread's history was rewound") }
  }

  /** Reads the copies again if they cannot be trusted. */
  async refresh(): Promise<this> {
    const stale = this.#stale
    if (stale) await (stale.rereading ??= this.#reread().finally(() => (stale.rereading = undefined)))
    return this
  }

  /** For whoever ends the span. */
  takeTurnSpan(): TurnSpan | undefined {
    const span = this.turnSpan
    this.turnSpan = undefined
    return span
  }

  /** For a write beside the commits that nobody else waits for. It must not reject. */
  closeAfter(write: Promise<unknown>): void {
    this.#loose.add(write)
    void write.then(() => this.#loose.delete(write))
  }

  async close(): Promise<void> {
    this.cancellation?.abort()
    try {
      await run(Scope.close(this.scope, Exit.void))
    } finally {
      do await Promise.all([this.flushed(), ...this.#loose])
      while (this.#loose.size > 0)
      this.takeTurnSpan()?.leave()
    }
  }

  async #reread(): Promise<void> {
    await this.flushed()
    const journal = await run(this.store.journal(this.threadId))
    // An ephemeral thread's conversation is nowhere else.
    if (this.liveThread)
      this.#restore(journal.materialized ? await readTail(this.store, this.header) : nothingRestored())
    this.#copy(journal, !this.liveThread)
    this.#stale = undefined
  }

  #copy({ entries, materialized }: StoredJournal, ephemeral: boolean): void {
    this.liveThread = ephemeral ? undefined : new LiveThread(this.header, materialized)
    this.#entries.clear()
    for (const [name, value] of Object.entries(entries)) this.#entries.set(name, value)
  }

  #restore({ context, usage, usageTurnId }: Restored): void {
    this.conversation = new Conversation(context)
    this.usage = usage
    this.usageTurnId = usageTurnId
  }

  #eventsOf({ items = [], events = [] }: Write): DurableEventBody[] {
    const turnId = openTurn.get(this.#entries)?.context.turnId
    const news = items.flatMap((item) => (item.type === "event_msg" && durableEventOf(item.payload, turnId)) || [])
    return [...news, ...events]
  }

  #follow({ entries, events }: Part): void {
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

  #tell(news: News): void {
    for (const event of news) {
      if (this.#untold.length > 0 || event.type === "turn.started" || event.type === "turn.completed")
        this.#untold.push(event)
      else this.#publish(event)
    }
  }

  #publish(event: News[number]): void {
    if ("cursor" in event) this.#hub.publish(event)
    else this.#hub.show(this.threadId, event)
  }
}
