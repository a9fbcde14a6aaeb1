// The client's HTTP transport reads a body or an event of any length. This `fetch` gives it only what is within limits.
import type { FetchLike } from "@modelcontextprotocol/client"
import { createParser } from "eventsource-parser"
import { GrowingBuffer } from "../../protocol/growing-buffer.ts"
import { httpFetch } from "../../protocol/http.ts"
import { errorResponse, excessOfMessage, MAX_MESSAGE_BYTES, TOO_LARGE, withinLimits } from "./message-limits.ts"
import { readableResponse } from "./readable-response.ts"

export const limitedFetch: FetchLike = async (url, init) => {
  const response = await httpFetch(url, init)
  if (!response.body) return response
  const isEventStream = response.ok && /^\s*text\/event-stream/i.test(response.headers.get("content-type") ?? "")
  const body = isEventStream
    ? textUntilBroken(response.body).pipeThrough(limitedEvents(init?.body))
    : response.body.pipeThrough(limitedBody())
  return new Response(body, response)
}

/** A break ends the text like any other end. An error would discard the events that are still on their way. */
function textUntilBroken(body: ReadableStream<Uint8Array>): ReadableStream<string> {
  const { writable, readable } = new TextDecoderStream()
  body.pipeTo(writable, { preventAbort: true }).catch(() => writable.close().catch(() => {}))
  return readable
}

/** Gives the body once all of it is measured, and fails as soon as it is too large. */
function limitedBody(): TransformStream<Uint8Array, Uint8Array> {
  const received = new GrowingBuffer()
  return new TransformStream({
    transform(chunk) {
      if (received.append(chunk).length > MAX_MESSAGE_BYTES) throw new Error(`the result ${TOO_LARGE}`)
    },
    flush(output) {
      const body = received.take()
      const excess = excessOfMessage(body)
      if (excess) throw new Error(`the result ${excess}`)
      output.enqueue(Buffer.from(readableResponse(body.toString())))
    },
  })
}

/** An event that outgrows the limit ends its stream, with an error for the request that opened it. */
function limitedEvents(request: unknown): TransformStream<string, Uint8Array> {
  let output: TransformStreamDefaultController<Uint8Array>
  // On Node 20 a TextEncoderStream takes some 30 bytes of heap for each character.
  const write = (text: string): void => output.enqueue(Buffer.from(text))
  const send = (data: string, fields = ""): void => write(`${fields}data: ${data.replaceAll("\n", "\ndata: ")}\n\n`)
  const parser = createParser({
    maxBufferSize: MAX_MESSAGE_BYTES,
    onRetry: (retryMs) => write(`retry: ${retryMs}\n\n`),
    onEvent: ({ id, event = "message", data }) =>
      send(withinLimits(Buffer.from(data)) ?? "", `${id ? `id: ${id}\n` : ""}event: ${event}\n`),
    onError({ type }) {
      if (type !== "max-buffer-size-exceeded") return
      if (typeof request === "string") send(errorResponse((JSON.parse(request) as { id?: unknown }).id, TOO_LARGE))
      output.terminate()
    },
  })
  return new TransformStream({
    start: (controller) => void (output = controller),
    transform: (text) => parser.feed(text),
  })
}
