import type { WebSocket } from "ws"

/**
 * In place of the library's `autoPong`, which piles up pongs without limit for a peer that does not read. While one is
 * on its way, only the latest ping is answered, as RFC 6455 allows.
 */
export function answerPings(socket: WebSocket): void {
  let latest: Buffer | undefined
  function pong(data: Buffer): void {
    socket.pong(data, undefined, () => (latest === data ? (latest = undefined) : pong(latest!)))
  }
  socket.on("ping", (ping) => {
    // A copy, since the library gives every empty ping the same buffer.
    const data = Buffer.from(ping)
    if (latest === undefined) pong(data)
    latest = data
  })
}
