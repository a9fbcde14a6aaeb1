// Streams of events: what is stored, then what happens, with no gap and no repeat.
import * as Effect from "effect/Effect"
import { sequenceOf } from "../../protocol/cursor.ts"
import { RuntimeClosed, StoreFailed } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { DurableEvent, ThreadEvent } from "../../protocol/thread-event.ts"
import type { EventsOptions } from "../api.ts"
import type { KeepAlive } from "../keep-alive.ts"
import type { Stores, Work } from "../stores.ts"
import { checkedSequence } from "./cursors.ts"
import type { EventBus } from "./event-bus.ts"
import type { Mailbox } from "./mailbox.ts"

export interface EventSources {
  bus: EventBus
  stores: Stores
  keepAlive: KeepAlive
}

const PAGE = 200

/** There is nothing more to read for now. */
export interface CaughtUp {
  type: "caughtUp"
  sequence: number
  /** Whether anything was read, or looked for in the store, since the last time. */
  hasChanged: boolean
}

/**
 * Subscribes at once, though `read` starts only with the first `next()`. Leaving the loop, or the signal, ends a wait
 * that is under way.
 */
export function subscription(
  { bus }: EventSources,
  threadId: ThreadId | null,
  signal: AbortSignal | undefined,
  read: (mailbox: Mailbox) => AsyncGenerator<ThreadEvent, void>,
): AsyncIterableIterator<ThreadEvent> {
  const mailbox = bus.subscribe(threadId)
  const events = read(mailbox)
  const leave = (end: { error?: unknown }): void => {
    mailbox.close(end)
    bus.unsubscribe(threadId, mailbox)
    signal?.removeEventListener("abort", abort)
  }
  const abort = (): void => leave({ error: signal?.reason })
  if (signal?.aborted) abort()
  else signal?.addEventListener("abort", abort, { once: true })

  return {
    [Symbol.asyncIterator]() {
      return this
    },
    async next() {
      try {
        signal?.throwIfAborted()
        const result = await events.next()
        if (result.done) leave({})
        return result
      } catch (error) {
        const ending = mailbox.end?.error
        leave({})
        // A read that the runtime's closing cut short is no failure of the store.
        throw error instanceof StoreFailed && ending instanceof RuntimeClosed ? ending : error
      }
    },
    return() {
      leave({})
      return events.return()
    },
  }
}

/** False once there will be no more. A runtime that closes ends its streams, after what they already hold. */
export async function hasMore({ keepAlive }: EventSources, mailbox: Mailbox): Promise<boolean> {
  if (!mailbox.first && !mailbox.isStale && !mailbox.end) await keepAlive.during(mailbox.next())
  if (!mailbox.end) return true
  const { error } = mailbox.end
  if (error instanceof RuntimeClosed) return mailbox.first !== undefined
  if (error !== undefined) throw error
  return false
}

function stored(
  { stores }: EventSources,
  mailbox: Mailbox,
  threadId: ThreadId,
  after: number,
  limit: number,
): Work<DurableEvent[]> {
  if (mailbox.end?.error instanceof RuntimeClosed) return Effect.fail(mailbox.end.error)
  return stores.of(threadId).events(threadId, { after, limit })
}

/** One thread's events after a sequence. Stored and posted events are merged, so that deltas keep their place. */
export async function* followThread(
  sources: EventSources,
  threadId: ThreadId,
  mailbox: Mailbox,
  after: number,
): AsyncGenerator<ThreadEvent | CaughtUp, void> {
  let seen = after
  let backlog: DurableEvent[] = []
  let hasChanged = true
  const loaded = sources.bus.feed(threadId)
  const { events: known, after: knownAfter } = loaded?.latestStart ?? {}
  if (known && knownAfter === after && after + known.length === loaded!.sequence) backlog = [...known]
  else mailbox.isStale = true
  for (;;) {
    const mail = mailbox.first
    const needed = !mail ? 0 : "through" in mail ? mail.through : mail.after
    if (mail && needed <= seen) {
      mailbox.take()
      if (!("event" in mail) || (mail.event.cursor && mail.after < seen)) continue
      if (mail.event.cursor) seen++
      hasChanged = true
      yield mail.event
    } else if (backlog.length > 0) {
      const event = backlog.shift()!
      if (sequenceOf(threadId, event.cursor) <= seen) continue
      seen++
      yield event
    } else if (mail || (mailbox.isStale && !mailbox.end)) {
      mailbox.isStale = false
      backlog = await Effect.runPromise(stored(sources, mailbox, threadId, seen, PAGE))
      // Events that the thread is about to publish must come from it, with their deltas in place.
      const feed = sources.bus.feed(threadId)
      if (feed?.isBehind) backlog = backlog.slice(0, Math.max(0, (feed.sequence ?? 0) - seen))
      if (backlog.length === PAGE) mailbox.isStale = true
      if (mail && backlog.length === 0) throw new Error(`the store lacks events of thread ${threadId} after ${seen}`)
      hasChanged = true
    } else {
      if (!mailbox.end) yield { type: "caughtUp", sequence: seen, hasChanged }
      hasChanged = false
      if (!(await hasMore(sources, mailbox))) return
    }
  }
}

/** What happens to any thread in this runtime, or to those that are `wanted`. */
export function allEvents(
  sources: EventSources,
  signal?: AbortSignal,
  wanted?: (threadId: ThreadId) => boolean,
): AsyncIterableIterator<ThreadEvent> {
  return subscription(sources, null, signal, (mailbox) => {
    mailbox.wants = wanted && (({ threadId }) => wanted(threadId))
    return followAll(sources, mailbox)
  })
}

async function* followAll(sources: EventSources, mailbox: Mailbox): AsyncGenerator<ThreadEvent, void> {
  while (await hasMore(sources, mailbox)) {
    mailbox.isStale = false
    const mail = mailbox.take()
    if (!mail) continue
    if ("event" in mail) yield mail.event
    else {
      for (let after = mail.after; after < mail.through; after += PAGE) {
        const page = stored(sources, mailbox, mail.threadId, after, Math.min(PAGE, mail.through - after))
        yield* await Effect.runPromise(Effect.catchTag(page, "ThreadNotFound", () => Effect.succeed([])))
      }
    }
  }
}

/** The sequence after which a stream begins. It is looked up at once, and awaited only if the stream is read. */
export function startOf(
  { bus, stores }: EventSources,
  threadId: ThreadId,
  after: EventsOptions["after"],
): Promise<number> {
  const store = stores.of(threadId)
  const known = after === "now" ? bus.feed(threadId)?.sequence : after ? undefined : 0
  if (known !== undefined) return Promise.resolve(known)
  const start = Effect.runPromise(
    after === "now"
      ? Effect.map(store.activity(threadId), ({ lastSequence }) => lastSequence)
      : checkedSequence(store, threadId, after!),
  )
  start.catch(() => {})
  return start
}

export function threadEvents(
  sources: EventSources,
  threadId: ThreadId,
  { after, signal }: EventsOptions,
): AsyncIterableIterator<ThreadEvent> {
  const start = startOf(sources, threadId, after)
  return subscription(sources, threadId, signal, async function* (mailbox) {
    for await (const event of followThread(sources, threadId, mailbox, await start))
      if (event.type !== "caughtUp") yield event
  })
}
