// A scripted server for Anthropic's Messages API, on loopback. It refuses what the real one refuses.
import { once } from "node:events"
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import { onTestFinished } from "vitest"
import { anthropicRefusal } from "../support/provider-rules.ts"

const block = (index, content_block, deltas) => [
  { type: "content_block_start", index, content_block },
  ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
  { type: "content_block_stop", index },
]

function eventsOf(step, index) {
  if (typeof step === "string") {
    const deltas = step.split(/(?<= )/).map((text) => ({ type: "text_delta", text }))
    return block(index, { type: "text", text: "" }, deltas)
  }
  if (step.thinking) {
    return block(index, { type: "thinking", thinking: "" }, [
      { type: "thinking_delta", thinking: step.thinking },
      { type: "signature_delta", signature: step.signature },
    ])
  }
  if (!step.tool) return [step]
  const delta = { type: "input_json_delta", partial_json: JSON.stringify(step.input) }
  return block(index, { type: "tool_use", id: `toolu_${index}`, name: step.tool, input: {} }, [delta])
}

/** A reply is `{ status, error, headers }`, or `{ steps, end }`, where `end` is a stop reason, "cut" or "hang". */
export async function anthropicServer(replies) {
  const requests = []
  let played = 0
  const server = createServer((request, response) => {
    void json(request).then((body) => {
      requests.push({ body, closed: once(response, "close") })
      const reply = anthropicRefusal(body) ?? (typeof replies === "function" ? replies(body) : replies[played++])
      const { status, error, headers, steps, end = "end_turn" } = reply
      if (status) return response.writeHead(status, headers).end(JSON.stringify({ type: "error", error }))
      const send = (event) => response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`)
      response.writeHead(200, { "content-type": "text/event-stream" })
      const usage = { input_tokens: 10, cache_read_input_tokens: 4, cache_creation_input_tokens: 2 }
      send({ type: "message_start", message: { id: "msg_1", role: "assistant", usage } })
      steps.flatMap(eventsOf).forEach(send)
      if (end === "hang") return
      if (end === "cut") return response.end()
      send({ type: "message_delta", delta: { stop_reason: end }, usage: { output_tokens: 5 } })
      send({ type: "message_stop" })
      response.end()
    })
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  const close = () => new Promise((closed) => server.close(closed).closeAllConnections())
  onTestFinished(close)
  return { url: `http://127.0.0.1:${server.address().port}/v1`, requests, close }
}
