// A legacy log stores events of its own in place of completed items, and none at all for several kinds of item.
import type { EventOf, LegacyEvent } from "../../protocol/event-msg.ts"
import type { TurnId } from "../../protocol/ids.ts"
import type { McpToolCallItem, TurnItem } from "../../protocol/turn-item.ts"
import { declinedOf, speakerOf, toThreadItem } from "./items.ts"
import { snake } from "../codec/spelling.ts"
import { userMessageEvent } from "../codec/user-input.ts"

export function legacyEvents(item: TurnItem, turn_id: TurnId): LegacyEvent[] {
  const { id } = item
  switch (item.type) {
    case "UserMessage":
      return [userMessageEvent(item)]
    case "AgentMessage": {
      const { phase = null, memory_citation = null, delivery } = item
      const fields = { phase, memory_citation, ...(delivery && { delivery }), ...speakerOf(item) }
      return item.content.map(({ text }) => ({ type: "agent_message", message: text, ...fields }))
    }
    case "Reasoning":
      return item.summary_text.map((text) => ({ type: "agent_reasoning", text }))
    case "FileChange": {
      const { changes, status } = item
      if (!status) return []
      const output = { stdout: item.stdout ?? "", stderr: item.stderr ?? "", success: status === "completed" }
      return [{ type: "patch_apply_end", call_id: id, turn_id, ...output, changes, status, ...declinedOf(item) }]
    }
    case "McpToolCall":
      return mcpToolCallEnd(item)
    case "WebSearch":
      return [{ type: "web_search_end", call_id: id, query: item.query, action: item.action, results: item.results }]
    case "ImageGeneration":
    case "Extension":
      return extensionEnd(item)
    case "SubAgentActivity": {
      const { agent_thread_id, agent_path, kind, model, reasoning_effort } = item
      return [{ type: "sub_agent_activity", event_id: id, agent_thread_id, agent_path, kind, model, reasoning_effort }]
    }
    case "ContextCompaction":
      return [{ type: "context_compacted" }]
    case "EnteredReviewMode": {
      const { target, user_facing_hint } = item
      return [{ type: "entered_review_mode", target, user_facing_hint, turn_id, item_id: id }]
    }
    case "ExitedReviewMode":
      return [{ type: "exited_review_mode", turn_id, item_id: id, review_output: item.review_output ?? null }]
    case "Plan":
    case "FunctionCallOutput":
    case "HookPrompt":
    case "CommandExecution":
    case "DynamicToolCall":
    case "CollabAgentToolCall":
    case "ImageView":
      return []
  }
}

type NamedEvent = EventOf<
  "patch_apply_end" | "mcp_tool_call_end" | "web_search_end" | "image_generation_end" | "sub_agent_activity"
>

/** The item behind an event that carries its own id. */
export function itemOfEvent(event: NamedEvent): TurnItem {
  if (event.type === "sub_agent_activity") return { ...event, type: "SubAgentActivity", id: event.event_id }
  const id = event.call_id
  switch (event.type) {
    case "patch_apply_end":
      return { type: "FileChange", id, changes: event.changes ?? {}, status: event.status, ...declinedOf(event) }
    case "web_search_end":
      return { ...event, type: "WebSearch", id }
    case "image_generation_end":
      return {
        ...event,
        type: "Extension",
        kind: "image_gen.generation",
        id,
        revisedPrompt: event.revised_prompt,
        transparentBackground: event.transparent_background,
        savedPath: event.saved_path,
      }
    case "mcp_tool_call_end": {
      const { invocation, result } = event
      return {
        type: "McpToolCall",
        id,
        server: invocation.server,
        tool: invocation.tool,
        arguments: invocation.arguments ?? null,
        connectorId: event.connector_id,
        mcpAppResourceUri: event.mcp_app_resource_uri,
        linkId: event.link_id,
        appName: event.app_name,
        actionName: event.action_name,
        pluginId: event.plugin_id,
        readOnlyHint: event.read_only_hint,
        duration: event.duration,
        ...declinedOf(event),
        ...("Ok" in result
          ? { status: result.Ok.isError ? "failed" : "completed", result: result.Ok }
          : { status: "failed", error: { message: result.Err } }),
      }
    }
  }
}

function mcpToolCallEnd(item: McpToolCallItem): LegacyEvent[] {
  if (item.status === "inProgress") return []
  const Ok = item.result && { ...item.result, isError: item.status === "failed" }
  return [
    {
      type: "mcp_tool_call_end",
      call_id: item.id,
      invocation: { server: item.server, tool: item.tool, arguments: item.arguments },
      connector_id: item.connectorId,
      mcp_app_resource_uri: item.mcpAppResourceUri,
      link_id: item.linkId,
      app_name: item.appName,
      action_name: item.actionName,
      plugin_id: item.pluginId,
      read_only_hint: item.readOnlyHint,
      duration: item.duration ?? { secs: 0, nanos: 0 },
      result: Ok ? { Ok } : { Err: item.error?.message ?? "" },
      ...declinedOf(item),
    },
  ]
}

function extensionEnd(stored: TurnItem): LegacyEvent[] {
  const item = toThreadItem(stored)
  if (item.type === "webSearch") {
    const action = item.action ? { ...item.action, type: snake(item.action.type) } : { type: "other" as const }
    return [{ type: "web_search_end", call_id: item.id, query: item.query, action, results: item.results }]
  }
  if (item.type !== "imageGeneration") return []
  return [
    {
      type: "image_generation_end",
      call_id: item.id,
      status: item.status,
      revised_prompt: item.revisedPrompt,
      result: item.result,
      fileId: item.fileId,
      transparent_background: item.transparentBackground,
      failure: item.failure,
      saved_path: item.savedPath,
    },
  ]
}
