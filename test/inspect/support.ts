import { on, once } from "node:events"
import { onTestFinished } from "vitest"
import { WebSocket } from "ws"
import type { LocalServer } from "../../src/inspect/index.ts"

export const socketUrl = (url: string) => url.replace("http:", "ws:")

export async function served(serving: Promise<LocalServer>) {
  const server = await serving
  onTestFinished(() => server.close())
  return server
}

/** Talks to a console as its page does. */
export async function pageOf(url: string) {
  const socket = new WebSocket(socketUrl(url))
  onTestFinished(() => socket.terminate())
  const all = []
  socket.on("message", (data: Buffer) => all.push(JSON.parse(data.toString())))
  await once(socket, "open")
  let calls = 0

  async function first(fits) {
    const later = on(socket, "message")
    while (!all.some(fits)) await later.next()
    await later.return?.()
    return all.find(fits)
  }
  async function call(method: string, params = {}) {
    const id = calls++
    socket.send(JSON.stringify({ id, method, params }))
    const { result, error } = await first((message) => message.id === id)
    if (error) throw new Error(error)
    return result
  }
  return { socket, all, first, call }
}
