// Hands events to the mailboxes of subscribers. It calls no subscriber's code, so none can hold up or harm a thread.
import { sequenceOf } from "../protocol/cursor.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import type { DurableEvent, LiveEvent, LiveEventBody, ThreadEvent } from "../protocol/thread-event.ts"
import { Mailbox, type Mail } from "./mailbox.ts"

type Delta = Extract<LiveEvent, { type: "item.delta" }>

/** Characters of one item in progress that are kept for those who join late. */
const MAX_PARTIAL = 2 ** 20

interface Loaded {
  /** The sequence when the thread was loaded. An event up to here is posted only by whoever stored it. */
  since: number
  /** Of the last durable event that was posted. */
  sequence: number
  /** The text so far of each item in progress. */
  partial: Delta[]
  latestStart?: { turnId: TurnId; after: number }
}

export class Hub {
  /** Under null, those who follow every thread. */
  readonly #mailboxes = new Map<ThreadId | null, Set<Mailbox>>()
  readonly #loaded = new Map<ThreadId, Loaded>()
  readonly #loading = new Map<ThreadId, { sequence: number }>()
  readonly #log: (event: ThreadEvent) => void

  constructor(log: (event: ThreadEvent) => void) {
    this.#log = log
  }

  subscribe(threadId: ThreadId | null): Mailbox {
    const mailbox = new Mailbox()
    this.#mailboxes.set(threadId, (this.#mailboxes.get(threadId) ?? new Set()).add(mailbox))
    const loaded = threadId && this.#loaded.get(threadId)
    if (loaded) for (const event of loaded.partial) mailbox.post({ threadId, after: loaded.sequence, event })
    return mailbox
  }

  unsubscribe(threadId: ThreadId | null, mailbox: Mailbox): void {
    const mailboxes = this.#mailboxes.get(threadId)
    mailboxes?.delete(mailbox)
    if (mailboxes?.size === 0) this.#mailboxes.delete(threadId)
  }

  /** The sequence that subscribers have been told up to, if the thread is loaded. */
  sequence(threadId: ThreadId): number | undefined {
    return this.#loaded.get(threadId)?.sequence
  }

  /** Spares a handle on the turn that has just begun a search of the store. */
  latestStart(threadId: ThreadId): Loaded["latestStart"] {
    return this.#loaded.get(threadId)?.latestStart
  }

  /** An answer needs no loaded thread, so its event can come on either side of the store's reply. */
  async load(threadId: ThreadId, lastSequence: Promise<number>): Promise<void> {
    const posted = { sequence: 0 }
    this.#loading.set(threadId, posted)
    try {
      const sequence = Math.max(await lastSequence, posted.sequence)
      this.#loaded.set(threadId, { since: sequence, sequence, partial: [] })
    } finally {
      this.#loading.delete(threadId)
    }
    this.nudge(threadId)
  }

  unload(threadId: ThreadId): void {
    this.#loaded.delete(threadId)
    this.nudge(threadId)
  }

  /** An event that is stored. */
  publish(event: DurableEvent): void {
    const { threadId } = event
    const after = sequenceOf(threadId, event.cursor) - 1
    const loaded = this.#loaded.get(threadId)
    const loading = this.#loading.get(threadId)
    if (loading) loading.sequence = Math.max(loading.sequence, after + 1)
    if (loaded && after >= loaded.since) {
      if (after < loaded.sequence) return
      this.reach(threadId, after)
      loaded.sequence = after + 1
      if (event.type === "turn.started") loaded.latestStart = { turnId: event.turnId, after }
      const isOver = ({ itemId }: Delta): boolean =>
        event.type === "turn.completed" || (event.type === "item.completed" && event.item.id === itemId)
      loaded.partial = loaded.partial.filter((delta) => !isOver(delta))
    }
    this.#post({ threadId, after, event })
  }

  /** The events of a loaded thread are stored up to here, whoever stored them. */
  reach(threadId: ThreadId, through: number): void {
    const loaded = this.#loaded.get(threadId)
    if (!loaded || loaded.sequence >= through) return
    this.#post({ threadId, after: loaded.sequence, through })
    loaded.sequence = through
  }

  show(threadId: ThreadId, body: LiveEventBody): void {
    const event: LiveEvent = { ...body, threadId }
    const loaded = this.#loaded.get(threadId)
    if (loaded && event.type === "item.delta") grow(loaded.partial, event)
    this.#post({ threadId, after: loaded?.sequence ?? 0, event })
  }

  /** Has the thread's subscribers look at the store again. */
  nudge(threadId: ThreadId): void {
    for (const mailbox of this.#mailboxes.get(threadId) ?? []) mailbox.nudge(true)
  }

  nudgeAll(isStale: boolean): void {
    for (const mailboxes of this.#mailboxes.values()) for (const mailbox of mailboxes) mailbox.nudge(isStale)
  }

  close(error: Error): void {
    for (const mailboxes of this.#mailboxes.values()) for (const mailbox of mailboxes) mailbox.close({ error })
  }

  #post(mail: Mail): void {
    if ("event" in mail) this.#log(mail.event)
    for (const mailbox of this.#mailboxes.get(mail.threadId) ?? []) mailbox.post(mail)
    for (const mailbox of this.#mailboxes.get(null) ?? []) mailbox.post(mail)
  }
}

function grow(partial: Delta[], next: Delta): void {
  const at = partial.findLastIndex(
    ({ itemId, kind, index }) => itemId === next.itemId && kind === next.kind && index === next.index,
  )
  const soFar = partial[at]
  if (!soFar) partial.push(next)
  else if (soFar.delta.length < MAX_PARTIAL) partial[at] = { ...soFar, delta: soFar.delta + next.delta }
}
