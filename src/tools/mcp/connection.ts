// One session with an MCP server. This module loads the official client, so it is imported only when needed.
import { resolve } from "node:path"
import {
  Client,
  StreamableHTTPClientTransport,
  type CallToolResult,
  type ElicitResult,
  type Tool as McpTool,
} from "@modelcontextprotocol/client"
import { messageOf } from "../../protocol/errors.ts"
import { excessOf, VALUE_LIMITS } from "../../protocol/json-limits.ts"
import type { JsonObject } from "../../protocol/json.ts"
import { LONGEST_TIMER_MS } from "../builtin/function-tool.ts"
import { limitedFetch } from "./limited-fetch.ts"
import { MAX_MESSAGE_BYTES, TOO_LARGE } from "./message-limits.ts"
import type { McpSettings } from "./options.ts"
import { StdioTransport } from "./stdio-transport.ts"

/** How long an HTTP server has to acknowledge the session's end. */
const FAREWELL_MS = 1000

export interface Connection {
  /** False once the server has gone, or has forgotten the session. */
  isOpen(): boolean
  call(tool: string, input: JsonObject, signal: AbortSignal): Promise<CallToolResult>
  close(): Promise<void>
}

interface ConnectionHost {
  cwd: string
  signal: AbortSignal
  onTools(tools: McpTool[]): void
  elicit(request: JsonObject): Promise<ElicitResult>
}

/** The client gathers all pages of a list before it shows any, so they are measured together as they come. */
function limitToolList(client: Client): void {
  type Send = (request: { method: string; params?: { cursor?: unknown } }, ...rest: unknown[]) => Promise<unknown>
  const send = client.request.bind(client) as Send
  let pages = ""
  const limited: Send = async (request, ...rest) => {
    const result = await send(request, ...rest)
    if (request.method !== "tools/list") return result
    pages = (request.params?.cursor === undefined ? "" : pages) + JSON.stringify(result)
    const excess = pages.length > MAX_MESSAGE_BYTES ? TOO_LARGE : excessOf(pages, VALUE_LIMITS)
    if (excess || (result as { nextCursor?: unknown }).nextCursor === undefined) pages = ""
    if (excess) throw new Error(`its list of tools ${excess}`)
    return result
  }
  client.request = limited as Client["request"]
}

export async function connect(settings: McpSettings, host: ConnectionHost): Promise<Connection> {
  const transport =
    "url" in settings
      ? new StreamableHTTPClientTransport(new URL(settings.url), {
          requestInit: { headers: settings.headers },
          fetch: limitedFetch,
        })
      : new StdioTransport({
          argv: [settings.command, ...settings.args],
          cwd: resolve(host.cwd, settings.cwd ?? ""),
          env: settings.env,
        })
  const client = new Client(
    { name: "threadloom", version: "1" },
    {
      capabilities: { elicitation: { form: {}, url: {} } },
      // Probing for a newer protocol can end an older stdio server; over HTTP it costs one request.
      versionNegotiation: { mode: "url" in settings ? "auto" : "legacy" },
      listChanged: { tools: { debounceMs: 0, onChanged: (_error, tools) => tools && host.onTools(tools) } },
      logger: {},
    },
  )
  limitToolList(client)
  client.setRequestHandler("elicitation/create", ({ params }) => host.elicit({ mode: "form", ...params } as JsonObject))

  let open = true
  client.onclose = () => (open = false)
  const explain = (cause: unknown): Error => {
    const log = transport instanceof StdioTransport && !open ? transport.log.toString().trim() : ""
    const reason = cause instanceof Error && cause.cause instanceof Error ? ` (${cause.cause.message})` : ""
    return new Error(`${messageOf(cause)}${reason}${log && `; the server wrote: ${log}`}`, { cause })
  }
  async function close(): Promise<void> {
    open = false
    if (transport instanceof StreamableHTTPClientTransport) {
      const timer = setTimeout(() => void transport.close(), FAREWELL_MS)
      await transport.terminateSession().catch(() => {})
      clearTimeout(timer)
    }
    await client.close()
    await transport.close()
  }

  // Not every step of the client's handshake heeds a signal or a timeout, but each ends with the transport.
  let timedOut = false
  const disconnect = (): void => void transport.close()
  const deadline = setTimeout(() => {
    timedOut = true
    disconnect()
  }, settings.startupTimeoutMs)
  host.signal.addEventListener("abort", disconnect)
  try {
    host.signal.throwIfAborted()
    const limits = { signal: host.signal, timeout: LONGEST_TIMER_MS }
    await client.connect(transport, limits)
    if (client.getServerCapabilities()?.tools) host.onTools((await client.listTools(undefined, limits)).tools)
  } catch (error) {
    clearTimeout(deadline)
    await close()
    throw explain(timedOut ? `it did not start within ${settings.startupTimeoutMs} ms` : error)
  } finally {
    clearTimeout(deadline)
    host.signal.removeEventListener("abort", disconnect)
  }
  return {
    isOpen: () => open,
    close,
    call: (name, input, signal) =>
      client.callTool({ name, arguments: input }, { signal, timeout: LONGEST_TIMER_MS }).catch((error: unknown) => {
        if ((error as { status?: unknown } | null)?.status === 404) open = false
        throw explain(error)
      }),
  }
}
