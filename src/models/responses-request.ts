// A ModelRequest as the body that the Responses API accepts.
import type { Json, JsonObject } from "../protocol/json.ts"
import { withoutAgentMessage } from "./agent-message.ts"
import type { ModelRequest } from "./model.ts"
import { isStrictSchema } from "./strict-schema.ts"

export function responsesRequest(request: ModelRequest): JsonObject {
  const { effort, summary, outputSchema, tools } = request
  const reasoning = { effort: effort ?? undefined, summary: summary === "none" ? undefined : (summary ?? undefined) }
  return {
    model: request.model,
    instructions: request.instructions ?? undefined,
    input: inputOf(request.input.map(withoutAgentMessage) as JsonObject[]),
    ...(tools.length > 0 && { tools: tools as readonly JsonObject[], tool_choice: "auto", parallel_tool_calls: true }),
    ...((reasoning.effort ?? reasoning.summary) && { reasoning }),
    ...(outputSchema && {
      text: {
        format: { type: "json_schema", name: "output", schema: outputSchema, strict: isStrictSchema(outputSchema) },
      },
    }),
    // The thread's log is the only copy of the conversation, so reasoning has to travel with it.
    store: false,
    include: ["reasoning.encrypted_content"],
    prompt_cache_key: request.cacheKey,
    stream: true,
  }
}

/** The API refuses an id that does not begin as its own ids for that type do. */
const ID_PREFIXES = new Map<unknown, string>([
  ["message", "msg_"],
  ["reasoning", "rs_"],
  ["function_call", "fc_"],
  ["function_call_output", "fco_"],
  ["custom_tool_call", "ctc_"],
  ["custom_tool_call_output", "ctco_"],
])

function inputOf(items: readonly JsonObject[]): JsonObject[] {
  return items.flatMap((item, index) => {
    if (item.type === "reasoning" && !canReplay(item, items[index + 1])) return []
    const sent: Record<string, Json | undefined> = { ...item }
    delete sent.internal_chat_message_metadata_passthrough
    delete sent.provider_metadata
    const prefix = ID_PREFIXES.get(item.type)
    if (prefix && !(typeof sent.id === "string" && sent.id.startsWith(prefix))) delete sent.id
    if (item.type !== "reasoning") return [sent]
    // Given an id and nothing to decrypt, the API looks for a stored item, and none was stored.
    if (!sent.encrypted_content) delete sent.id
    return [Object.fromEntries(Object.entries(sent).filter(([, value]) => value !== null))]
  })
}

/** The API refuses other providers' reasoning, and reasoning that no message or call follows, as after an interrupt. */
function canReplay(reasoning: JsonObject, next: JsonObject | undefined): boolean {
  if (reasoning.provider_metadata !== undefined || next === undefined) return false
  return next.type !== "message" || next.role === "assistant"
}
