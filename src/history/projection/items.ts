// From an item as the log stores it to the item that clients see. turn-items.ts goes the other way.
import type { CoreWebSearchAction } from "../../protocol/response-item.ts"
import type {
  CollabAgentState,
  CommandAction,
  Declined,
  FileUpdateChange,
  ThreadItem,
  ThreadItemOf,
  WebSearchAction,
} from "../../protocol/thread-item.ts"
import type {
  CommandExecutionItem,
  CoreAgentStatus,
  ExtensionItem,
  FileChange,
  McpToolCallItem,
  ParsedCommand,
  TurnItem,
} from "../../protocol/turn-item.ts"
import { hideSecrets, showCommand } from "../codec/command-text.ts"
import { resolvePath, toPath } from "../codec/paths.ts"
import { reviewText } from "./review-text.ts"
import { camel, mapValues, toMs } from "../codec/spelling.ts"
import { toUserInput } from "../codec/user-input.ts"

/** These fields are Threadloom's own, and only the items that need them have them. */
export const speakerOf = ({
  agent,
  model,
}: {
  agent?: string
  model?: string
}): { agent?: string; model?: string } => ({
  ...(agent !== undefined && { agent }),
  ...(model !== undefined && { model }),
})
export const declinedOf = ({ declined }: { declined?: Declined }): { declined?: Declined } =>
  declined ? { declined } : {}

export function toThreadItem(item: TurnItem): ThreadItem {
  const { id } = item
  switch (item.type) {
    case "UserMessage": {
      const content = item.content.flatMap((input) => toUserInput(input) ?? [])
      return { type: "userMessage", id, clientId: item.client_id ?? null, content }
    }
    case "HookPrompt":
      return { type: "hookPrompt", id, fragments: item.fragments }
    case "AgentMessage": {
      const citation = item.memory_citation
      return {
        type: "agentMessage",
        id,
        text: item.content.map(({ text }) => text).join(""),
        phase: item.phase ?? null,
        memoryCitation: citation ? { entries: citation.entries, threadIds: citation.rolloutIds } : null,
        delivery: item.delivery ?? null,
        ...speakerOf(item),
      }
    }
    case "FunctionCallOutput":
      return { type: "functionCallOutput", id, name: item.name, namespace: item.namespace ?? null, output: item.output }
    case "Plan":
      return { type: "plan", id, text: item.text }
    case "Reasoning":
      return { type: "reasoning", id, summary: item.summary_text, content: item.raw_content ?? [] }
    case "CommandExecution":
      return commandExecution(item)
    case "DynamicToolCall":
      return {
        type: "dynamicToolCall",
        id,
        namespace: item.namespace ?? null,
        tool: item.tool,
        arguments: item.arguments,
        status: item.declined ? "declined" : camel(item.status),
        ...declinedOf(item),
        contentItems: item.content_items ?? null,
        success: item.success ?? null,
        durationMs: toMs(item.duration),
      }
    case "CollabAgentToolCall":
      return {
        type: "collabAgentToolCall",
        id,
        tool: camel(item.tool),
        status: camel(item.status),
        senderThreadId: item.sender_thread_id,
        receiverThreadIds: item.receiver_thread_ids ?? [],
        prompt: item.prompt ?? null,
        model: item.model ?? null,
        reasoningEffort: item.reasoning_effort ?? null,
        agentsStates: mapValues(item.agents_states ?? {}, agentState),
      }
    case "SubAgentActivity": {
      const {
        kind,
        agent_thread_id: agentThreadId,
        agent_path: agentPath,
        model,
        reasoning_effort: reasoningEffort,
      } = item
      const settings = { ...(model != null && { model }), ...(reasoningEffort != null && { reasoningEffort }) }
      return { type: "subAgentActivity", id, kind, agentThreadId, agentPath, ...settings }
    }
    case "WebSearch": {
      const action = searchAction(item.action)
      return { type: "webSearch", id, query: item.query, action, results: item.results ?? null }
    }
    case "ImageView":
      return { type: "imageView", id, path: toPath(item.path) }
    case "ImageGeneration": {
      const { status, result, revised_prompt: revisedPrompt, saved_path: savedPath } = item
      return extension({
        type: "Extension",
        kind: "image_gen.generation",
        id,
        status,
        result,
        revisedPrompt,
        savedPath,
      })
    }
    case "Extension":
      return extension(item)
    case "EnteredReviewMode":
      return { type: "enteredReviewMode", id, review: item.user_facing_hint }
    case "ExitedReviewMode":
      return { type: "exitedReviewMode", id, review: reviewText(item.review_output) }
    case "FileChange": {
      const changes = Object.entries(item.changes).map(([path, change]) => fileUpdate(path, change))
      changes.sort((a, b) => Buffer.compare(Buffer.from(a.path), Buffer.from(b.path)))
      return { type: "fileChange", id, changes, status: item.status ?? "inProgress", ...declinedOf(item) }
    }
    case "McpToolCall":
      return mcpToolCall(item)
    case "ContextCompaction":
      return { type: "contextCompaction", id }
  }
}

