// Streams of events: what is stored, then what happens, with no gap and no repeat.
import { sequenceOf } from "../protocol/cursor.ts"
import { RuntimeClosed, ThreadNotFound } from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import type { DurableEvent, ThreadEvent } from "../protocol/thread-event.ts"
import { rethrow, type Core } from "./core.ts"
import { checkedSequence } from "./cursors.ts"
import type { Mailbox, Wanted } from "./mailbox.ts"
import { run } from "./stores.ts"

const PAGE = 200

/** There is nothing more to read for now. */
export interface CaughtUp {
  type: "caughtUp"
  sequence: number
  /** Whether anything was read, or looked for in the store, since the last time. */
  hadNews: boolean
}

/**
 * Subscribes at once, though `read` starts only with the first `next()`. Leaving the loop, or the signal, ends a wait
 * that is under way.
 */
export function subscription(
  core: Core,
  threadId: ThreadId | null,
  signal: AbortSignal | undefined,
  read: (mailbox: Mailbox) => AsyncGenerator<ThreadEvent, void>,
): AsyncIterableIterator<ThreadEvent> {
  const mailbox = core.hub.subscribe(threadId)
  const events = read(mailbox)
  const leave = (end: { error?: unknown }): void => {
    mailbox.close(end)
    core.hub.unsubscribe(threadId, mailbox)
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
        leave({})
        return rethrow(core, error)
      }
    },
    return() {
      leave({})
      return events.return()
    },
  }
}

/** False once there will be no more. A runtime that closes ends its streams, after what they already hold. */
async function hasMore({ keepAlive }: Core, mailbox: Mailbox): Promise<boolean> {
  if (!mailbox.first && !mailbox.isStale && !mailbox.end) await keepAlive.during(mailbox.next())
  if (!mailbox.end) return true
  const { error } = mailbox.end
  if (error instanceof RuntimeClosed) return mailbox.first !== undefined
  if (error !== undefined) throw error
  return false
}

function stored(
  core: Core,
  mailbox: Mailbox,
  threadId: ThreadId,
  after: number,
  limit: number,
): Promise<DurableEvent[]> {
  if (mailbox.end?.error instanceof RuntimeClosed) return Promise.reject(mailbox.end.error)
  return run(core.stores.of(threadId).events(threadId, { after, limit }))
}

/** One thread's events after a sequence. Stored and posted events are merged, so that deltas keep their place. */
export async function* followThread(
  core: Core,
  threadId: ThreadId,
  mailbox: Mailbox,
  after: number,
): AsyncGenerator<ThreadEvent | CaughtUp, void> {
  let seen = after
  let backlog: DurableEvent[] = []
  let hadNews = true
  mailbox.isStale = true
  for (;;) {
    const mail = mailbox.first
    const needed = !mail ? 0 : "through" in mail ? mail.through : mail.after
    if (mail && needed <= seen) {
      mailbox.take()
      if (!("event" in mail) || (mail.event.cursor && mail.after < seen)) continue
      if (mail.event.cursor) seen++
      hadNews = true
      yield mail.event
    } else if (backlog.length > 0) {
      const event = backlog.shift()!
      if (sequenceOf(threadId, event.cursor) <= seen) continue
      seen++
      yield event
    } else if (mail || (mailbox.isStale && !mailbox.end)) {
      mailbox.isStale = false
      backlog = await stored(core, mailbox, threadId, seen, PAGE)
      // What the thread is about to tell must come as it tells it, with its deltas in their place.
      const told = core.sessions.get(threadId)?.isTelling ? core.hub.sequence(threadId) : undefined
      if (told !== undefined) backlog = backlog.slice(0, Math.max(0, told - seen))
      if (backlog.length === PAGE) mailbox.isStale = true
      if (mail && backlog.length === 0) throw new Error(`the store lacks events of thread ${threadId} after ${seen}`)
      hadNews = true
    } else {
      if (!mailbox.end) yield { type: "caughtUp", sequence: seen, hadNews }
      hadNews = false
      if (!(await hasMore(core, mailbox))) return
    }
  }
}

/** What happens to any thread in this runtime, or to those that are `wanted`. */
export function allEvents(core: Core, signal?: AbortSignal, wanted?: Wanted): AsyncIterableIterator<ThreadEvent> {
  return subscription(core, null, signal, (mailbox) => {
    mailbox.wanted = wanted
    return followAll(core, mailbox)
  })
}

async function* followAll(core: Core, mailbox: Mailbox): AsyncGenerator<ThreadEvent, void> {
  while (await hasMore(core, mailbox)) {
    mailbox.isStale = false
    const mail = mailbox.take()
    if (!mail) continue
    if ("event" in mail) yield mail.event
    else {
      for (let after = mail.after; after < mail.through; after += PAGE) {
        yield* await stored(core, mailbox, mail.threadId, after, Math.min(PAGE, mail.through - after)).catch(
          unlessDeleted,
        )
      }
    }
  }
}

function unlessDeleted(error: unknown): DurableEvent[] {
  if (error instanceof ThreadNotFound) return []
  throw error
}

/** The sequence after which a stream begins. It is looked up at once, and awaited only if the stream is read. */
export function startOf({ hub, stores }: Core, threadId: ThreadId, after: string | null | undefined): Promise<number> {
  const store = stores.of(threadId)
  const known = after === "now" ? hub.sequence(threadId) : after ? undefined : 0
  if (known !== undefined) return Promise.resolve(known)
  const start =
    after === "now"
      ? run(store.activity(threadId)).then(({ lastSequence }) => lastSequence)
      : run(checkedSequence(store, threadId, after!))
  start.catch(() => {})
  return start
}

export function threadEvents(
  core: Core,
  threadId: ThreadId,
  { after, signal }: { after?: string | null; signal?: AbortSignal },
): AsyncIterableIterator<ThreadEvent> {
  const start = startOf(core, threadId, after)
  return subscription(core, threadId, signal, async function* (mailbox) {
    for await (const event of followThread(core, threadId, mailbox, await start))
      if (event.type !== "caughtUp") yield event
  })
}
