// The MCP servers that a client asks for when it opens a thread, as editors do. They are not stored: as with Codex,
// the client names them again when it resumes.
import type { RequestedMcp } from "../app-server/setup.ts"
import { messageOf } from "../protocol/errors.ts"
import { providerOf, type OpenTools, type ToolSource, type ToolSourceHost } from "../tools/handler.ts"
import { mcpServerOf } from "./agent.ts"
import { mcpServersIn } from "./config.ts"

type Opener = (host: ToolSourceHost) => Promise<OpenTools | undefined>

/** A server that config.toml has under the same name stays as it is there. */
export function requestedMcpServers(configured: readonly string[]): RequestedMcp & ToolSource {
  const byThread = new Map<string, Opener[]>()
  return {
    parse(config) {
      const servers = Object.entries(mcpServersIn(config))
        .filter(([name, { enabled }]) => enabled && !configured.includes(name))
        .map(([name, server]) => ({ name, source: providerOf(mcpServerOf(server)) as ToolSource }))
      return (threadId, report) => {
        const openers = servers.map(({ name, source }): Opener => async (host) => {
          try {
            const opened = await source.open({ ...host, name })
            report(name, null)
            return opened
          } catch (error) {
            report(name, messageOf(error))
            return undefined
          }
        })
        byThread.set(threadId, openers)
      }
    },
    forget: (threadId) => void byThread.delete(threadId),
    async open(host) {
      const opened = await Promise.all(byThread.get(host.threadId)?.map((open) => open(host)) ?? [])
      return {
        handlers: () => opened.flatMap((tools) => tools?.handlers() ?? []),
        async close() {
          await Promise.all(opened.map(async (tools) => tools?.close()))
        },
      }
    },
  }
}
