// A thread's use of one MCP server: the connection, made again when it is lost, and what the server offers.
import { setTimeout as sleep } from "node:timers/promises"
import type { CallToolResult } from "@modelcontextprotocol/client"
import { messageOf } from "../../protocol/errors.ts"
import type { TurnId } from "../../protocol/ids.ts"
import type { JsonObject } from "../../protocol/json.ts"
import type { ToolInvocation, ToolSourceHost } from "../handler.ts"
import type { Connection, Listing } from "./connection.ts"
import { outcomeOf } from "./failure.ts"
import type { McpSettings } from "./options.ts"
import { runningCalls } from "./running-calls.ts"

/** How long a turn waits for a list that the server has not said is changed. */
const RECHECK_WAIT_MS = 2000

export interface Session {
  /** Takes in each change that the server has announced so far. The same object while nothing was listed anew. */
  listing(turnId: TurnId): Promise<Listing>
  call(tool: string, input: JsonObject, invocation: ToolInvocation): Promise<CallToolResult>
  close(): Promise<void>
}

export async function openSession(settings: McpSettings, host: ToolSourceHost): Promise<Session> {
  const { connect } = await import("./connection.ts")
  const closing = new AbortController()
  const signal = AbortSignal.any([host.signal, closing.signal])
  const calls = runningCalls(settings, host)
  let hasChanged = false
  let hasFailedToList = false
  let lastTurnId: TurnId | undefined
  let relisting = Promise.resolve()

  const dial = (): Promise<Connection> =>
    connect(settings, {
      cwd: host.cwd,
      signal,
      elicit: calls.elicit,
      warn: host.warn,
      onToolsChanged: () => (hasChanged = true),
    })
  let current = await dial()
  let redialing: Promise<Connection> | undefined
  /** Connections that were replaced, and stay until their calls have ended. */
  const draining = new Set<Connection>()

  async function redial(): Promise<Connection> {
    const old = current
    draining.add(old)
    void old.drain().then(() => draining.delete(old))
    return (current = await dial())
  }

  function connection(): Connection | Promise<Connection> {
    signal.throwIfAborted()
    return current.isOpen() ? current : (redialing ??= redial().finally(() => (redialing = undefined)))
  }

  /** A request that met an expired session was not taken, so it is sent once more in a new one. */
  async function request<T>(send: (server: Connection) => Promise<T>): Promise<T> {
    try {
      return await send(await connection())
    } catch (error) {
      if (outcomeOf(error) !== "sessionExpired") throw error
      return send(await connection())
    }
  }

  async function relist(): Promise<void> {
    const before = current
    hasFailedToList = false
    try {
      // A new connection has just listed its tools.
      await request(async (server) => server === before && server.list())
    } catch (error) {
      hasFailedToList = true
      if (!signal.aborted) host.warn(`${host.name} keeps its earlier list of tools: ${messageOf(error)}`)
    }
  }

  return {
    async listing(turnId) {
      const isNewTurn = turnId !== (lastTurnId ?? turnId)
      lastTurnId = turnId
      if (isNewTurn && current.hasLostSubscription()) void current.drain()
      if (hasChanged) {
        hasChanged = false
        relisting = relisting.then(relist)
      } else if (isNewTurn && ("url" in settings || hasFailedToList)) {
        // Over HTTP an announcement can be missed, and a server that was deployed anew makes none.
        const recheck = Promise.race([relist(), sleep(RECHECK_WAIT_MS, undefined, { ref: false })])
        relisting = relisting.then(() => recheck)
      }
      await relisting
      return current.listing()
    },
    call: (tool, input, invocation) =>
      request((server) => calls.run(invocation, (options) => server.call(tool, input, options))),
    async close() {
      closing.abort()
      await redialing?.catch(() => {})
      await Promise.all([current, ...draining].map((server) => server.close()))
    },
  }
}
