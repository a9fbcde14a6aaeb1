import * as z from "zod"
import {
  audioSource,
  count,
  detail,
  duration,
  imageSource,
  maybeFlag,
  maybeText,
  maybeWhole,
  oneOf,
  phase,
} from "./common.ts"
import { present, searchAction, shapesOf, text, texts, valuesOf, whole } from "./common.ts"
import { outputParts } from "./response-items.ts"

const range = z.object({ start: count, end: count })

export const textElements = z.array(z.object({ byte_range: range, placeholder: maybeText })).optional()
export const results = z.array(z.unknown()).nullish()
export const delivery = z.literal("async").nullish()
export const speaker = { agent: text.optional(), model: text.optional() }
export const declined = z.object({ by: text.nullable(), reason: text.nullable() }).optional()
export const patchStatus = z.enum(["completed", "failed", "declined"])
export const toolResult = z.object({ content: z.array(z.unknown()), isError: maybeFlag })
export const imageFailure = oneOf({ usageLimitExceeded: { limitId: text, resetsAt: maybeWhole } }).nullish()

export const memoryCitation = z
  .object({
    entries: z.array(z.object({ path: text, lineStart: count, lineEnd: count, note: text })),
    rolloutIds: texts,
  })
  .nullish()

export const fileChanges = valuesOf(
  oneOf({ add: { content: text }, delete: { content: text }, update: { unified_diff: text, move_path: maybeText } }),
)

/** A history shows only the hint that comes with it. */
export const reviewTarget = z.object({ type: text })

export const generatedImage = { result: text.optional(), fileId: text.optional() }

const finding = z.object({
  title: text,
  body: text,
  confidence_score: z.number(),
  priority: whole,
  code_location: z.object({ absolute_file_path: text, line_range: range }),
})

export const reviewOutput = z
  .object({
    findings: z.array(finding),
    overall_correctness: text,
    overall_explanation: text,
    overall_confidence_score: z.number(),
  })
  .nullish()

export const subAgentActivity = {
  kind: z.enum(["started", "interacted", "interrupted", "completed"]),
  agent_thread_id: text,
  agent_path: text,
  model: maybeText,
  reasoning_effort: maybeText,
}

const userInput = oneOf({
  text: { text, text_elements: textElements },
  image: imageSource,
  local_image: { path: text, detail },
  audio: audioSource,
  local_audio: { path: text },
  skill: { name: text, path: text },
  mention: { name: text, path: text },
})

const parsedCommand = oneOf({
  read: { cmd: text, name: text, path: text },
  list_files: { cmd: text, path: maybeText },
  search: { cmd: text, query: maybeText, path: maybeText },
  unknown: { cmd: text },
})

const agentStatus = z.union([
  z.enum(["pending_init", "running", "interrupted", "shutdown", "not_found"]),
  z.strictObject({ completed: text.nullable() }),
  z.strictObject({ errored: text }),
])

const id = text

/** By `type`, or for an extension's item by `kind`. */
export const turnItemShape = shapesOf({
  UserMessage: { id, client_id: maybeText, content: z.array(userInput) },
  HookPrompt: { id, fragments: z.array(z.object({ text, hookRunId: text })) },
  AgentMessage: {
    id,
    content: z.array(oneOf({ Text: { text } })),
    phase,
    memory_citation: memoryCitation,
    delivery,
    ...speaker,
  },
  FunctionCallOutput: { id, name: text, namespace: maybeText, output: z.union([text, z.array(oneOf(outputParts))]) },
  Plan: { id, text },
  Reasoning: { id, summary_text: texts, raw_content: texts.optional() },
  CommandExecution: {
    id,
    declined,
    plugin_id: maybeText,
    script_path: maybeText,
    process_id: maybeText,
    command: texts,
    cwd: text,
    parsed_cmd: z.array(parsedCommand),
    source: z.enum(["agent", "user_shell", "unified_exec_startup", "unified_exec_interaction"]).optional(),
    status: z.enum(["in_progress", "completed", "failed", "declined"]),
    aggregated_output: maybeText,
    exit_code: maybeWhole,
    duration: duration.nullish(),
    shown: z.object({ command: text, commandActions: z.array(z.object({ type: text, command: text })) }).optional(),
  },
  DynamicToolCall: {
    id,
    declined,
    namespace: maybeText,
    tool: text,
    arguments: present,
    status: z.enum(["in_progress", "completed", "failed"]),
    content_items: z
      .array(oneOf({ inputText: { text }, inputImage: { imageUrl: text }, inputAudio: { audioUrl: text } }))
      .nullish(),
    success: maybeFlag,
    duration: duration.nullish(),
  },
  CollabAgentToolCall: {
    id,
    tool: z.enum([
      "spawn_agent",
      "send_input",
      "resume_agent",
      "wait",
      "close_agent",
      "send_message",
      "followup_task",
      "interrupt_agent",
      "list_agents",
    ]),
    status: z.enum(["in_progress", "completed", "failed", "interrupted"]),
    sender_thread_id: text,
    receiver_thread_ids: texts.optional(),
    prompt: maybeText,
    model: maybeText,
    reasoning_effort: maybeText,
    agents_states: valuesOf(agentStatus).optional(),
  },
  SubAgentActivity: { id, ...subAgentActivity },
  WebSearch: { id, query: text, action: searchAction, results },
  ImageView: { id, path: text },
  ImageGeneration: { id, status: text, revised_prompt: maybeText, result: text, saved_path: maybeText },
  EnteredReviewMode: { id, target: reviewTarget, user_facing_hint: text },
  ExitedReviewMode: { id, review_output: reviewOutput },
  FileChange: { id, declined, changes: fileChanges, status: patchStatus.nullish() },
  McpToolCall: {
    id,
    declined,
    server: text,
    tool: text,
    arguments: present,
    connectorId: maybeText,
    mcpAppResourceUri: maybeText,
    linkId: maybeText,
    appName: maybeText,
    actionName: maybeText,
    pluginId: maybeText,
    readOnlyHint: maybeFlag,
    status: z.enum(["inProgress", "completed", "failed"]),
    result: toolResult.nullish(),
    error: z.object({ message: text }).nullish(),
    duration: duration.nullish(),
  },
  ContextCompaction: { id },
  "Extension clock.sleep": { id, durationMs: count },
  "Extension web.search": { id, query: text, action: searchAction.nullish(), results },
  "Extension image_gen.generation": {
    id,
    status: text,
    revisedPrompt: maybeText,
    ...generatedImage,
    transparentBackground: maybeFlag,
    failure: imageFailure,
    savedPath: maybeText,
  },
})
