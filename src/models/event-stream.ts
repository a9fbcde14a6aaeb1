// A POST that is answered with server-sent events. Node's own client takes a fraction of the CPU that `fetch` does.
import type { ClientRequest, IncomingMessage } from "node:http"

/** How long a server may take to end a response that has said all that it had to say. */
const LINGER_MS = 1000
const MAX_TEXT_CHARACTERS = 64 * 1024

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
    for await (const chunk of response) if ((text += chunk).length >= MAX_TEXT_CHARACTERS) break
  } catch {
    // The status says enough.
  }
  return text
}

/** The `data` of each event, in the groups in which they arrive. Leaving the loop leaves the response open. */
export async function* eventData(response: IncomingMessage): AsyncGenerator<string[]> {
  let unfinished = ""
  let data: string[] = []
  for await (const chunk of response.iterator({ destroyOnReturn: false }) as AsyncIterable<string>) {
    const lines = chunk.split("\n")
    lines[0] = unfinished + lines[0]
    unfinished = lines.pop()!
    const events: string[] = []
    for (const line of lines) {
      if (line.startsWith("data:")) data.push(line.slice("data:".length).trim())
      if ((line !== "" && line !== "\r") || data.length === 0) continue
      events.push(data.join("\n"))
      data = []
    }
    yield events
  }
}

/** Reads past the rest of a response, so that its connection can serve the next request. */
export function letEnd(response: IncomingMessage): void {
  if (!response.complete) {
    const timer = setTimeout(() => response.destroy(), LINGER_MS).unref()
    response.once("close", () => clearTimeout(timer))
  }
  response.resume()
}
