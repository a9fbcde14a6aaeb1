// Facts that a thread reports, spelled as Codex stores them. Times ending in `_at` are Unix seconds.
import type { ThreadId, TurnId } from "./ids.ts"
import type { Json, JsonObject } from "./json.ts"
import type { CoreWebSearchAction, ImageDetail, MessagePhase } from "./response-item.ts"
import type { Declined, ImageGenerationFailure, SubAgentActivityKind } from "./thread-item.ts"
import type {
  CallToolResult,
  CoreMemoryCitation,
  CoreTextElement,
  Duration,
  FileChange,
  PatchStatus,
  ReviewOutput,
  ReviewTarget,
  TurnItem,
} from "./turn-item.ts"

export type CoreError = {
  message: string
  /** A name such as `"context_window_exceeded"`, or one such as `{ http_connection_failed: { http_status_code } }`. */
  codex_error_info?: string | JsonObject | null
  /** Ours: the tag of the error, which becomes `TurnError._tag`. */
  tag?: string
}

export type CoreUsage = {
  input_tokens: number
  cached_input_tokens: number
  cache_write_input_tokens?: number
  output_tokens: number
  reasoning_output_tokens: number
  total_tokens: number
}

export type CoreUsageInfo = {
  total_token_usage: CoreUsage
  last_token_usage: CoreUsage
  model_context_window?: number | null
}

export type CollaborationMode = {
  mode: string
  /** Absent in old releases. */
  settings?: { model: string; reasoning_effort?: string | null; developer_instructions?: string | null }
}

export type AppliedSettings = {
  model: string
  model_provider_id: string
  approval_policy: string | JsonObject
  approvals_reviewer: string
  permission_profile: JsonObject
  cwd: string
  reasoning_effort?: string | null
  reasoning_summary?: string | null
  collaboration_mode: CollaborationMode
  /** Ours: this record only repeats what the world state holds. */
  threadloom?: boolean
}

type TurnTimes = { started_at?: number | null; completed_at?: number | null; duration_ms?: number | null }

/** Stored in both history modes. */
type LifecycleEvent =
  | {
      type: "task_started"
      turn_id: TurnId
      started_at?: number | null
      model_context_window?: number | null
      collaboration_mode_kind?: string
    }
  | ({
      type: "task_complete"
      turn_id: TurnId
      last_agent_message?: string | null
      error?: CoreError | null
      time_to_first_token_ms?: number | null
    } & TurnTimes)
  | ({
      type: "turn_aborted"
      turn_id?: TurnId | null
      reason: "interrupted" | "replaced" | "review_ended" | "budget_limited"
    } & TurnTimes)
  | { type: "token_count"; info?: CoreUsageInfo | null; rate_limits?: JsonObject | null }
  | { type: "thread_settings_applied"; thread_settings: AppliedSettings }
  | { type: "thread_rolled_back"; num_turns: number }
  | { type: "thread_goal_updated"; threadId: ThreadId; turnId?: TurnId | null; goal: { objective: string } }
  | {
      type: "item_completed"
      thread_id: ThreadId
      turn_id: TurnId
      item: TurnItem
      started_at_ms?: number | null
      completed_at_ms?: number
    }

/** What a legacy log stores in place of `item_completed`. */
export type LegacyEvent =
  | {
      type: "user_message"
      client_id?: string | null
      message: string
      images?: string[] | null
      image_details?: (ImageDetail | null)[]
      file_ids?: string[] | null
      file_id_details?: (ImageDetail | null)[]
      /** For each image in turn, "inline" if it is the next of `images`, or "file" if of `file_ids`. */
      image_order?: string[]
      local_images?: string[]
      local_image_details?: (ImageDetail | null)[]
      audio?: string[] | null
      audio_references?: { audio_url?: string; file_id?: string }[] | null
      /** As `image_order`, for `audio` and `audio_references`. */
      audio_order?: string[]
      local_audio?: string[]
      text_elements?: CoreTextElement[]
    }
  | {
      type: "agent_message"
      message: string
      phase?: MessagePhase | null
      memory_citation?: CoreMemoryCitation | null
      delivery?: "async" | null
      agent?: string
      model?: string
    }
  | { type: "agent_reasoning"; text: string }
  | { type: "agent_reasoning_raw_content"; text: string }
  | {
      type: "patch_apply_end"
      declined?: Declined
      call_id: string
      turn_id?: TurnId
      stdout: string
      stderr: string
      success: boolean
      changes?: Record<string, FileChange>
      status: PatchStatus
    }
  | {
      type: "mcp_tool_call_end"
      declined?: Declined
      call_id: string
      invocation: { server: string; tool: string; arguments?: Json }
      connector_id?: string | null
      mcp_app_resource_uri?: string | null
      link_id?: string | null
      app_name?: string | null
      action_name?: string | null
      plugin_id?: string | null
      read_only_hint?: boolean | null
      duration: Duration
      result: { Ok: CallToolResult } | { Err: string }
    }
  | { type: "web_search_end"; call_id: string; query: string; action: CoreWebSearchAction; results?: Json[] | null }
  | {
      type: "image_generation_end"
      call_id: string
      status: string
      revised_prompt?: string | null
      result?: string
      fileId?: string
      transparent_background?: boolean | null
      failure?: ImageGenerationFailure | null
      saved_path?: string | null
    }
  | {
      type: "sub_agent_activity"
      event_id: string
      occurred_at_ms?: number
      agent_thread_id: string
      agent_path: string
      kind: SubAgentActivityKind
      model?: string | null
      reasoning_effort?: string | null
    }
  | { type: "context_compacted" }
  | {
      type: "entered_review_mode"
      target: ReviewTarget
      user_facing_hint?: string | null
      turn_id?: TurnId | null
      item_id?: string | null
    }
  | {
      type: "exited_review_mode"
      turn_id?: TurnId | null
      item_id?: string | null
      review_output?: ReviewOutput | null
    }

/** Never stored. */
type TransientEvent =
  | { type: "item_started"; thread_id: ThreadId; turn_id: TurnId; item: TurnItem; started_at_ms: number }
  | ({ type: "error" } & CoreError)
  | ({ type: "stream_error"; additional_details?: string | null } & CoreError)

export type EventMsg = LifecycleEvent | LegacyEvent | TransientEvent

export type EventOf<Type extends EventMsg["type"]> = Extract<EventMsg, { type: Type }>
