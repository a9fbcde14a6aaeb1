// Random logs of both modes. Ids come from small pools, so that records often repeat, come late, or name nothing.
import fc from "fast-check"

const { array, boolean, constant, constantFrom, nat, oneof, tuple } = fc
const record = (fields) => fc.record(fields, { noNullPrototype: true })
const few = (item) => array(item, { maxLength: 3 })
const maybe = (value) => oneof(constant(undefined), constant(null), { arbitrary: value, weight: 2 })
const orAbsent = (value) => oneof(constant(undefined), value)
const tagged = (type, fields = {}) => record({ type: constant(type), ...fields })
const often = (weight, arbitrary) => ({ weight, arbitrary })

export const threadIdOf = (number) => `00000000-0000-7000-8000-${String(number).padStart(12, "0")}`

const text = constantFrom("", " ", "yes", "two\nlines\n", "  padded ", "汉字 🧵", "\ufeff", "\u0085", "a\r\nb")
const request = oneof(often(6, text), constant("open files\n## My request for Codex:\n fix it "))
const turn_id = constantFrom("t1", "t1", "t2", "t3", "t4", "rollout-1")
const id = constantFrom("a", "b", "c", "d")
const threadId = constantFrom(threadIdOf(900_001), threadIdOf(900_002))
const path = constantFrom("/work/a.txt", "/work/é b.txt", "/work/B", "/work/a/b")
const json = constantFrom(null, 1, "x", { deep: [true] })
const time = maybe(nat(2e9))
const duration = record({ secs: nat(100), nanos: nat(999_999_999) })
const detail = constantFrom(null, "auto", "low", "high", "original")
const phase = maybe(constantFrom("commentary", "final_answer"))
const range = record({ start: nat(2), end: nat(5) })
const textElements = orAbsent(few(record({ byte_range: range, placeholder: maybe(text) })))
const citation = maybe(
  record({ entries: few(record({ path, lineStart: nat(9), lineEnd: nat(9), note: text })), rolloutIds: few(threadId) }),
)
const error = record({
  message: text,
  codex_error_info: maybe(
    constantFrom(
      "other",
      "context_window_exceeded",
      "thread_rollback_failed",
      {
        http_connection_failed: { http_status_code: 502 },
      },
      { active_turn_not_steerable: { turn_kind: "review" } },
    ),
  ),
})

const searchAction = oneof(
  tagged("search", { query: maybe(text), queries: maybe(few(text)) }),
  tagged("open_page", { url: maybe(text) }),
  tagged("find_in_page", { url: maybe(text), pattern: maybe(text) }),
  tagged("something_new"),
)
const change = oneof(
  tagged("add", { content: text }),
  tagged("delete", { content: text }),
  tagged("update", { unified_diff: text, move_path: maybe(path) }),
)
const changes = few(tuple(path, change)).map(Object.fromEntries)
const patchStatus = constantFrom("completed", "failed", "declined")
const toolResult = record({
  content: few(json),
  structuredContent: maybe(json),
  isError: maybe(boolean()),
  _meta: maybe(json),
})
const reviewTarget = oneof(tagged("uncommittedChanges"), tagged("custom", { instructions: text }))
const finding = record({
  title: text,
  body: text,
  confidence_score: constant(0.5),
  priority: nat(3),
  code_location: record({ absolute_file_path: path, line_range: range }),
})
const reviewOutput = maybe(
  record({
    findings: few(finding),
    overall_correctness: text,
    overall_explanation: text,
    overall_confidence_score: nat(1),
  }),
)
const activity = {
  kind: constantFrom("started", "interacted", "interrupted", "completed"),
  agent_thread_id: threadId,
  agent_path: constant("/root/helper"),
}
const imageFailure = maybe(tagged("usageLimitExceeded", { limitId: text, resetsAt: oneof(constant(null), nat()) }))

