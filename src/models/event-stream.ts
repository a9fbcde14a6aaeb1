// A POST that is answered with server-sent events. Node's own client takes a fraction of the CPU that `fetch` does.
import type { ClientRequest, IncomingMessage } from "node:http"
import { MAX_EVENT_SIZE, pastLimit } from "./response-limits.ts"

/** How long a server may take to end a response after its last event. */
const LINGER_MS = 1000
/** How much is read of an error response's body. */
export const MAX_ERROR_SIZE = 64 * 1024
/** What it costs to hold a line or a chunk, however short. It counts towards the size of the event. */
const PIECE_SIZE = 32

/** Throws if a header cannot be sent. Redirects are not followed. */
export function newPost(url: URL, headers: Record<string, string>): ClientRequest {
  const client = process.getBuiltinModule(url.protocol === "https:" ? "node:https" : "node:http")
  return client.request(url, { method: "POST", headers })
}

export const responseTo = (request: ClientRequest, body: string): Promise<IncomingMessage> =>
  new Promise((resolve, reject) => {
    request.on("error", reject).once("response", (response) => resolve(response.setEncoding("utf8")))
    request.end(body)
  })

/** The beginning of a response's body, or as much of it as came. */
export async function textOf(response: IncomingMessage): Promise<string> {
  let text = ""
  try {
    for await (const chunk of response) if ((text += chunk).length >= MAX_ERROR_SIZE) break
  } catch {
    // The status says enough.
  }
  return text
}

/** The `data` of each event, in the groups in which they arrive. Leaving the loop leaves the response open. */
export async function* eventData(response: IncomingMessage): AsyncGenerator<string[]> {
  let unfinished = ""
  let data: string[] = []
  let unfinishedSize = 0
  let dataSize = 0
  for await (const chunk of response.iterator({ destroyOnReturn: false }) as AsyncIterable<string>) {
    const lines = chunk.split("\n")
    unfinishedSize += lines[0]!.length + PIECE_SIZE
    if (dataSize + unfinishedSize > MAX_EVENT_SIZE) throw pastLimit("an event", `is over ${MAX_EVENT_SIZE} characters`)
    lines[0] = unfinished + lines[0]
    unfinished = lines.pop()!
    if (lines.length > 0) unfinishedSize = unfinished.length
    const events: string[] = []
    for (const line of lines) {
      if (line.startsWith("data:")) data.push(line.slice("data:".length).trim())
      // A part of a chunk keeps all of it in memory, so the lines between those of data count too.
      if (data.length > 0) dataSize += line.length + PIECE_SIZE
      if ((line !== "" && line !== "\r") || data.length === 0) continue
      events.push(data.join("\n"))
      data = []
      dataSize = 0
    }
    yield events
  }
}

/** Reads past the rest of a response, so that its connection can serve the next request. */
export function drain(response: IncomingMessage): void {
  if (!response.complete) {
    const timer = setTimeout(() => response.destroy(), LINGER_MS).unref()
    response.once("close", () => clearTimeout(timer))
  }
  response.resume()
}
