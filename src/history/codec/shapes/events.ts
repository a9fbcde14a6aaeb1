import * as z from "zod"
import { anyObject, audioSource, count, detail, duration, maybeFlag, maybeText, maybeWhole, phase } from "./common.ts"
import { searchAction, shapesOf, text, texts, whole } from "./common.ts"
import { approvalPolicy, collaborationMode } from "./records.ts"
import * as item from "./turn-items.ts"

const times = { started_at: maybeWhole, completed_at: maybeWhole, duration_ms: maybeWhole }
const error = {
  message: text,
  codex_error_info: z.union([text, z.record(text, anyObject)]).nullish(),
  tag: text.optional(),
}

const usage = z.object({
  input_tokens: whole,
  cached_input_tokens: whole,
  cache_write_input_tokens: whole.optional(),
  output_tokens: whole,
  reasoning_output_tokens: whole,
  total_tokens: whole,
})

export const eventShape = shapesOf({
  task_started: { turn_id: text, started_at: maybeWhole, model_context_window: maybeWhole },
  task_complete: { turn_id: text, last_agent_message: maybeText, error: z.object(error).nullish(), ...times },
  turn_aborted: { turn_id: maybeText, reason: text, ...times },
  token_count: {
    info: z.object({ total_token_usage: usage, last_token_usage: usage, model_context_window: maybeWhole }).nullish(),
    rate_limits: anyObject.nullish(),
  },
  thread_settings_applied: {
    thread_settings: z.object({
      model: text,
      model_provider_id: text,
      approvals_reviewer: text,
      approval_policy: approvalPolicy,
      permission_profile: anyObject,
      cwd: text,
      reasoning_effort: maybeText,
      reasoning_summary: maybeText,
      collaboration_mode: collaborationMode,
    }),
  },
  thread_rolled_back: { num_turns: count.max(2 ** 32 - 1) },
  thread_goal_updated: { goal: z.object({ objective: text }) },
  item_completed: { thread_id: text, turn_id: text, item: z.object({ type: text }) },
  error,

  user_message: {
    client_id: maybeText,
    message: text,
    images: texts.nullish(),
    image_details: z.array(detail).optional(),
    file_ids: texts.nullish(),
    file_id_details: z.array(detail).optional(),
    image_order: texts.optional(),
    local_images: texts.optional(),
    local_image_details: z.array(detail).optional(),
    audio: texts.nullish(),
    audio_references: z.array(z.object(audioSource)).nullish(),
    audio_order: texts.optional(),
    local_audio: texts.optional(),
    text_elements: item.textElements,
  },
  agent_message: {
    message: text,
    phase,
    memory_citation: item.memoryCitation,
    delivery: item.delivery,
    ...item.speaker,
  },
  agent_reasoning: { text },
  agent_reasoning_raw_content: { text },
  patch_apply_end: {
    call_id: text,
    declined: item.declined,
    turn_id: text.optional(),
    stdout: text,
    stderr: text,
    success: z.boolean(),
    changes: item.fileChanges.optional(),
    status: item.patchStatus,
  },
  mcp_tool_call_end: {
    call_id: text,
    declined: item.declined,
    invocation: z.object({ server: text, tool: text }),
    connector_id: maybeText,
    mcp_app_resource_uri: maybeText,
    link_id: maybeText,
    app_name: maybeText,
    action_name: maybeText,
    plugin_id: maybeText,
    read_only_hint: maybeFlag,
    duration,
    result: z.union([z.strictObject({ Ok: item.toolResult }), z.strictObject({ Err: text })]),
  },
  web_search_end: { call_id: text, query: text, action: searchAction, results: item.results },
  image_generation_end: {
    call_id: text,
    status: text,
    revised_prompt: maybeText,
    ...item.generatedImage,
    transparent_background: maybeFlag,
    failure: item.imageFailure,
    saved_path: maybeText,
  },
  sub_agent_activity: { event_id: text, ...item.subAgentActivity },
  context_compacted: {},
  entered_review_mode: {
    target: item.reviewTarget,
    user_facing_hint: maybeText,
    turn_id: maybeText,
    item_id: maybeText,
  },
  exited_review_mode: { turn_id: maybeText, item_id: maybeText, review_output: item.reviewOutput },
})
