// The queue of messages to one client: their order, their batching and their limit.
import { KeyedLock } from "../store/rules/keyed-lock.ts"
import type { Outgoing, Pieces, Transport } from "./transport.ts"
import { escapedSlices, escapeRawControls } from "./wire-json.ts"

/** A client is disconnected once this much waits for it, responses aside. */
export const MAX_UNSENT_BYTES = 32 * 1024 * 1024
/** One message counts for no more, so that a few notifications with one large image do not disconnect a client. */
const MAX_COUNTED_BYTES = MAX_UNSENT_BYTES / 8
const HIGH_WATER_BYTES = 1024 * 1024
/** A batch that has grown to this takes no more. */
const BATCH_CHARACTERS = 64 * 1024

/** Messages that leave in one write. */
interface Batch {
  messages: string[]
  characters: number
  /** How much of it counts as unsent. */
  notificationBytes: number
  sent: Promise<void>
}

/** JSON as it goes on the wire. A long message waits as bytes, which lie outside the heap. */
const encoded = (json: string): string | Pieces =>
  json.length < BATCH_CHARACTERS
    ? escapeRawControls(json)
    : piecesOf(Array.from(escapedSlices(json), (slice) => Buffer.from(slice)))

async function* piecesOf(slices: Buffer[]): Pieces {
  yield* slices
}

export class Outbox {
  readonly #transport: Transport
  /** Held for a thread while a request about it is in flight. Its other requests and its notifications wait. */
  readonly #threads = new KeyedLock<string>()
  #last: Promise<unknown> = Promise.resolve()
  /** The last batch in the queue, while it still takes messages. */
  #batch: Batch | undefined
  #unsentBytes = 0

  constructor(transport: Transport) {
    this.#transport = transport
  }

  /** Whether the caller of `post` should wait for its notifications to be written. */
  get isBehind(): boolean {
    return this.#transport.hasBackpressure === true && this.#unsentBytes > HIGH_WATER_BYTES
  }

  /** Messages leave whole, in the order of the calls. Resolves once this one has left. */
  send(message: string | Pieces): Promise<void> {
    return this.#add(typeof message === "string" ? encoded(message) : message, 0)
  }

  /** Sends a message about a thread, after the responses to earlier requests about that thread. */
  post(threadId: string, json: string): Promise<void> {
    if (this.#unsentBytes > MAX_UNSENT_BYTES) return Promise.resolve(this.#transport.disconnect())
    const bytes = Math.min(Buffer.byteLength(json), MAX_COUNTED_BYTES)
    const message = encoded(json)
    this.#unsentBytes += bytes
    if (!this.#threads.isBusy(threadId)) return this.#add(message, bytes)
    return this.#threads.run(threadId, async () => [this.#add(message, bytes)]).then(([sent]) => sent)
  }

  /** Resolves when it is the caller's turn. Whatever else concerns the thread then waits for `until`. */
  hold(threadId: string, until: Promise<void>): Promise<void> {
    return new Promise((entered) => {
      void this.#threads.run(threadId, () => {
        entered()
        return until
      })
    })
  }

  async drained(): Promise<void> {
    await this.#threads.drained()
    await this.#last
  }

  #add(message: string | Pieces, notificationBytes: number): Promise<void> {
    if (typeof message !== "string") {
      this.#batch = undefined
      return this.#enqueueWrite(() => message).then(() => void (this.#unsentBytes -= notificationBytes))
    }
    const batch = (this.#batch ??= this.#newBatch())
    batch.messages.push(message)
    batch.notificationBytes += notificationBytes
    if ((batch.characters += message.length) >= BATCH_CHARACTERS) this.#batch = undefined
    return batch.sent
  }

  /** A batch collects messages only until the next tick, so batching adds no delay. */
  #newBatch(): Batch {
    const sent = this.#enqueueWrite(async () => {
      await new Promise((resolve) => process.nextTick(resolve))
      if (this.#batch === batch) this.#batch = undefined
      return batch.messages
    })
    const batch: Batch = { messages: [], characters: 0, notificationBytes: 0, sent }
    void sent.then(() => (this.#unsentBytes -= batch.notificationBytes))
    return batch
  }

  #enqueueWrite(take: () => Outgoing | Promise<Outgoing>): Promise<void> {
    const sent = this.#last
      .then(take)
      .then((outgoing) => this.#transport.send(outgoing))
      // The client may have part of a message, so the connection is of no further use.
      .catch(() => this.#transport.disconnect())
    this.#last = sent
    return sent
  }
}
