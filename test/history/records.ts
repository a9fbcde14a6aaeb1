// Builders for logs. Each hides whatever a test does not mention.
import { replay } from "../support/replay.ts"
import { threadIdOf } from "./random-items.ts"
import { wholeLog } from "./random-log.ts"

export const event = (type, fields = {}) => ({ type: "event_msg", payload: { type, ...fields } })
export const started = (turn_id, fields) => event("task_started", { turn_id, ...fields })
export const completed = (turn_id, fields) => event("task_complete", { turn_id, ...fields })
export const aborted = (turn_id, fields) => event("turn_aborted", { turn_id, reason: "interrupted", ...fields })
export const rolledBack = (num_turns) => event("thread_rolled_back", { num_turns })
export const user = (message, fields) => event("user_message", { message, ...fields })
export const agent = (message, fields) => event("agent_message", { message, ...fields })
export const item = (turn_id, stored) => event("item_completed", { thread_id: threadIdOf(1), turn_id, item: stored })

export const userItem = (id, text, fields) => ({
  type: "UserMessage",
  id,
  content: [{ type: "text", text }],
  ...fields,
})
export const agentItem = (id, text, phase) => ({ type: "AgentMessage", id, content: [{ type: "Text", text }], phase })
export const planItem = (id, text) => ({ type: "Plan", id, text })

export const modelItem = (payload) => ({ type: "response_item", payload })
export const said = (role, text) => ({
  type: "message",
  role,
  content: [{ type: role === "assistant" ? "output_text" : "input_text", text }],
})
export const compacted = (message, replacement_history) => ({
  type: "compacted",
  payload: { message, replacement_history },
})
export const turnContext = (fields) => ({
  type: "turn_context",
  payload: {
    cwd: "/work",
    approval_policy: "never",
    sandbox_policy: { type: "read-only" },
    model: "m",
    summary: "auto",
    ...fields,
  },
})

export const legacyLog = (...body) => wholeLog("legacy", body.flat())
export const paginatedLog = (...body) => wholeLog("paginated", body.flat())

export function withHeader(fields, [header, ...rest]) {
  return [{ ...header, payload: { ...header.payload, ...fields } }, ...rest]
}

const wordsOf = (shown) => shown.text ?? shown.content?.[0]?.text ?? shown.type

/** Each turn as `[id, status, ...what its items say]`. */
export const outline = (log, options) =>
  replay(log, options).turns.map(({ id, status, items }) => [id, status, ...items.map(wordsOf)])
