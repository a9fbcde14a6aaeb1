// Streams of events from other nodes. When a tree moves, they go on at its next owner, from the last event passed on.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { eventCursor, sequenceOf } from "../protocol/cursor.ts"
import { RuntimeClosed } from "../protocol/errors.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import type { ThreadEvent } from "../protocol/thread-event.ts"
import type { Clients } from "./clients.ts"
import { untilAnswered } from "./retry.ts"
import type { Roots } from "./roots.ts"
import { OPENED } from "./wire.ts"

/** Of a subscriber that does not read. Further events wait with the owner. */
const BUFFERED = 256

type Pass = (event: ThreadEvent) => Effect.Effect<unknown>

export interface Subscription {
  events: AsyncIterableIterator<ThreadEvent>
  /** Settles once no later event can be missed, or the stream is over. */
  opened: Promise<void>
}

/** Has `untilAnswered` make the request again. */
const again = Effect.fail(new RuntimeClosed())

/** Runs one request. It counts as cut off when the cluster starts it anew, since it would repeat itself. */
function consume(stream: Stream.Stream<string, unknown>, onOpen: () => void, pass: Pass): Effect.Effect<void, unknown> {
  let isOpen = false
  return Stream.runForEach(stream, (text) => {
    if (text !== OPENED) return pass(JSON.parse(text) as ThreadEvent)
    if (isOpen) return again
    isOpen = true
    return Effect.sync(onOpen)
  })
}

export class Streams {
  readonly #clients: Clients
  readonly #roots: Roots
  readonly #open = new Set<() => void>()

  constructor(clients: Clients, roots: Roots) {
    this.#clients = clients
    this.#roots = roots
  }

  /** A thread's events after a sequence, or with `turnId` that turn's, to its end. */
  thread(threadId: ThreadId, turnId: TurnId | undefined, after: Promise<number>, signal?: AbortSignal): Subscription {
    const start = Effect.tryPromise({ try: () => Promise.all([this.#roots.of(threadId), after]), catch: (e) => e })
    return this.#subscribe(signal, turnId ? new RuntimeClosed() : undefined, (onOpen, offer) =>
      Effect.flatMap(start, ([root, from]) => {
        let seen = from
        let isOver = false
        /** An owner repeats the text so far of an item in progress, so a new request must not be heard in mid-item. */
        let deltas: "none" | "passed" | "muted" = "none"
        const pass: Pass = (event) => {
          if (event.type === "item.delta") {
            if (deltas === "muted") return Effect.void
            deltas = "passed"
          } else if (event.cursor) {
            // The end of a turn that has no stored event for it bears the cursor of the event before.
            isOver = event.type === "turn.completed" && event.turnId === turnId
            const sequence = sequenceOf(threadId, event.cursor)
            if (sequence <= seen && !isOver) return Effect.void
            seen = sequence
            if (deltas === "muted" || event.type === "turn.completed") deltas = "none"
          }
          return offer(event)
        }
        return untilAnswered(() => {
          if (isOver) return Effect.void
          if (deltas === "passed") deltas = "muted"
          const json = JSON.stringify({ threadId, turnId, after: eventCursor(threadId, seen) })
          const consumed = consume(this.#clients.tree(root).Follow({ json }), onOpen, pass)
          return Effect.flatMap(consumed, () => (isOver ? Effect.void : again))
        })
      }),
    )
  }

  /** What happens on every shard, and what `own` gives. */
  all(own: (signal: AbortSignal) => AsyncIterable<ThreadEvent>, signal?: AbortSignal): Subscription {
    return this.#subscribe(signal, undefined, (onOpen, offer) => {
      const unopened = new Set(this.#clients.lookouts)
      const watches = this.#clients.lookouts.map((lookout) => {
        const opened = (): unknown => unopened.delete(lookout) && unopened.size === 0 && onOpen()
        return untilAnswered(() => Effect.andThen(consume(lookout.Watch(), opened, offer), again))
      })
      const local = Effect.tryPromise(async (stopped) => {
        for await (const event of own(stopped)) await Effect.runPromise(offer(event), { signal: stopped })
      })
      return Effect.all([local, ...watches], { concurrency: "unbounded", discard: true })
    })
  }

  /** Subscribers still get what has arrived. */
  close(): void {
    for (const close of this.#open) close()
  }

  /** Starts at once, though nobody may be reading yet. */
  #subscribe(
    signal: AbortSignal | undefined,
    errorAtClose: Error | undefined,
    pump: (onOpen: () => void, offer: Pass) => Effect.Effect<void, unknown>,
  ): Subscription {
    const queue = Effect.runSync(Queue.bounded<ThreadEvent, unknown>(BUFFERED))
    let onOpen!: () => void
    const opened = new Promise<void>((resolve) => (onOpen = resolve))
    const fiber = this.#clients.fork(pump(onOpen, (event) => Queue.offer(queue, event)))
    let hasLeft = false

    const end = (error: unknown): void => {
      Queue.failCauseUnsafe(queue, Cause.fail(error ?? Cause.Done()))
      this.#open.delete(close)
      signal?.removeEventListener("abort", abort)
      onOpen()
      fiber.interruptUnsafe()
    }
    const close = (): void => end(errorAtClose)
    const abort = (): void => end(signal?.reason)
    this.#open.add(close)
    if (signal?.aborted) abort()
    else signal?.addEventListener("abort", abort, { once: true })
    fiber.addObserver((exit) => end(Exit.isSuccess(exit) ? undefined : Cause.squash(exit.cause)))

    const done = { done: true, value: undefined } as const
    const events: Subscription["events"] = {
      [Symbol.asyncIterator]: () => events,
      async next() {
        signal?.throwIfAborted()
        if (hasLeft) return done
        try {
          return { done: false, value: await Effect.runPromise(Queue.take(queue)) }
        } catch (error) {
          hasLeft = true
          if (Cause.isDone(error)) return done
          throw error
        }
      },
      async return() {
        hasLeft = true
        end(undefined)
        return done
      },
    }
    return { events, opened }
  }
}
