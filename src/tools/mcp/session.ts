// A thread's use of one MCP server: the connection, made again when it is lost, and the calls in flight.
import type { CallToolResult, ElicitResult, Tool as McpTool } from "@modelcontextprotocol/client"
import type { JsonObject } from "../../protocol/json.ts"
import { storableJson } from "../bounded-json.ts"
import type { ToolInvocation, ToolSourceHost } from "../handler.ts"
import type { Connection } from "./connection.ts"
import type { McpSettings } from "./options.ts"

/** Each open question is held in memory, and is meant for a person to read. */
const MAX_OPEN_QUESTIONS = 100
const MAX_QUESTION_CHARS = 100_000

export interface Session {
  tools(): readonly McpTool[]
  call(tool: string, input: JsonObject, invocation: ToolInvocation): Promise<CallToolResult>
  close(): Promise<void>
}

export async function openSession(settings: McpSettings, host: ToolSourceHost): Promise<Session> {
  const { connect } = await import("./connection.ts")
  const { callTimeoutMs, answerTimeoutMs } = settings
  const closing = new AbortController()
  const deadlines = new Map<ToolInvocation, NodeJS.Timeout>()
  let tools: readonly McpTool[] = []
  let openQuestions = 0

  /** The protocol does not say which call a question belongs to, so it goes with the latest. */
  async function elicit(request: JsonObject): Promise<ElicitResult> {
    if (storableJson(request).length > MAX_QUESTION_CHARS) {
      throw new Error(`it is longer than ${MAX_QUESTION_CHARS} characters`)
    }
    if (openQuestions >= MAX_OPEN_QUESTIONS) throw new Error(`${MAX_OPEN_QUESTIONS} questions are open already`)
    const asker = [...deadlines.keys()].at(-1) ?? host
    openQuestions += 1
    try {
      const answer = await asker.ask({ kind: "elicitation", server: host.name, request }, answerTimeoutMs)
      if (answer?.action !== "accept") return { action: answer?.action ?? "cancel" }
      return { action: "accept", content: (answer.content ?? undefined) as ElicitResult["content"] }
    } finally {
      openQuestions -= 1
      for (const deadline of deadlines.values()) deadline.refresh()
    }
  }

  const signal = AbortSignal.any([host.signal, closing.signal])
  const dial = (): Promise<Connection> =>
    connect(settings, { cwd: host.cwd, signal, elicit, onTools: (listed) => (tools = listed) })
  let current = await dial()
  let redialing: Promise<Connection> | undefined

  function connection(): Connection | Promise<Connection> {
    signal.throwIfAborted()
    if (current.isOpen()) return current
    return (redialing ??= current
      .close()
      .then(async () => (current = await dial()))
      .finally(() => (redialing = undefined)))
  }

  return {
    tools: () => tools,
    async call(tool, input, invocation) {
      const server = await connection()
      const stop = new AbortController()
      const expire = (): void => {
        if (openQuestions === 0) stop.abort(new Error(`the server did not answer within ${callTimeoutMs} ms`))
      }
      deadlines.set(invocation, setTimeout(expire, callTimeoutMs))
      try {
        return await server.call(tool, input, AbortSignal.any([invocation.signal, stop.signal]))
      } finally {
        clearTimeout(deadlines.get(invocation))
        deadlines.delete(invocation)
      }
    },
    async close() {
      closing.abort()
      await redialing?.catch(() => {})
      await current.close()
    },
  }
}
