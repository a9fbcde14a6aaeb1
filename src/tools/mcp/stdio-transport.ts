// The client's own stdio transport ends only the process that it started, which leaves the real server behind a
// launcher such as npx running. This one ends the whole process group.
import { ReadBuffer, serializeMessage, type JSONRPCMessage, type Transport } from "@modelcontextprotocol/client"
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio"
import { messageOf } from "../../protocol/errors.ts"
import { ClippedText } from "../exec/clipped-text.ts"
import { startGroup, type ProcessGroup } from "../exec/process-group.ts"

/** How long a server has to leave by itself once its input is closed. */
const FAREWELL_MS = 250

export class StdioTransport implements Transport {
  onclose?: Transport["onclose"]
  onerror?: Transport["onerror"]
  onmessage?: Transport["onmessage"]
  /** What the server wrote to stderr, to explain a failure. */
  readonly log = new ClippedText(2000)
  readonly #buffer = new ReadBuffer()
  readonly #server: { argv: string[]; cwd: string; env?: Record<string, string> }
  #group: Promise<ProcessGroup> | undefined

  constructor(server: { argv: string[]; cwd: string; env?: Record<string, string> }) {
    this.#server = server
  }

  async start(): Promise<void> {
    const { argv, cwd, env } = this.#server
    this.#group = startGroup(argv, { cwd, env: { ...getDefaultEnvironment(), ...env } }, ({ stdout, stderr }) => {
      stdout.on("data", (chunk: Buffer) => this.#receive(chunk))
      stderr.setEncoding("utf8").on("data", (text: string) => this.log.append(text))
    })
    const { ended } = await this.#group
    void ended.then(() => this.onclose?.())
  }

  async send(message: JSONRPCMessage): Promise<void> {
    const { child } = await this.#group!
    await new Promise((resolve) => child.stdin.write(serializeMessage(message), resolve))
  }

  async close(): Promise<void> {
    const group = await this.#group?.catch(() => undefined)
    if (!group) return
    group.child.stdin.end()
    const timer = setTimeout(() => void group.end(), FAREWELL_MS)
    await group.ended
    clearTimeout(timer)
  }

  #receive(chunk: Buffer): void {
    try {
      this.#buffer.append(chunk)
    } catch (error) {
      // A message was too long, so its request can never be answered.
      this.log.append(messageOf(error))
      return void this.close()
    }
    for (;;) {
      try {
        const message = this.#buffer.readMessage()
        if (!message) return
        this.onmessage?.(message)
      } catch (error) {
        this.onerror?.(error as Error)
      }
    }
  }
}
