import * as z from "zod"
import { anyObject, count, maybeText, shapesOf, text } from "./common.ts"

export const approvalPolicy = z.union([text, anyObject])

export const collaborationMode = z.object({
  mode: text,
  settings: z.object({ model: text, reasoning_effort: maybeText, developer_instructions: maybeText }).optional(),
})

/** The payload of each type of record. Events and response items are then judged by their own `type`. */
export const payloadShape = shapesOf({
  session_meta: { id: text, timestamp: text, cwd: text, originator: text, cli_version: text },
  event_msg: { type: text },
  response_item: { type: text },
  turn_context: {
    turn_id: maybeText,
    cwd: text,
    approval_policy: approvalPolicy,
    sandbox_policy: z.object({ type: text.optional(), mode: text.optional() }),
    model: text,
    effort: maybeText,
    summary: maybeText,
    collaboration_mode: collaborationMode.nullish(),
    developer_instructions: maybeText,
  },
  world_state: { full: z.boolean(), state: anyObject },
  compacted: {
    message: text,
    replacement_history: z.array(z.object({ type: text })).nullish(),
    window_number: count.nullish(),
  },
  inter_agent_communication: {
    id: maybeText,
    author: text,
    recipient: text,
    content: text,
    encrypted_content: maybeText,
    trigger_turn: z.boolean(),
  },
  inter_agent_communication_metadata: { trigger_turn: z.boolean() },
  security_risk_score: {},
  realtime_item: {},
})
