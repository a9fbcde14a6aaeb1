// A relay on loopback between a store and the test's server, which breaks connections at a chosen statement.
import { once } from "node:events"
import { connect, createServer, type AddressInfo, type Socket } from "node:net"
import { onTestFinished } from "vitest"

/** In the text of every write, which a connection sends when it first runs that kind of write. */
export const ANY_WRITE = "INSERT INTO receipts"
const SSL_REQUEST = 80_877_103

/** `latencyMs` holds back each reply, as a distant server does. */
export async function startProxy(target: string, { latencyMs = 0 } = {}) {
  const { hostname, port } = new URL(target)
  const sockets = new Set<Socket>()
  let trap: { marker: string; spring(request: Buffer, client: Socket, server: Socket): void } | undefined
  let isSilent = false
  let requests = 0

  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: hostname, port: Number(port || 5432), noDelay: true })
    let isTrapped = false
    for (const socket of [client, server]) sockets.add(socket.on("error", () => {}))
    client.on("close", () => isTrapped || server.destroy())
    server.on("close", () => client.destroy())
    const reply = (chunk: Buffer) => isTrapped || client.write(chunk)
    server.on("data", latencyMs ? (chunk) => setTimeout(reply, latencyMs, chunk) : reply)
    onRequest(client, (request) => {
      requests++
      if (isSilent) return
      if (!trap || !request.includes(trap.marker)) return void server.write(request)
      const sprung = trap
      isTrapped = true
      trap = undefined
      sprung.spring(request, client, server)
    })
  }).listen(0, "127.0.0.1")
  await once(listener, "listening")
  onTestFinished(() => {
    listener.close()
    for (const socket of sockets) socket.destroy()
  })

  const url = new URL(target)
  url.host = `127.0.0.1:${(listener.address() as AddressInfo).port}`
  return {
    url: url.href,
    requests: () => requests,
    /** From now on nothing reaches the server, and no connection breaks. */
    fallSilent: () => void (isSilent = true),
    /** Holds back the next request with `marker`. Its client hears nothing more until it is cut off. */
    intercept: (marker: string) =>
      new Promise<{ deliver: () => Promise<unknown>; cutOff: () => void }>((resolve) => {
        trap = {
          marker,
          spring(request, client, server) {
            server.removeAllListeners("close")
            resolve({ deliver: () => once(server.end(request), "close"), cutOff: () => void client.destroy() })
          },
        }
      }),
  }
}

/** Gathers a client's messages up to one that the server answers, however the network has cut them. */
function onRequest(client: Socket, take: (request: Buffer) => void): void {
  let pending = Buffer.alloc(0)
  let start = 0
  /** Only the first message has no letter for its type. */
  let typeBytes = 0
  client.on("data", (chunk: Buffer) => {
    pending = Buffer.concat([pending, chunk])
    while (start + typeBytes + 4 <= pending.length) {
      const end = start + typeBytes + pending.readInt32BE(start + typeBytes)
      if (end > pending.length) return
      // The relay must read what passes, so it offers no TLS.
      if (typeBytes === 0 && pending.readInt32BE(4) === SSL_REQUEST) {
        pending = pending.subarray(end)
        client.write("N")
        continue
      }
      const endsRequest = typeBytes === 0 || "SHQpX".includes(String.fromCharCode(pending[start]!))
      typeBytes = 1
      start = endsRequest ? 0 : end
      if (!endsRequest) continue
      take(pending.subarray(0, end))
      pending = pending.subarray(end)
    }
  })
}
