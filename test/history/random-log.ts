// Random logs of both modes, whose records often repeat, come late, or name nothing.
import { array, boolean, constant, constantFrom, nat, oneof } from "fast-check"
import { record, few, maybe, orAbsent, tagged, often, threadIdOf, text, request } from "./random-items.ts"
import { turn_id, id, threadId, path, json, time, duration, detail, phase } from "./random-items.ts"
import {
  textElements,
  citation,
  error,
  searchAction,
  changes,
  patchStatus,
  toolResult,
  reviewTarget,
  reviewOutput,
} from "./random-items.ts"
import { activity, imageFailure, turnItem } from "./random-items.ts"

const times = { started_at: time, completed_at: time, duration_ms: time }
const lifecycleEvent = oneof(
  often(5, record({ type: constantFrom("task_started", "turn_started"), turn_id, started_at: time })),
  often(4, record({ type: constantFrom("task_complete", "turn_complete"), turn_id, error: maybe(error), ...times })),
  often(
    2,
    tagged("turn_aborted", { turn_id: maybe(turn_id), reason: constantFrom("interrupted", "replaced"), ...times }),
  ),
  tagged("thread_rolled_back", { num_turns: constantFrom(0, 1, 1, 2, 9) }),
)
const itemEvent = record({
  type: constantFrom("item_completed", "item_completed", "item_completed", "item_started"),
  thread_id: threadId,
  turn_id,
  item: turnItem,
  started_at_ms: nat(),
  completed_at_ms: nat(),
})
const legacyEvent = oneof(
  often(
    5,
    tagged("user_message", {
      client_id: maybe(id),
      message: request,
      images: maybe(few(constant("data:,"))),
      image_details: orAbsent(few(detail)),
      local_images: orAbsent(few(path)),
      audio: maybe(few(constant("data:,"))),
      local_audio: orAbsent(few(path)),
      text_elements: textElements,
    }),
  ),
  often(4, tagged("agent_message", { message: text, phase, memory_citation: citation })),
  often(4, record({ type: constantFrom("agent_reasoning", "agent_reasoning_raw_content"), text })),
  tagged("patch_apply_end", {
    call_id: id,
    turn_id: orAbsent(oneof(turn_id, constant(""))),
    stdout: text,
    stderr: text,
    success: boolean(),
    changes: orAbsent(changes),
    status: patchStatus,
  }),
  tagged("mcp_tool_call_end", {
    call_id: id,
    invocation: record({ server: id, tool: id, arguments: maybe(json) }),
    connector_id: maybe(id),
    mcp_app_resource_uri: maybe(id),
    plugin_id: maybe(id),
    duration,
    result: oneof(record({ Ok: toolResult }), record({ Err: text })),
  }),
  tagged("web_search_end", { call_id: id, query: text, action: searchAction, results: maybe(few(json)) }),
  tagged("image_generation_end", {
    call_id: id,
    status: id,
    revised_prompt: maybe(text),
    result: text,
    transparent_background: maybe(boolean()),
    failure: imageFailure,
    saved_path: maybe(path),
  }),
  tagged("sub_agent_activity", { event_id: id, ...activity }),
  tagged("context_compacted"),
  tagged("entered_review_mode", {
    target: reviewTarget,
    user_facing_hint: maybe(text),
    turn_id: maybe(turn_id),
    item_id: maybe(id),
  }),
  tagged("exited_review_mode", { turn_id: maybe(turn_id), item_id: maybe(id), review_output: reviewOutput }),
)
const otherEvent = oneof(
  tagged("error", { message: text }),
  tagged("token_count", { info: constant(null) }),
  tagged("thread_goal_updated", {
    threadId,
    goal: record({
      threadId,
      objective: text,
      status: constant("active"),
      ...Object.fromEntries(["tokensUsed", "timeUsedSeconds", "createdAt", "updatedAt"].map((name) => [name, nat()])),
    }),
  }),
)

const hookPrompt = '<hook_prompt hook_run_id="run-1">a &lt; b &amp; c</hook_prompt>'
const modelItem = oneof(
  tagged("message", {
    id,
    role: constantFrom("user", "assistant", "developer"),
    content: few(tagged("input_text", { text: oneof(text, constant(hookPrompt)) })),
  }),
  tagged("function_call", { call_id: id, name: id, arguments: text }),
  tagged("function_call_output", { call_id: id, output: text }),
  tagged("reasoning", { summary: few(tagged("summary_text", { text })) }),
  tagged("something_new"),
)
const otherRecord = oneof(
  often(4, tagged("response_item", { payload: modelItem })),
  often(2, tagged("compacted", { payload: record({ message: text, replacement_history: maybe(few(modelItem)) }) })),
  tagged("world_state", { payload: record({ full: boolean(), state: constant({}) }) }),
  tagged("turn_context", {
    payload: constant({
      cwd: "/work",
      approval_policy: "never",
      sandbox_policy: { type: "read-only" },
      model: "m",
      summary: "auto",
    }),
  }),
)
const unreadable = constantFrom(
  { type: "something_new", payload: {} },
  { type: "event_msg", payload: { type: "something_new" } },
  { type: "event_msg", payload: { type: "agent_message", message: 7 } },
  { type: "event_msg", payload: { type: "task_started" } },
  { type: "event_msg", payload: { type: "thread_rolled_back", num_turns: -1 } },
  { type: "response_item", payload: { type: "message", role: "user" } },
  { type: "turn_context", payload: {} },
  { type: "compacted", payload: null },
)

const event = (payload) => tagged("event_msg", { payload })

/** The records after the header, without times or ordinals. */
export function logBody(mode) {
  const legacy = mode === "legacy"
  const one = oneof(
    often(8, event(lifecycleEvent)),
    often(legacy ? 4 : 16, event(itemEvent)),
    often(legacy ? 14 : 1, event(legacyEvent)),
    often(1, event(otherEvent)),
    often(4, otherRecord),
    // In a paginated log, one of these is a gap in the ordinals, behind which Codex shows nothing.
    often(legacy ? 2 : 0, unreadable),
  )
  return array(one, { maxLength: 40, size: "max" })
}

/** As a reader would parse it from a file. */
export function wholeLog(mode, body, threadId = threadIdOf(1)) {
  const timestamp = "2026-01-02T03:04:05.000Z"
  const payload = { id: threadId, timestamp, cwd: "/", originator: "test", cli_version: "0.150.0", history_mode: mode }
  const records = [{ type: "session_meta", payload: { ...payload, model_provider: "mock" } }, ...body]
  const placed = records.map((each, ordinal) => ({ timestamp, ...(mode === "paginated" && { ordinal }), ...each }))
  return JSON.parse(JSON.stringify(placed))
}

export const anyLog = constantFrom("legacy", "paginated").chain((mode) =>
  logBody(mode).map((body) => wholeLog(mode, body)),
)
