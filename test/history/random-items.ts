// Random items, and the values that they are made of. Ids come from small pools, so that they often repeat.
import fc from "fast-check"

const { array, boolean, constant, constantFrom, nat, oneof, tuple } = fc
export const record = (fields) => fc.record(fields, { noNullPrototype: true })
export const few = (item) => array(item, { maxLength: 3 })
export const maybe = (value) => oneof(constant(undefined), constant(null), { arbitrary: value, weight: 2 })
export const orAbsent = (value) => oneof(constant(undefined), value)
export const tagged = (type, fields = {}) => record({ type: constant(type), ...fields })
export const often = (weight, arbitrary) => ({ weight, arbitrary })

export const threadIdOf = (number) => `00000000-0000-7000-8000-${String(number).padStart(12, "0")}`

export const text = constantFrom("", " ", "yes", "two\nlines\n", "  padded ", "汉字 🧵", "\ufeff", "\u0085", "a\r\nb")
export const request = oneof(often(6, text), constant("open files\n## My request for Codex:\n fix it "))
export const turn_id = constantFrom("t1", "t1", "t2", "t3", "t4", "rollout-1")
export const id = constantFrom("a", "b", "c", "d")
export const threadId = constantFrom(threadIdOf(900_001), threadIdOf(900_002))
export const path = constantFrom("/work/a.txt", "/work/é b.txt", "/work/B", "/work/a/b")
export const json = constantFrom(null, 1, "x", { deep: [true] })
export const time = maybe(nat(2e9))
export const duration = record({ secs: nat(100), nanos: nat(999_999_999) })
export const detail = constantFrom(null, "auto", "low", "high", "original")
export const phase = maybe(constantFrom("commentary", "final_answer"))
const range = record({ start: nat(2), end: nat(5) })
export const textElements = orAbsent(few(record({ byte_range: range, placeholder: maybe(text) })))
export const citation = maybe(
  record({ entries: few(record({ path, lineStart: nat(9), lineEnd: nat(9), note: text })), rolloutIds: few(threadId) }),
)
export const error = record({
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

export const searchAction = oneof(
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
export const changes = few(tuple(path, change)).map(Object.fromEntries)
export const patchStatus = constantFrom("completed", "failed", "declined")
export const toolResult = record({
  content: few(json),
  structuredContent: maybe(json),
  isError: maybe(boolean()),
  _meta: maybe(json),
})
export const reviewTarget = oneof(tagged("uncommittedChanges"), tagged("custom", { instructions: text }))
const finding = record({
  title: text,
  body: text,
  confidence_score: constant(0.5),
  priority: nat(3),
  code_location: record({ absolute_file_path: path, line_range: range }),
})
export const reviewOutput = maybe(
  record({
    findings: few(finding),
    overall_correctness: text,
    overall_explanation: text,
    overall_confidence_score: nat(1),
  }),
)
export const activity = {
  kind: constantFrom("started", "interacted", "interrupted", "completed"),
  agent_thread_id: threadId,
  agent_path: constant("/root/helper"),
}
export const imageFailure = maybe(
  tagged("usageLimitExceeded", { limitId: text, resetsAt: oneof(constant(null), nat()) }),
)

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
