// The client's own stdio transport ends only the process that it started, which leaves the real server behind a
// launcher such as npx running. This one ends the whole process group.
import { deserializeMessage, serializeMessage, type JSONRPCMessage, type Transport } from "@modelcontextprotocol/client"
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio"
import { LineSplitter } from "../../protocol/line-splitter.ts"
import { ClippedText } from "../exec/clipped-text.ts"
import { startGroup, type ProcessGroup } from "../exec/process-group.ts"
import { withinLimits } from "./message-limits.ts"

/** How long a server has to exit by itself once its input is closed. */
const EXIT_GRACE_MS = 250
/** A message that is too large is still read to its end, where its id may be. Past this, its line counts as endless. */
const MAX_LINE_BYTES = 64 * 1024 * 1024

export class StdioTransport implements Transport {
  onclose?: Transport["onclose"]
  onerror?: Transport["onerror"]
  onmessage?: Transport["onmessage"]
  /** What the server wrote to stderr, to explain a failure. */
  readonly log = new ClippedText(2000)
  readonly #server: { argv: string[]; cwd: string; env?: Record<string, string> }
  #group: Promise<ProcessGroup> | undefined

  constructor(server: { argv: string[]; cwd: string; env?: Record<string, string> }) {
    this.#server = server
  }

  async start(): Promise<void> {
    const { argv, cwd, env } = this.#server
    // Only the outermost bash reads `.bashrc` for a socket, so SHLVL keeps its secrets from a server behind `bash -c`.
    const variables = { ...getDefaultEnvironment(), SHLVL: "1", ...env }
    const lines = new LineSplitter(MAX_LINE_BYTES)
    this.#group = startGroup({ argv, cwd, env: variables }, "pipe", ({ stdout, stderr }) => {
      stdout.on("data", (chunk: Buffer) => {
        for (const line of lines.push(chunk)) {
          if (line !== "oversized") this.#receive(line)
          else {
            // The line's id is unknown, so its call can only be failed by closing the connection.
            this.log.append(`a line of more than ${MAX_LINE_BYTES / 2 ** 20} MB`)
            stdout.destroy()
            return void this.close()
          }
        }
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
    const timer = setTimeout(() => void group.end(), EXIT_GRACE_MS)
    await group.ended
    clearTimeout(timer)
  }

  #receive(line: Buffer): void {
    try {
      this.onmessage?.(deserializeMessage(withinLimits(line) ?? ""))
    } catch (error) {
      // Servers print banners and logs between their messages.
      this.onerror?.(error as Error)
    }
  }
}