export function commandExecution(item: CommandExecutionItem): ThreadItemOf<"commandExecution"> {
  const cwd = toPath(item.cwd)
  return {
    type: "commandExecution",
    id: item.id,
    pluginId: item.plugin_id ?? null,
    scriptPath: item.script_path ?? null,
    command: item.shown?.command ?? showCommand(item.command),
    cwd,
    processId: item.process_id ?? null,
    source: camel(item.source ?? "agent"),
    status: camel(item.status),
    ...declinedOf(item),
    commandActions: item.shown?.commandActions ?? item.parsed_cmd.map((parsed) => commandAction(parsed, cwd)),
    aggregatedOutput: item.aggregated_output || null,
    exitCode: item.exit_code ?? null,
    durationMs: toMs(item.duration),
  }
}

/** What follows the diff of a file that was also moved. */
export const movedNote = (movePath: string | null): string => (movePath === null ? "" : `\n\nMoved to: ${movePath}`)

function commandAction(parsed: ParsedCommand, cwd: string): CommandAction {
  const command = hideSecrets(parsed.cmd)
  switch (parsed.type) {
    case "read":
      return { type: "read", command, name: parsed.name, path: resolvePath(cwd, parsed.path) }
    case "list_files":
      return { type: "listFiles", command, path: parsed.path ?? null }
    case "search": {
      const query = parsed.query == null ? null : hideSecrets(parsed.query)
      return { type: "search", command, query, path: parsed.path ?? null }
    }
    case "unknown":
      return { type: "unknown", command }
  }
}

function fileUpdate(path: string, change: FileChange): FileUpdateChange {
  if (change.type !== "update") return { path, kind: { type: change.type }, diff: change.content }
  const move_path = change.move_path ?? null
  return { path, kind: { type: "update", move_path }, diff: change.unified_diff + movedNote(move_path) }
}

function mcpToolCall(item: McpToolCallItem): ThreadItem {
  const { id, server, tool, status, connectorId, result, error } = item
  const resourceUri = item.mcpAppResourceUri ?? null
  const app = { linkId: item.linkId ?? null, appName: item.appName ?? null, actionName: item.actionName ?? null }
  return {
    type: "mcpToolCall",
    id,
    server,
    tool,
    status: item.declined ? "declined" : status,
    ...declinedOf(item),
    arguments: item.arguments,
    appContext: connectorId == null ? null : { connectorId, resourceUri, ...app },
    ...(resourceUri !== null && { mcpAppResourceUri: resourceUri }),
    pluginId: item.pluginId ?? null,
    readOnlyHint: item.readOnlyHint ?? null,
    result: result
      ? { content: result.content, structuredContent: result.structuredContent ?? null, _meta: result._meta ?? null }
      : null,
    error: error ? { message: error.message } : null,
    durationMs: toMs(item.duration),
  }
}

function agentState(status: CoreAgentStatus): CollabAgentState {
  if (typeof status === "string") return { status: camel(status), message: null }
  if ("errored" in status) return { status: "errored", message: status.errored }
  return { status: "completed", message: status.completed }
}

function searchAction(action: CoreWebSearchAction | WebSearchAction): WebSearchAction {
  switch (action.type) {
    case "search":
      return { type: "search", query: action.query ?? null, queries: action.queries ?? null }
    case "open_page":
    case "openPage":
      return { type: "openPage", url: action.url ?? null }
    case "find_in_page":
    case "findInPage":
      return { type: "findInPage", url: action.url ?? null, pattern: action.pattern ?? null }
    default:
      return { type: "other" }
  }
}

function extension(item: ExtensionItem): ThreadItem {
  const { id } = item
  switch (item.kind) {
    case "clock.sleep":
      return { type: "sleep", id, durationMs: item.durationMs }
    case "web.search": {
      const action = item.action ? searchAction(item.action) : null
      return { type: "webSearch", id, query: item.query, action, results: item.results ?? null }
    }
    case "image_gen.generation":
      return {
        type: "imageGeneration",
        id,
        status: item.status,
        revisedPrompt: item.revisedPrompt ?? null,
        result: item.result ?? "",
        ...(item.fileId !== undefined && { fileId: item.fileId }),
        transparentBackground: item.transparentBackground ?? null,
        failure: item.failure ?? null,
        ...(item.savedPath != null && { savedPath: item.savedPath }),
      }
  }
}
