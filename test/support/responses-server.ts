// A scripted server for the Responses API, on loopback. Each request takes the next reply of the script, unless it
// is one that real servers refuse.
//
//   await using server = await responsesServer([[functionCall("refund", { order: "7" })], "Refunded."])
//   responsesModel({ model: "m", baseURL: server.url })
import { once } from "node:events"
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"
import { responsesRefusal, type ResponsesServerKind } from "./provider-rules.ts"

type Fields = Record<string, unknown>

export type Step =
  /** An assistant message, streamed word by word. */
  | string
  /** Any output item. */
  | (Fields & { type: string })
  /** Pauses until `release(name)`. */
  | { hold: string }
  /** Ends the response early: "end" closes the stream in good order, "reset" destroys the connection. */
  | { drop: "end" | "reset" }
  /** Ends the response with `response.failed`. */
  | { fail: { code: string; message: string } }
  /** Sends this event as it is. */
  | { event: Fields & { type: string } }
  /** The usage of `response.completed`, in place of 10 tokens in and 5 out. */
  | { usage: Fields }

export type Reply = Step | Step[] | { status: number; body?: unknown; headers?: Record<string, string> }

export interface RecordedRequest {
  headers: IncomingHttpHeaders
  /** The client's end of the connection. */
  port: number | undefined
  body: Fields & { input: Fields[]; tools?: Fields[] }
  /** Resolves when the response has ended or the client has gone. */
  closed: Promise<void>
}

let serial = 0

export const message = (text: string, id = `msg_${++serial}`) => ({
  type: "message",
  id,
  role: "assistant",
  content: [{ type: "output_text", text }],
})

export const reasoning = (summary: string, encrypted: string | null = null, id = `rs_${++serial}`) => ({
  type: "reasoning",
  id,
  summary: [{ type: "summary_text", text: summary }],
  encrypted_content: encrypted,
})

export const functionCall = (name: string, input: unknown = {}, callId = `call_${++serial}`) => ({
  type: "function_call",
  call_id: callId,
  name,
  arguments: JSON.stringify(input),
})

export async function responsesServer(
  script: Reply[] | ((body: RecordedRequest["body"]) => Reply | Promise<Reply>),
  { like }: { like?: ResponsesServerKind } = {},
) {
  let played = 0
  const requests: RecordedRequest[] = []
  const gates = new Map<string, { opened: Promise<void>; open: () => void }>()
  function gate(name: string) {
    if (!gates.has(name)) {
      let open = () => {}
      const opened = new Promise<void>((resolve) => (open = resolve))
      gates.set(name, { opened, open })
    }
    return gates.get(name)!
  }

  async function stream(steps: Step[], response: ServerResponse) {
    const send = (type: string, fields: Fields) =>
      new Promise((sent) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`, sent))
    const id = `resp_${++serial}`
    let usage: unknown = { input_tokens: 10, output_tokens: 5, total_tokens: 15 }
    response.writeHead(200, { "content-type": "text/event-stream" })
    await send("response.created", { response: { id } })
    for (const step of steps) {
      if (typeof step === "string" || "type" in step) {
        for (const [type, fields] of eventsOf(typeof step === "string" ? message(step) : step)) await send(type, fields)
      } else if ("hold" in step) {
        gate(`held ${step.hold}`).open()
        await gate(`released ${step.hold}`).opened
      } else if ("event" in step) await send(step.event.type, step.event)
      else if ("usage" in step) usage = step.usage
      else {
        if ("fail" in step) await send("response.failed", { response: { id, error: step.fail } })
        return "drop" in step && step.drop === "reset" ? response.destroy() : response.end()
      }
    }
    await send("response.completed", { response: { id, usage } })
    response.end()
  }

  const server = createServer((request, response) => {
    if (request.method !== "POST" || request.url !== "/v1/responses") return void response.writeHead(404).end()
    const closed = new Promise<void>((resolve) => response.on("close", resolve))
    const answer = async () => {
      const body = (await json(request)) as RecordedRequest["body"]
      const index = requests.push({ headers: request.headers, port: request.socket.remotePort, body, closed }) - 1
      const reply = responsesRefusal(body, like) ??
        (typeof script === "function" ? await script(body) : script[played++]) ?? {
          status: 400,
          body: { error: { message: `the script has no reply for request ${index + 1}` } },
        }
      if (typeof reply === "string" || "type" in reply || !("status" in reply)) return stream([reply].flat(), response)
      response.writeHead(reply.status, { "content-type": "application/json", ...reply.headers })
      response.end(JSON.stringify(reply.body ?? { error: { message: "scripted failure" } }))
    }
    answer().catch(() => response.destroy())
  })
  await once(server.listen(0, "127.0.0.1"), "listening")

  async function close() {
    const closing = new Promise((resolve) => server.close(resolve))
    server.closeAllConnections()
    await closing
  }
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    requests,
    /** Resolves when a response has reached `{ hold: name }`. */
    held: (name: string) => gate(`held ${name}`).opened,
    release: (name: string) => gate(`released ${name}`).open(),
    close,
    [Symbol.asyncDispose]: close,
  }
}

function* eventsOf(item: Fields): Iterable<[string, Fields]> {
  const texts = (parts: unknown) => ((parts ?? []) as { text?: string }[]).map((part) => part.text ?? "")
  const item_id = item.id
  const empty =
    item.type === "message" ? { content: [] } : item.type === "reasoning" ? { summary: [], content: undefined } : {}
  yield ["response.output_item.added", { item: { ...item, ...empty } }]
  if (item.type === "message") {
    for (const delta of texts(item.content)
      .join("")
      .split(/(?<=\s)/)) {
      if (delta) yield ["response.output_text.delta", { item_id, content_index: 0, delta }]
    }
  } else if (item.type === "reasoning") {
    for (const [summary_index, delta] of texts(item.summary).entries()) {
      yield ["response.reasoning_summary_text.delta", { item_id, summary_index, delta }]
    }
    for (const [content_index, delta] of texts(item.content).entries()) {
      yield ["response.reasoning_text.delta", { item_id, content_index, delta }]
    }
  }
  yield ["response.output_item.done", { item }]
}
