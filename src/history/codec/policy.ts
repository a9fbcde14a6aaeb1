// What a log of each history mode keeps. Reading a legacy log applies the same table.
import type { EventMsg } from "../../protocol/event-msg.ts"
import type { RolloutItem } from "../../protocol/rollout.ts"
import type { HistoryMode } from "../../protocol/thread.ts"
import type { TurnItem } from "../../protocol/turn-item.ts"
import { legacyEvents } from "../projection/legacy-events.ts"

/** What to append to a log of this mode, for something that happened. */
export function recordsFor(item: RolloutItem, mode: HistoryMode): RolloutItem[] {
  if (isPersisted(item, mode)) return [item]
  if (item.type !== "event_msg" || item.payload.type !== "item_completed") return []
  return legacyEvents(item.payload.item, item.payload.turn_id).map((payload) => ({ type: "event_msg", payload }))
}

export function isPersisted(item: RolloutItem, mode: HistoryMode): boolean {
  if (item.type === "event_msg") return isEventPersisted(item.payload, mode)
  return item.type !== "realtime_item" || mode === "paginated"
}

function isEventPersisted(event: EventMsg, mode: HistoryMode): boolean {
  switch (event.type) {
    case "task_started":
    case "task_complete":
    case "turn_aborted":
    case "token_count":
    case "thread_settings_applied":
    case "thread_rolled_back":
    case "thread_goal_updated":
      return true
    case "item_completed":
      return mode === "paginated" || isKeptWhole(event.item)
    case "user_message":
    case "agent_message":
    case "agent_reasoning":
    case "agent_reasoning_raw_content":
    case "patch_apply_end":
    case "mcp_tool_call_end":
    case "web_search_end":
    case "image_generation_end":
    case "context_compacted":
    case "entered_review_mode":
    case "exited_review_mode":
      return mode === "legacy"
    case "sub_agent_activity":
      return mode === "legacy" && event.kind !== "completed"
    case "item_started":
    case "error":
    case "stream_error":
      return false
  }
}

/** The items that a legacy log stores as they are. */
const isKeptWhole = (item: TurnItem): boolean =>
  item.type === "Plan" ||
  item.type === "FunctionCallOutput" ||
  (item.type === "Extension" && item.kind === "clock.sleep") ||
  (item.type === "SubAgentActivity" && item.kind === "completed")
