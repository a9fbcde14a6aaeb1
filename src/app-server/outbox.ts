// What is on its way to one client, and in which order.
import type { Outgoing, Transport } from "./transport.ts"

/** A client is disconnected once this much waits for it, responses aside. */
export const MAX_UNSENT_BYTES = 32 * 1024 * 1024

export class Outbox {
  readonly #transport: Transport
  /** For each thread, the end of the line of requests and notifications that concern it. */
  readonly #lanes = new Map<string, Promise<unknown>>()
  #last: Promise<unknown> = Promise.resolve()
  #unsentBytes = 0

  constructor(transport: Transport) {
    this.#transport = transport
  }

  /** Messages leave whole, in the order of the calls. Resolves once this one has left. */
  send(message: Outgoing): Promise<void> {
    // Half a message cannot be taken back.
    const sent = this.#last.then(() => this.#transport.send(message)).catch(() => this.#transport.hangUp())
    this.#last = sent
    return sent
  }

  /** Sends news of a thread, after the responses that are owed to earlier requests about it. */
  async post(threadId: string, message: string): Promise<void> {
    if (this.#unsentBytes > MAX_UNSENT_BYTES) return this.#transport.hangUp()
    const bytes = Buffer.byteLength(message)
    this.#unsentBytes += bytes
    const [sent] = await this.#inLane(threadId, () => [this.send(message)])
    await sent
    this.#unsentBytes -= bytes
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

  #inLane<T>(threadId: string, work: () => T | Promise<T>): Promise<T> {
    const done = (this.#lanes.get(threadId) ?? Promise.resolve()).then(work)
    this.#lanes.set(threadId, done)
    void done.then(() => this.#lanes.get(threadId) === done && this.#lanes.delete(threadId))
    return done
  }
}
