import { once } from "node:events"
import { createServer } from "node:http"
import { Readable } from "node:stream"
import { pipeline } from "node:stream/promises"
import { createMcpHandler, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server"
import { onTestFinished } from "vitest"
import { shop } from "./shop.mjs"

export async function serve(handle) {
  const requests = []
  const server = createServer((incoming, outgoing) => {
    const { method, headers } = incoming
    const body = method === "POST" ? Readable.toWeb(incoming) : undefined
    const hangUp = new AbortController()
    const seen = { method, headers, answered: false, open: true }
    requests.push(seen)
    outgoing.on("close", () => ((seen.open = false), hangUp.abort()))
    handle(new Request("http://127.0.0.1/mcp", { method, headers, body, duplex: "half", signal: hangUp.signal }))
      .then((response) => {
        outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders()
        seen.answered = true
        return pipeline(response.body ?? [], outgoing)
      })
      .catch(() => outgoing.destroy())
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => new Promise((closed) => server.close(closed).closeAllConnections()))
  return { url: `http://127.0.0.1:${server.address().port}/mcp`, requests, hangUp: () => server.closeAllConnections() }
}

export const silentServer = () => serve(() => new Promise(() => {}))

/** The shop under the protocol of 2026, which has no sessions. */
export async function statelessShop() {
  let added
  let subscriptions = 0
  function release() {
    const server = shop()
    if (added) server.registerTool(added, {}, () => ({ content: [] }))
    return server
  }
  const handler = createMcpHandler(release, { legacy: "reject" })
  const http = await serve((request) => {
    if (request.headers.get("mcp-method") === "subscriptions/listen") subscriptions += 1
    return handler.fetch(request)
  })
  /** Adds a tool and ends all connections. Gives a count of the subscriptions since. */
  function deploy(tool) {
    ;[added, subscriptions] = [tool, 0]
    http.hangUp()
    return () => subscriptions
  }
  return { ...http, deploy }
}

/** The shop under the protocol of 2025, with a server for each session. */
export async function sessionShop(onHang) {
  const sessions = new Map()
  const http = await serve(async (request) => {
    const id = request.headers.get("mcp-session-id")
    if (id) return sessions.get(id)?.transport.handleRequest(request) ?? new Response(null, { status: 404 })
    const server = shop(onHang)
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: () => crypto.randomUUID(),
      onsessioninitialized: (id) => void sessions.set(id, { server, transport }),
      onsessionclosed: (id) => void sessions.delete(id),
    })
    await server.connect(transport)
    return transport.handleRequest(request)
  })
  return { ...http, sessions }
}
