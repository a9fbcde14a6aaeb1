// The tools of an MCP server, offered to the model in the namespace `mcp__<name>`.
import type { Tool as McpTool } from "@modelcontextprotocol/client"
import { providerName } from "../../models/tool-name.ts"
import { durationOf } from "../../history/codec/spelling.ts"
import { messageOf } from "../../protocol/errors.ts"
import type { JsonObject } from "../../protocol/json.ts"
import type { McpToolCallItem } from "../../protocol/turn-item.ts"
import { argumentsOf } from "../call-item.ts"
import { digestOf } from "../digest.ts"
import { sealed, type Prepared, type Tool, type ToolHandler, type ToolInvocation, type ToolResult } from "../handler.ts"
import { settingsOf, type McpServerOptions, type McpSettings } from "./options.ts"
import { clipped, outputOf, storedResult } from "./result.ts"
import { openSession, type Session } from "./session.ts"

interface Server {
  name: string
  settings: McpSettings
  session: Session
}

export function mcpServer(options: McpServerOptions): Tool {
  const settings = settingsOf(options)
  return sealed({
    async open(host) {
      const session = await openSession(settings, host)
      return {
        handlers: () =>
          session
            .tools()
            .filter(({ name }) => (settings.tools?.includes(name) ?? true) && !settings.withoutTools.includes(name))
            .map((tool) => handlerOf(tool, { name: host.name, settings, session })),
        close: () => session.close(),
      }
    },
  })
}

function handlerOf(tool: McpTool, server: Server): ToolHandler {
  const { $schema: _, ...schema } = tool.inputSchema
  return {
    spec: {
      type: "function",
      name: providerName(tool.name),
      description: tool.description ?? "",
      // Providers refuse an object schema without properties.
      parameters: { properties: {}, ...schema } as JsonObject,
      strict: false,
    },
    namespace: providerName(`mcp__${server.name}`),
    deferred: server.settings.deferred,
    prepare: (invocation) => prepareCall(tool, server, invocation),
  }
}

async function prepareCall(
  { name, annotations }: McpTool,
  server: Server,
  invocation: ToolInvocation,
): Promise<Prepared> {
  const { needsApproval, answerTimeoutMs: timeoutMs } = server.settings
  const input = argumentsOf(invocation.call) as JsonObject
  if (typeof input !== "object" || input === null || Array.isArray(input)) {
    throw new Error("the arguments must be a JSON object")
  }
  const readOnly = annotations?.readOnlyHint === true
  const item: McpToolCallItem = {
    type: "McpToolCall",
    id: invocation.call.callId,
    server: server.name,
    tool: name,
    arguments: input,
    readOnlyHint: annotations?.readOnlyHint,
    status: "inProgress",
  }
  const asks =
    typeof needsApproval === "function"
      ? await needsApproval({
          tool: name,
          input,
          readOnly,
          settings: invocation.context,
          metadata: invocation.metadata,
        })
      : needsApproval
  return {
    item,
    ...(asks && { approval: { input, reason: null, scope: digestOf([server.name, name, input]), timeoutMs } }),
    repeatable: readOnly,
    async run(): Promise<ToolResult> {
      const startedAtMs = performance.now()
      const ended = (fields: Partial<McpToolCallItem>): McpToolCallItem => ({
        ...item,
        ...fields,
        duration: durationOf(performance.now() - startedAtMs),
      })
      try {
        const result = await server.session.call(name, input, invocation)
        const status = result.isError ? "failed" : "completed"
        return { output: outputOf(result), item: ended({ status, result: storedResult(result) }) }
      } catch (error) {
        const message = clipped(messageOf(error))
        return { output: `The call failed: ${message}`, item: ended({ status: "failed", error: { message } }) }
      }
    },
  }
}
