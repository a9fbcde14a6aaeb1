// What `app-server --inspect` serves beside the protocol.
import { inspector, serveConsole, serveRelay, type Inspector, type LocalServer } from "../inspect/index.ts"
import type { Runtime } from "../runtime/api.ts"
import { warn } from "./terminal.ts"

export class Inspection {
  readonly inspector: Inspector = inspector()
  readonly #servers: LocalServer[] = []

  async serve(
    runtime: Runtime,
    { readOnly, inspectText }: { readOnly?: boolean; inspectText?: boolean },
  ): Promise<void> {
    const allow = readOnly ? [] : undefined
    this.#announce("console", await serveConsole(runtime, { inspector: this.inspector, allow }))
    this.#announce("Stately inspector", await serveRelay(this.inspector, { includeText: inspectText }))
  }

  async close(): Promise<void> {
    await Promise.all(this.#servers.map((server) => server.close()))
  }

  #announce(name: string, server: LocalServer): void {
    this.#servers.push(server)
    warn(`threadloom: ${name} at ${server.url}`)
  }
}
