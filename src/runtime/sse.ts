// A thread's events as Server-Sent Events.
import type { ThreadId } from "../protocol/ids.ts"
import type { ThreadEvent } from "../protocol/thread-event.ts"
import type { SseRequest } from "./api.ts"
import type { Core } from "./core.ts"
import { checkedSequence } from "./cursors.ts"
import { headerOf } from "./headers.ts"
import { run } from "./stores.ts"

/** Proxies close a connection that stays silent. */
const HEARTBEAT_MS = 15_000

/** Only a durable event has an id, so a client that reconnects goes on from the last one of those. */
const frameOf = (event: ThreadEvent): string =>
  `${event.cursor ? `id: ${event.cursor}\n` : ""}data: ${JSON.stringify(event)}\n\n`

export async function sse(core: Core, threadId: ThreadId, request: SseRequest): Promise<Response> {
  const after = headerOf(request.headers ?? {}, "last-event-id")
  // An unknown thread or cursor is the caller's to answer, with a status, before any byte is sent.
  const store = core.stores.of(threadId)
  await run(store.activity(threadId))
  if (after) await run(checkedSequence(store, threadId, after))
  const events = core.placement.host.threadEvents(threadId, { after, signal: request.signal })
  let heartbeat: NodeJS.Timeout | undefined
  const frames = new ReadableStream<string>({
    start: (stream) => stream.enqueue(":\n\n"),
    async pull(stream) {
      heartbeat = setInterval(() => (stream.desiredSize ?? 0) > 0 && stream.enqueue(":\n\n"), HEARTBEAT_MS).unref()
      try {
        const next = await events.next()
        if (next.done) stream.close()
        else stream.enqueue(frameOf(next.value))
      } catch (error) {
        if (!request.signal?.aborted) throw error
        stream.close()
      } finally {
        clearInterval(heartbeat)
      }
    },
    async cancel() {
      clearInterval(heartbeat)
      await events.return?.()
    },
  })
  const headers = { "content-type": "text/event-stream", "cache-control": "no-cache" }
  return new Response(frames.pipeThrough(new TextEncoderStream()), { headers })
}
