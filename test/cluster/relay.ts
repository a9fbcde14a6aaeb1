// A relay on loopback in front of a runner: the runner gives it as its `address`, and listens at `bind`.
import { once } from "node:events"
import { connect, createServer, type Socket } from "node:net"
import { onTestFinished } from "vitest"
import { freePort } from "./postgres.ts"

export async function startRelay() {
  const [port, bindPort] = [await freePort(), await freePort()]
  const sockets = new Set<Socket>()
  const carried: Buffer[] = []
  let isCut = false
  function cut() {
    isCut = true
    for (const socket of sockets) socket.destroy()
  }

  const listener = createServer({ noDelay: true }, (caller) => {
    if (isCut) return void caller.destroy()
    const runner = connect({ host: "127.0.0.1", port: bindPort, noDelay: true })
    for (const [from, to] of [
      [caller, runner],
      [runner, caller],
    ] as const) {
      sockets.add(from.on("error", () => {}))
      from.on("close", () => to.destroy())
      from.on("data", (chunk: Buffer) => (carried.push(chunk), to.write(chunk)))
    }
  }).listen(port, "127.0.0.1")
  await once(listener, "listening")
  onTestFinished(() => (listener.close(), cut()))
  const options = { address: `127.0.0.1:${port}`, bind: `127.0.0.1:${bindPort}` }
  return { options, carried, cut, mend: () => void (isCut = false) }
}
