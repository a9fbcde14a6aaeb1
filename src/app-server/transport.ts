export const MAX_MESSAGE_BYTES = 64 * 1024 * 1024

/** One message, in pieces that may be too many to hold at once. */
export type Pieces = AsyncIterable<string | Uint8Array>

/** Some whole messages, or a long one. */
export type Outgoing = string[] | Pieces

/** Carries whole messages to and from one client, and knows nothing of what they mean. */
export interface Transport {
  /** Ends when the client goes. A message past `MAX_MESSAGE_BYTES` is discarded, and reported as "oversized". */
  readonly incoming: AsyncIterable<Buffer | "oversized">
  /** Whether events wait for a slow client. Set on stdio, where a client cannot reconnect. */
  readonly hasBackpressure?: boolean
  /** One call at a time. Resolves once all of it has left, or the client has gone. */
  send(message: Outgoing): Promise<void>
  /** Ends `incoming` and every `send` at once, whether or not the client is listening. */
  disconnect(): void
}
