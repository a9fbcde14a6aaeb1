import { once } from "node:events"
import { createServer } from "node:http"
import { createRequestListener } from "@remix-run/node-fetch-server"
import { onTestFinished } from "vitest"
import { open, pause } from "../support/runtime.ts"

/** A runtime behind a handler on loopback. The header `user` says who calls. `restart` kills the runtime and opens another. */
export async function serve(handlerOf, script, options = {}, { start = {}, ...chatOptions } = {}) {
  const thread = (request, id) => {
    const user = request.headers.get("user")
    return user ? { key: `${user}:${id}`, ...start } : null
  }
  const served = await open(script, options)
  let handler = handlerOf(served.runtime, { thread, ...chatOptions })
  const server = createServer(createRequestListener((request) => handler(request)))
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => server.close().closeAllConnections())
  const api = `http://127.0.0.1:${server.address().port}/api/chat`

  const call = (path, { body, user = "ann", method = body ? "POST" : "GET", headers } = {}) =>
    fetch(api + path, {
      method,
      headers: { user, "content-type": "application/json", ...headers },
      body: typeof body === "object" ? JSON.stringify(body) : body,
    })
  async function restart(changes) {
    server.closeAllConnections()
    await served.crash()
    Object.assign(served, await open([], { ...options, ...changes, store: served.store }))
    handler = handlerOf(served.runtime, { thread, ...chatOptions })
  }
  return Object.assign(served, { api, call, restart })
}

/** Says "Once upon", and " a time" once it is released. */
export function haltingModel() {
  const halt = pause()
  const message = (text) => ({
    type: "message",
    id: "m",
    role: "assistant",
    content: text ? [{ type: "output_text", text }] : [],
  })
  async function* stream(_, signal) {
    yield { type: "itemAdded", item: message() }
    yield { type: "delta", kind: "text", index: 0, delta: "Once upon" }
    await Promise.race([halt.here(), once(signal, "abort")])
    signal.throwIfAborted()
    yield { type: "delta", kind: "text", index: 0, delta: " a time" }
    yield { type: "itemDone", item: message("Once upon a time") }
    yield { type: "completed" }
  }
  return { ...halt, model: { name: "halting", provider: "test", stream } }
}

export const PIXEL =
  "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAQAAAC1HAwCAAAAC0lEQVR42mNkYAAAAAYAAjCB0C8AAAAASUVORK5CYII="
export const WEATHER = { name: "weather", description: "The weather", inputSchema: { type: "object" } }
export const COLOUR = { tool: "ask", input: { questions: [{ id: "colour", header: "Colour", question: "Which?" }] } }
