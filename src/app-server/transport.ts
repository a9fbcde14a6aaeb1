export const MAX_MESSAGE_BYTES = 64 * 1024 * 1024

/** One message, in pieces that may be too many to hold at once. */
export type Outgoing = string | AsyncIterable<string | Uint8Array>

/** Carries whole messages to and from one client, and knows nothing of what they mean. */
export interface Transport {
  /** Ends when the client goes. A message past `MAX_MESSAGE_BYTES` is dropped unread and stands here as "oversized". */
  readonly incoming: AsyncIterable<Buffer | "oversized">
  /** One message at a time. Resolves once this one has left, or the client has gone. */
  send(message: Outgoing): Promise<void>
  /** Ends `incoming` and every `send` at once, whether or not the client is listening. */
  hangUp(): void
}
