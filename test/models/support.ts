import type { Model, ModelEvent, ModelRequest } from "../../src/models/model.ts"
import type { ResponseItem } from "../../src/protocol/response-item.ts"

export const userMessage = (text: string) =>
  ({ type: "message", role: "user", content: [{ type: "input_text", text }] }) as ResponseItem

export const request = (fields: Partial<ModelRequest> = {}): ModelRequest => ({
  model: "test-model",
  instructions: null,
  input: [userMessage("Hello")],
  tools: [],
  effort: null,
  summary: null,
  outputSchema: null,
  cacheKey: "thread-1",
  ...fields,
})

/** One response, without the events that only show life. */
export async function eventsOf(
  model: Model,
  fields: Partial<ModelRequest> = {},
  signal = new AbortController().signal,
) {
  const events: ModelEvent[] = []
  for await (const event of model.stream(request(fields), signal)) if (event.type !== "progress") events.push(event)
  return events
}

export const itemsOf = (events: ModelEvent[]) =>
  events.flatMap((event) => (event.type === "itemDone" ? [event.item] : []))
