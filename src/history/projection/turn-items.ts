// From an item as clients see it to the item that the log stores. `toThreadItem` gives it back, with Codex's defaults
// filled in, an empty output as null, and file changes in order of path.
import { isDeepStrictEqual } from "node:util"
import type {
  CollabAgentState,
  CommandAction,
  Declined,
  FileUpdateChange,
  ThreadItem,
  ThreadItemOf,
} from "../../protocol/thread-item.ts"
import type {
  CommandExecutionItem,
  CoreAgentStatus,
  FileChange,
  ParsedCommand,
  TurnItem,
} from "../../protocol/turn-item.ts"
import { commandArguments } from "../codec/command-text.ts"
import { commandExecution, declinedOf, movedNote, speakerOf } from "./items.ts"
import { toFileUrl } from "../codec/paths.ts"
import { mapValues, snake, toDuration } from "../codec/spelling.ts"
import { toCoreInput } from "../codec/user-input.ts"

export function toTurnItem(item: ThreadItem): TurnItem {
  const { id } = item
  switch (item.type) {
    case "userMessage":
      return { type: "UserMessage", id, client_id: item.clientId, content: item.content.map(toCoreInput) }
    case "hookPrompt":
      return { type: "HookPrompt", id, fragments: item.fragments }
    case "agentMessage": {
      const { text, phase, delivery, memoryCitation: citation } = item
      return {
        type: "AgentMessage",
        id,
        content: [{ type: "Text", text }],
        ...(phase && { phase }),
        ...(citation && { memory_citation: { entries: citation.entries, rolloutIds: citation.threadIds } }),
        ...(delivery && { delivery }),
        ...speakerOf(item),
      }
    }
    case "functionCallOutput":
      return { ...item, type: "FunctionCallOutput" }
    case "plan":
      return { type: "Plan", id, text: item.text }
    case "reasoning":
      return { type: "Reasoning", id, summary_text: item.summary, raw_content: item.content }
    case "commandExecution":
      return storedCommand(item)
    case "fileChange": {
      const changes = Object.fromEntries(item.changes.map((change) => [change.path, fileChange(change)]))
      const status = item.status === "inProgress" ? null : item.status
      return { type: "FileChange", id, changes, status, ...declinedOf(item) }
    }
    case "mcpToolCall": {
      const { appContext, durationMs, ...call } = { ...item, ...storedStatus(item) }
      const { resourceUri, ...app } = appContext ?? {}
      const uri = item.mcpAppResourceUri ?? resourceUri
      const duration = toDuration(durationMs)
      return { ...call, ...app, ...(uri != null && { mcpAppResourceUri: uri }), type: "McpToolCall", duration }
    }
    case "dynamicToolCall": {
      const { contentItems: content_items, durationMs, status, ...call } = { ...item, ...storedStatus(item) }
      const duration = toDuration(durationMs)
      return { ...call, type: "DynamicToolCall", status: snake(status), content_items, duration }
    }
    case "collabAgentToolCall":
      return {
        type: "CollabAgentToolCall",
        id,
        tool: snake(item.tool),
        status: snake(item.status),
        sender_thread_id: item.senderThreadId,
        receiver_thread_ids: item.receiverThreadIds,
        prompt: item.prompt,
        model: item.model,
        reasoning_effort: item.reasoningEffort,
        agents_states: mapValues(item.agentsStates, agentStatus),
      }
    case "subAgentActivity": {
      const { kind, agentThreadId: agent_thread_id, agentPath: agent_path, model, reasoningEffort } = item
      return {
        type: "SubAgentActivity",
        id,
        kind,
        agent_thread_id,
        agent_path,
        model,
        reasoning_effort: reasoningEffort,
      }
    }
    case "webSearch": {
      const { query, action, results } = item
      if (!action) return { ...item, type: "Extension", kind: "web.search" }
      return { type: "WebSearch", id, query, action: { ...action, type: snake(action.type) }, results }
    }
    case "imageView":
      return { type: "ImageView", id, path: toFileUrl(item.path) }
    case "sleep":
      return { ...item, type: "Extension", kind: "clock.sleep" }
    case "imageGeneration":
      return { ...item, type: "Extension", kind: "image_gen.generation" }
    case "enteredReviewMode": {
      const { review } = item
      return {
        type: "EnteredReviewMode",
        id,
        target: { type: "custom", instructions: review },
        user_facing_hint: review,
      }
    }
    case "exitedReviewMode": {
      const verdict = { overall_correctness: "", overall_explanation: item.review, overall_confidence_score: 0 }
      return { type: "ExitedReviewMode", id, review_output: { findings: [], ...verdict } }
    }
    case "contextCompaction":
      return { type: "ContextCompaction", id }
  }
}

function storedStatus({
  status,
  declined = { by: null, reason: null },
}: ThreadItemOf<"mcpToolCall" | "dynamicToolCall">): {
  status: "inProgress" | "completed" | "failed"
  declined?: Declined
} {
  return status === "declined" ? { status: "failed", declined } : { status }
}

function storedCommand(item: ThreadItemOf<"commandExecution">): CommandExecutionItem {
  const { command, commandActions } = item
  const stored: CommandExecutionItem = {
    type: "CommandExecution",
    id: item.id,
    plugin_id: item.pluginId,
    script_path: item.scriptPath,
    process_id: item.processId,
    command: commandArguments(command),
    cwd: toFileUrl(item.cwd),
    parsed_cmd: commandActions.map(parsedCommand),
    source: snake(item.source),
    status: snake(item.status),
    ...declinedOf(item),
    aggregated_output: item.aggregatedOutput,
    exit_code: item.exitCode,
    duration: toDuration(item.durationMs),
  }
  const readBack = commandExecution(stored)
  const survives = readBack.command === command && isDeepStrictEqual(readBack.commandActions, commandActions)
  return survives ? stored : { ...stored, shown: { command, commandActions } }
}

function parsedCommand({ command: cmd, ...action }: CommandAction): ParsedCommand {
  return action.type === "listFiles" ? { ...action, type: "list_files", cmd } : { ...action, cmd }
}

function fileChange({ kind, diff }: FileUpdateChange): FileChange {
  if (kind.type !== "update") return { type: kind.type, content: diff }
  const note = movedNote(kind.move_path)
  const unified_diff = diff.endsWith(note) ? diff.slice(0, diff.length - note.length) : diff
  return { type: "update", unified_diff, move_path: kind.move_path }
}

function agentStatus({ status, message }: CollabAgentState): CoreAgentStatus {
  if (status === "completed") return { completed: message }
  return status === "errored" ? { errored: message ?? "" } : snake(status)
}
