// What is on its way to one client, and in which order.
import type { Outgoing, Pieces, Transport } from "./transport.ts"
import { escapedSlices, escapeRawControls } from "./wire-json.ts"

/** A client is disconnected once this much waits for it, responses aside. */
export const MAX_UNSENT_BYTES = 32 * 1024 * 1024
/** One message counts for no more, so that a turn's few notifications with the same large image cut off nobody. */
const MAX_COUNTED_BYTES = MAX_UNSENT_BYTES / 8
const PACED_BYTES = 1024 * 1024
/** A batch that has grown to this takes no more. */
const BATCH_CHARACTERS = 64 * 1024

/** Messages that leave in one write. */
interface Batch {
  messages: string[]
  characters: number
  /** How much of it counts as unsent. */
  newsBytes: number
  sent: Promise<void>
}

/** JSON as it goes on the wire. A long message waits as bytes, which lie outside the heap. */
const held = (json: string): string | Pieces =>
  json.length < BATCH_CHARACTERS
    ? escapeRawControls(json)
    : piecesOf(Array.from(escapedSlices(json), (slice) => Buffer.from(slice)))

async function* piecesOf(slices: Buffer[]): Pieces {
  yield* slices
}

export class Outbox {
  readonly #transport: Transport
  /** For each thread that a request holds, the end of the line of requests and notifications that concern it. */
  readonly #lanes = new Map<string, Promise<unknown>>()
  #last: Promise<unknown> = Promise.resolve()
  /** The last in line, while it can still be added to. */
  #batch: Batch | undefined
  #unsentBytes = 0

  constructor(transport: Transport) {
    this.#transport = transport
  }

  /** Whether a sender of news had better wait for what it has posted. */
  get isBehind(): boolean {
    return this.#transport.isPaced === true && this.#unsentBytes > PACED_BYTES
  }

  /** Messages leave whole, in the order of the calls. Resolves once this one has left. */
  send(message: string | Pieces): Promise<void> {
    return this.#add(typeof message === "string" ? held(message) : message, 0)
  }

  /** Sends news of a thread, after the responses that are owed to earlier requests about it. */
  post(threadId: string, json: string): Promise<void> {
    if (this.#unsentBytes > MAX_UNSENT_BYTES) return Promise.resolve(this.#transport.hangUp())
    const bytes = Math.min(Buffer.byteLength(json), MAX_COUNTED_BYTES)
    const message = held(json)
    this.#unsentBytes += bytes
    if (!this.#lanes.has(threadId)) return this.#add(message, bytes)
    return this.#inLane(threadId, () => [this.#add(message, bytes)]).then(([sent]) => sent)
  }

  /** Resolves when it is the caller's turn. Whatever else concerns the thread then waits for `until`. */
  hold(threadId: string, until: Promise<void>): Promise<void> {
    return new Promise((entered) => {
      void this.#inLane(threadId, () => {
        entered()
        return until
      })
    })
  }

  async drained(): Promise<void> {
    await Promise.all(this.#lanes.values())
    await this.#last
  }

  #add(message: string | Pieces, newsBytes: number): Promise<void> {
    if (typeof message !== "string") {
      this.#batch = undefined
      return this.#inLine(() => message).then(() => void (this.#unsentBytes -= newsBytes))
    }
    const batch = (this.#batch ??= this.#newBatch())
    batch.messages.push(message)
    batch.newsBytes += newsBytes
    if ((batch.characters += message.length) >= BATCH_CHARACTERS) this.#batch = undefined
    return batch.sent
  }

  /** It waits for the promises that are settling now, and for nothing else, so no message is delayed for company. */
  #newBatch(): Batch {
    const sent = this.#inLine(async () => {
      await new Promise((resolve) => process.nextTick(resolve))
      if (this.#batch === batch) this.#batch = undefined
      return batch.messages
    })
    const batch: Batch = { messages: [], characters: 0, newsBytes: 0, sent }
    void sent.then(() => (this.#unsentBytes -= batch.newsBytes))
    return batch
  }

  #inLine(take: () => Outgoing | Promise<Outgoing>): Promise<void> {
    const sent = this.#last
      .then(take)
      .then((outgoing) => this.#transport.send(outgoing))
      // Half a message cannot be taken back.
      .catch(() => this.#transport.hangUp())
    this.#last = sent
    return sent
  }

  #inLane<T>(threadId: string, work: () => T | Promise<T>): Promise<T> {
    const done = (this.#lanes.get(threadId) ?? Promise.resolve()).then(work)
    this.#lanes.set(threadId, done)
    void done.then(() => this.#lanes.get(threadId) === done && this.#lanes.delete(threadId))
    return done
  }
}