export const shellWord = oneof(
  often(5, fc.string({ unit: constantFrom(..."ab1 '\"\\^$`!=,%]@-_*\né".split("")), maxLength: 7 })),
  constantFrom("token=0123456789", `sk-${"x".repeat(24)}`, "bearer abcdefgh.ijklmnopq==", `AKIA${"A".repeat(16)}`),
)
const parsedCommand = oneof(
  tagged("read", { cmd: shellWord, name: text, path: constantFrom("a.txt", "../b c", "/etc/x", "./d/../e") }),
  tagged("list_files", { cmd: shellWord, path: maybe(path) }),
  tagged("search", { cmd: shellWord, query: maybe(shellWord), path: maybe(path) }),
  tagged("unknown", { cmd: shellWord }),
)
const fileUrl = constantFrom("file:///work", "file:///work/caf%C3%A9%20x", "file:///C:/Users/me", "file://host/share/x")
const userInput = oneof(
  often(4, tagged("text", { text: request, text_elements: textElements })),
  tagged("image", { image_url: constant("data:,"), detail }),
  tagged("local_image", { path, detail }),
  tagged("audio", { audio_url: constant("data:,") }),
  tagged("local_audio", { path }),
  tagged("skill", { name: text, path }),
  tagged("mention", { name: text, path }),
)
const agentStatus = constantFrom("pending_init", "running", "not_found", { completed: null }, { errored: "no" })

// A message that comes again keeps its kind and phase, as it does in real logs.
const agentMessage = record({ id, phase, content: few(tagged("Text", { text })), memory_citation: citation }).map(
  (message) => ({ ...message, type: "AgentMessage", id: `${message.phase ?? "plain"}-${message.id}` }),
)

export const turnItem = oneof(
  often(
    4,
    tagged("UserMessage", { id: id.map((name) => `user-${name}`), client_id: maybe(id), content: few(userInput) }),
  ),
  often(5, agentMessage),
  tagged("HookPrompt", { id, fragments: few(record({ text, hookRunId: id })) }),
  often(2, tagged("Plan", { id, text })),
  tagged("Reasoning", { id, summary_text: few(text), raw_content: orAbsent(few(text)) }),
  often(
    3,
    tagged("CommandExecution", {
      id,
      process_id: maybe(id),
      command: few(shellWord),
      cwd: fileUrl,
      parsed_cmd: few(parsedCommand),
      source: constantFrom("agent", "user_shell", "unified_exec_startup", "unified_exec_interaction"),
      status: constantFrom("in_progress", "completed", "failed", "declined"),
      aggregated_output: maybe(text),
      exit_code: maybe(nat(3)),
      duration: maybe(duration),
    }),
  ),
  tagged("DynamicToolCall", {
    id,
    namespace: maybe(id),
    tool: id,
    arguments: json,
    status: constantFrom("in_progress", "completed", "failed"),
    content_items: maybe(few(oneof(tagged("inputText", { text }), tagged("inputImage", { imageUrl: text })))),
    success: maybe(boolean()),
    duration: maybe(duration),
  }),
  tagged("CollabAgentToolCall", {
    id,
    tool: constantFrom("spawn_agent", "send_input", "wait", "close_agent", "followup_task", "list_agents"),
    status: constantFrom("in_progress", "completed", "failed", "interrupted"),
    sender_thread_id: threadId,
    receiver_thread_ids: orAbsent(few(threadId)),
    prompt: maybe(text),
    model: maybe(id),
    reasoning_effort: maybe(constant("high")),
    agents_states: orAbsent(few(tuple(threadId, agentStatus)).map(Object.fromEntries)),
  }),
  tagged("SubAgentActivity", { id, ...activity }),
  tagged("WebSearch", { id, query: text, action: searchAction, results: maybe(few(json)) }),
  tagged("ImageView", { id, path: fileUrl }),
  tagged("ImageGeneration", { id, status: id, revised_prompt: maybe(text), result: text, saved_path: maybe(path) }),
  tagged("Extension", { id, kind: constant("clock.sleep"), durationMs: nat() }),
  tagged("Extension", {
    id,
    kind: constant("web.search"),
    query: text,
    action: maybe(tagged("openPage", { url: text })),
  }),
  tagged("Extension", {
    id,
    kind: constant("image_gen.generation"),
    status: id,
    revisedPrompt: maybe(text),
    result: text,
    transparentBackground: maybe(boolean()),
    failure: imageFailure,
    savedPath: maybe(path),
  }),
  tagged("EnteredReviewMode", { id, target: reviewTarget, user_facing_hint: text }),
  tagged("ExitedReviewMode", { id, review_output: reviewOutput }),
  tagged("FileChange", { id, changes, status: maybe(patchStatus) }),
  tagged("McpToolCall", {
    id,
    server: id,
    tool: id,
    arguments: json,
    connectorId: maybe(id),
    mcpAppResourceUri: maybe(id),
    appName: maybe(id),
    readOnlyHint: maybe(boolean()),
    status: constantFrom("inProgress", "completed", "failed"),
    result: maybe(toolResult),
    error: maybe(record({ message: text })),
    duration: maybe(duration),
  }),
  tagged("ContextCompaction", { id }),
)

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
