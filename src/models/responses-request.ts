// A ModelRequest as the body that the Responses API accepts.
import { isJsonObject, type JsonObject } from "../protocol/json.ts"
import type { Fitted } from "./fit/fit.ts"
import { wellFormed } from "./fit/text.ts"
import type { ModelRequest, ToolSpec } from "./model.ts"
import { strictSchemaOf } from "./strict-schema.ts"

export function responsesRequest(request: ModelRequest, input: Fitted[], tools: readonly ToolSpec[]): JsonObject {
  const { effort, summary, outputSchema } = request
  const reasoning = { effort: effort ?? undefined, summary: summary === "none" ? undefined : (summary ?? undefined) }
  return {
    model: request.model,
    instructions: request.instructions?.toWellFormed(),
    input: input.map(({ item }) => ({ ...item, ...OWN_FIELDS }) as JsonObject),
    ...(tools.length > 0 && {
      tools: wellFormed(tools) as readonly JsonObject[],
      tool_choice: "auto",
      parallel_tool_calls: true,
    }),
    ...((reasoning.effort ?? reasoning.summary) && { reasoning }),
    ...(outputSchema && { text: { format: formatOf(wellFormed(outputSchema)) } }),
    // The thread's log is the only copy of the conversation, so reasoning has to travel with it.
    store: false,
    include: ["reasoning.encrypted_content"],
    prompt_cache_key: request.cacheKey,
    stream: true,
  }
}

/** Stored with an item, and not sent. */
const OWN_FIELDS = { internal_chat_message_metadata_passthrough: undefined, provider_metadata: undefined }

function formatOf(schema: JsonObject): JsonObject {
  const strict = strictSchemaOf(schema)
  return { type: "json_schema", name: "output", schema: strict ?? schema, strict: strict !== undefined }
}

/** Objects are merged field by field, and any other value replaces. A field that is undefined is then not sent. */
export function merged(base: JsonObject, changes: JsonObject): JsonObject {
  const changed = Object.entries(changes).map(([name, value]) => {
    const before = base[name]
    return [name, isJsonObject(before) && isJsonObject(value) ? merged(before, value) : value]
  })
  return { ...base, ...Object.fromEntries(changed) }
}
