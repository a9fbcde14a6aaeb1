// Requests and responses, for both protocols.
import type * as z from "zod"
import { messageOf } from "../protocol/errors.ts"
import { excessOf, MESSAGE_LIMITS } from "../protocol/json-limits.ts"
import { parse } from "../protocol/parse.ts"
import { explained, Refusal } from "./errors.ts"
import type { FetchHandler, Served } from "./options.ts"

/** Proxies close a connection that stays silent. */
const HEARTBEAT_MS = 15_000

export const NO_STORE = { "cache-control": "no-store", "x-content-type-options": "nosniff" }

export const noContent = (): Response => new Response(null, { status: 204, headers: NO_STORE })

export const guarded =
  (served: Served, handle: FetchHandler): FetchHandler =>
  (request) =>
    handle(request).catch((error: unknown) => {
      // Nobody reads the answer, and a client that leaves is no failure.
      if (request.signal.aborted) return noContent()
      const { status, text } = explained(served, error)
      return new Response(text, { status, headers: NO_STORE })
    })

/** The last two parts of the path, so that any prefix will do. */
export function routeOf({ method, url }: Request): { route: string; chatId: string } {
  const [chatId = "", action] = new URL(url).pathname.split("/").slice(-2)
  return { route: `${method} ${action}`, chatId }
}

export function checked<Value>(schema: z.ZodType<Value>, given: unknown, name: string): Value {
  try {
    return parse(schema, given, name)
  } catch (error) {
    throw new Refusal(400, messageOf(error))
  }
}

/** Only JSON is taken, which another site cannot post without asking the server first. */
export async function bodyOf({ maxBodyBytes }: Served, request: Request): Promise<unknown> {
  if (request.method !== "POST") throw new Refusal(404, "There is nothing at this address.")
  if (!/^application\/json\b/i.test(request.headers.get("content-type") ?? ""))
    throw new Refusal(415, "The body must be application/json.")
  const chunks: Uint8Array[] = []
  let bytes = 0
  for await (const chunk of (request.body ?? []) as AsyncIterable<Uint8Array>) {
    bytes += chunk.length
    if (bytes > maxBodyBytes) throw new Refusal(413, `The body is larger than ${maxBodyBytes} bytes.`)
    chunks.push(chunk)
  }
  const text = new TextDecoder().decode(Buffer.concat(chunks))
  const excess = excessOf(text, MESSAGE_LIMITS)
  if (excess) throw new Refusal(413, `The body ${excess}.`)
  try {
    return JSON.parse(text)
  } catch {
    throw new Refusal(400, "The body is not JSON.")
  }
}

/** Server-Sent Events. A string goes as it is, and anything else as JSON. The signal aborts when the client has left. */
export function eventStream(
  request: Request,
  eventsOf: (signal: AbortSignal) => AsyncGenerator<object | string, void>,
  headers: Record<string, string> = {},
): Response {
  const cancelled = new AbortController()
  const signal = AbortSignal.any([request.signal, cancelled.signal])
  const events = eventsOf(signal)
  const frames = new ReadableStream<string>({
    async pull(stream) {
      const beat = (): unknown => !cancelled.signal.aborted && stream.desiredSize! > 0 && stream.enqueue(":\n\n")
      const heartbeat = setInterval(beat, HEARTBEAT_MS)
      const { done, value } = await events.next().finally(() => clearInterval(heartbeat))
      if (cancelled.signal.aborted) return
      if (done) stream.close()
      else stream.enqueue(`data: ${typeof value === "string" ? value : JSON.stringify(value)}\n\n`)
    },
    async cancel() {
      cancelled.abort()
      await events.return()
    },
  })
  return new Response(frames.pipeThrough(new TextEncoderStream()), {
    headers: { ...NO_STORE, "content-type": "text/event-stream", "x-accel-buffering": "no", ...headers },
  })
}
