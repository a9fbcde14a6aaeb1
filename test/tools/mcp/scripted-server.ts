import { serve } from "./http-server.ts"

export const text = (text) => ({ content: [{ type: "text", text }] })

/**
 * A server of protocol 2025-11-25 that can list and return what the SDK would not. A tool is its listing and
 * `run(stream, params)`, which gives the result, or undefined to leave the stream as it is.
 */
export async function scriptedServer(tools, { instructions, forgotten = 404 } = {}) {
  const state = { tools, calls: [], sessions: new Set(), isDown: false }
  const questions = new Map()

  function stream(id, params) {
    let events
    const body = new ReadableStream({ start: (controller) => void (events = controller) })
    const raw = (json) => events.enqueue(Buffer.from(`data: ${json}\n\n`))
    const send = (message) => raw(JSON.stringify({ jsonrpc: "2.0", ...message }))
    function ask(message) {
      const requestedSchema = { type: "object", properties: {} }
      send({ id: message, method: "elicitation/create", params: { message, requestedSchema } })
      return new Promise((answered) => questions.set(message, answered))
    }
    const { run } = state.tools.find((tool) => tool?.name === params.name)
    void Promise.resolve(run({ id, raw, send, ask, end: () => events.close() }, params)).then((result) => {
      if (!result) return
      send({ id, result })
      events.close()
    })
    return new Response(body, { headers: { "content-type": "text/event-stream" } })
  }

  const http = await serve(async (request) => {
    if (state.isDown) return new Response("down", { status: 503 })
    if (request.method !== "POST") return new Response(null, { status: 405 })
    const { id, method, params, result } = await request.json()
    const answer = (result, headers) => Response.json({ jsonrpc: "2.0", id, result }, { headers })
    if (method === "initialize") {
      const session = crypto.randomUUID()
      state.sessions.add(session)
      const hello = { protocolVersion: "2025-11-25", capabilities: { tools: {} }, instructions }
      return answer({ ...hello, serverInfo: { name: "shop", version: "1" } }, { "mcp-session-id": session })
    }
    const session = request.headers.get("mcp-session-id")
    if (!state.sessions.has(session)) return new Response("No valid session ID", { status: session ? forgotten : 400 })
    if (method === undefined) questions.get(id)(result)
    if (method === undefined || id === undefined) return new Response(null, { status: 202 })
    if (method === "tools/list") return answer({ tools: state.tools })
    state.calls.push(params)
    return stream(id, params)
  })
  return Object.assign(state, http)
}
