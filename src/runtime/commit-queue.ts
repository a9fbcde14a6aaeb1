// A thread's way to the store. Writes that come before the event loop's next turn, or while a commit is under way, share
// one commit. When a commit fails, so do all behind it, since they build on it.
import type { DurableEvent, DurableEventBody, LiveEventBody } from "../protocol/thread-event.ts"
import type { WaiterId } from "../protocol/ids.ts"
import type { Json } from "../protocol/json.ts"
import type { RolloutRecord } from "../protocol/rollout.ts"
import type { Batch, JournalChanges } from "../store/contract.ts"

export type Change = Pick<Batch, "revertFrom"> &
  Pick<JournalChanges, "key" | "openTurn" | "queuedTurnIds" | "cancelWaiters">

export interface Part {
  records: RolloutRecord[]
  entries: Record<string, Json>
  events: DurableEventBody[]
  settleWaiters: WaiterId[]
  change: Change
}

/** What subscribers are to be told, in order. */
export type News = (DurableEvent | LiveEventBody)[]

interface Outlets {
  store(batch: Batch): Promise<DurableEvent[]>
  tell(news: News): void
  /** Called before any writer hears of the failure. */
  failed(error: unknown): void
}

class Pending implements Part {
  records: RolloutRecord[] = []
  entries: Record<string, Json> = {}
  events: DurableEventBody[] = []
  settleWaiters: WaiterId[] = []
  change: Change = {}
  /** Live events, each behind this many of `events`. */
  live: { after: number; event: LiveEventBody }[] = []
  isSealed = false
  resolve!: () => void
  reject!: (error: unknown) => void
  readonly landing = new Promise<void>((resolve, reject) => {
    this.resolve = resolve
    this.reject = reject
  })

  add({ records, entries, events, settleWaiters, change }: Part): void {
    for (const record of records) this.records.push(record)
    for (const event of events) this.events.push(event)
    this.settleWaiters.push(...settleWaiters)
    Object.assign(this.entries, entries)
    Object.assign(this.change, change)
  }

  toBatch(): Batch {
    const { records, entries, events, settleWaiters } = this
    const { revertFrom, ...change } = this.change
    return { revertFrom, records, journal: { ...change, entries, events, settleWaiters } }
  }

  /** The store puts the events of cancelled waiters before ours. */
  newsOf(stored: DurableEvent[]): News {
    const news: News = []
    let told = 0
    for (const { after, event } of this.live) {
      while (told < stored.length - this.events.length + after) news.push(stored[told++]!)
      news.push(event)
    }
    return news.concat(stored.slice(told))
  }
}

export class CommitQueue {
  readonly #outlets: Outlets
  readonly #queue: Pending[] = []

  constructor(outlets: Outlets) {
    this.#outlets = outlets
  }

  /** How many events have yet to be told. */
  get backlog(): number {
    return this.#queue.reduce((sum, { events, live }) => sum + events.length + live.length, 0)
  }

  /** Resolves once the part is stored and its events are told. */
  add(part: Part): Promise<void> {
    let last = this.#queue.at(-1)
    // A store cancels waiters before it opens any, so those that are waiting to be opened must go ahead.
    if (
      !last ||
      last.isSealed ||
      (part.change.cancelWaiters && last.events.some(({ type }) => type === "waiter.opened"))
    ) {
      if (this.#queue.push((last = new Pending())) === 1) setImmediate(() => this.#flush())
    }
    last.add(part)
    return last.landing
  }

  /** Keeps a live event behind the durable ones that came before it. */
  show(event: LiveEventBody): void {
    const last = this.#queue.at(-1)
    if (last) last.live.push({ after: last.events.length, event })
    else this.#outlets.tell([event])
  }

  /** Everything added so far has landed or failed. */
  async flushed(): Promise<void> {
    await this.#queue.at(-1)?.landing.catch(() => {})
  }

  #flush(): void {
    const next = this.#queue[0]!
    next.isSealed = true
    this.#outlets.store(next.toBatch()).then(
      (stored) => {
        this.#queue.shift()
        if (this.#queue.length > 0) this.#flush()
        this.#outlets.tell(next.newsOf(stored))
        next.resolve()
      },
      (error: unknown) => {
        const failed = this.#queue.splice(0)
        this.#outlets.failed(error)
        for (const { reject } of failed) reject(error)
      },
    )
  }
}
