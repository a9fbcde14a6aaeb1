// The client's own stdio transport ends only the process that it started, which leaves the real server behind a
// launcher such as npx running. This one ends the whole process group.
import { deserializeMessage, serializeMessage, type JSONRPCMessage, type Transport } from "@modelcontextprotocol/client"
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio"
import { ClippedText } from "../exec/clipped-text.ts"
import { startGroup, type ProcessGroup } from "../exec/process-group.ts"
import { GrowingBuffer } from "./growing-buffer.ts"
import { withinLimits } from "./message-limits.ts"

/** How long a server has to leave by itself once its input is closed. */
const FAREWELL_MS = 250
/** A message that is too large is still read to its end, where its id may be. Past this, its line counts as endless. */
const MAX_LINE_BYTES = 64 * 1024 * 1024

export class StdioTransport implements Transport {
  onclose?: Transport["onclose"]
  onerror?: Transport["onerror"]
  onmessage?: Transport["onmessage"]
  /** What the server wrote to stderr, to explain a failure. */
  readonly log = new ClippedText(2000)
  /** The line that has not ended yet. */
  readonly #begun = new GrowingBuffer()
  readonly #server: { argv: string[]; cwd: string; env?: Record<string, string> }
  #group: Promise<ProcessGroup> | undefined

  constructor(server: { argv: string[]; cwd: string; env?: Record<string, string> }) {
    this.#server = server
  }

  async start(): Promise<void> {
    const { argv, cwd, env } = this.#server
    // Only the outermost bash reads `.bashrc` for a socket, so SHLVL keeps its secrets from a server behind `bash -c`.
    const variables = { ...getDefaultEnvironment(), SHLVL: "1", ...env }
    this.#group = startGroup(argv, { cwd, env: variables, stdin: "pipe" }, ({ stdout, stderr }) => {
      stdout.on("data", (chunk: Buffer) => {
        this.#receive(chunk)
        if (this.#begun.length <= MAX_LINE_BYTES) return
        // No later message could be told from the rest of this line.
        this.log.append(`a line of more than ${MAX_LINE_BYTES / 2 ** 20} MB`)
        this.#begun.take()
        stdout.destroy()
        void this.close()
      })
      stderr.setEncoding("utf8").on("data", (text: string) => this.log.append(text))
    })
    const { ended } = await this.#group
    void ended.then(() => this.onclose?.())
  }

  async send(message: JSONRPCMessage): Promise<void> {
    const { child } = await this.#group!
    await new Promise((resolve) => child.stdin!.write(serializeMessage(message), resolve))
  }

  async close(): Promise<void> {
    const group = await this.#group?.catch(() => undefined)
    if (!group) return
    group.child.stdin!.end()
    const timer = setTimeout(() => void group.end(), FAREWELL_MS)
    await group.ended
    clearTimeout(timer)
  }

  #receive(chunk: Buffer): void {
    for (let feed = chunk.indexOf("\n"); feed >= 0; feed = chunk.indexOf("\n")) {
      const line = this.#begun.append(chunk.subarray(0, feed)).take()
      chunk = chunk.subarray(feed + 1)
      try {
        this.onmessage?.(deserializeMessage(withinLimits(line) ?? ""))
      } catch (error) {
        // Servers print banners and logs between their messages.
        this.onerror?.(error as Error)
      }
    }
    this.#begun.append(chunk)
  }
}
