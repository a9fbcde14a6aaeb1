// The MCP servers that a client asks for when it opens a thread, as editors do. They are not stored: as with Codex,
// the client names them again when it resumes.
import type { RequestedMcp } from "../app-server/setup.ts"
import { InvalidInput, messageOf } from "../protocol/errors.ts"
import { providerOf, type OpenTools, type ToolSource, type ToolSourceHost } from "../tools/handler.ts"
import { mcpServerOf } from "./agent.ts"
import { type McpConfig, mcpServersIn } from "./config.ts"

type Opener = (host: ToolSourceHost) => Promise<OpenTools | undefined>

/** Only the host says where the values of its variables go. */
function sourceOf(name: string, server: McpConfig): ToolSource {
  const { env_vars, bearer_token_env_var, env_http_headers = {} } = server
  const variable = env_vars[0] ?? bearer_token_env_var ?? Object.values(env_http_headers)[0]
  if (variable === undefined) return providerOf(mcpServerOf(server)) as ToolSource
  throw new InvalidInput({
    field: `config.mcp_servers.${name}`,
    problem: `a request cannot read the server's variable ${variable}. Give the value, or name the MCP server in config.toml`,
  })
}

/** A server that config.toml has under the same name stays as it is there. */
export function requestedMcpServers(configured: readonly string[]): RequestedMcp & ToolSource {
  const byThread = new Map<string, Opener[]>()
  return {
    parse(config) {
      const servers = Object.entries(mcpServersIn(config))
        .filter(([name, { enabled }]) => enabled && !configured.includes(name))
        .map(([name, server]) => ({ name, source: sourceOf(name, server) }))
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
        const earlier = byThread.get(threadId)
        byThread.set(threadId, openers)
        return () => (earlier ? byThread.set(threadId, earlier) : byThread.delete(threadId))
      }
    },
    forget: (threadId) => void byThread.delete(threadId),
    async open(host) {
      const opened = await Promise.all(byThread.get(host.threadId)?.map((open) => open(host)) ?? [])
      return {
        handlers: async (turnId) =>
          (await Promise.all(opened.map(async (tools) => tools?.handlers(turnId) ?? []))).flat(),
        async close() {
          await Promise.all(opened.map(async (tools) => tools?.close()))
        },
      }
    },
  }
}
