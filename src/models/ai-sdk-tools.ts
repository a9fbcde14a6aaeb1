// The AI SDK's providers share only plain functions, so every other kind of tool is offered as one and read back.
import type { LanguageModelV3FunctionTool, LanguageModelV3ToolCall } from "@ai-sdk/provider"
import { excessOf, VALUE_LIMITS } from "../protocol/json-limits.ts"
import type { Json, JsonObject } from "../protocol/json.ts"
import type { ResponseItem } from "../protocol/response-item.ts"
import { finalFailure } from "./failure.ts"
import type { ModelRequest, ToolSpec } from "./model.ts"
import { describedTools } from "./namespace.ts"
import { providerName } from "./tool-name.ts"

export const TOOL_SEARCH = "tool_search"

const TEXT_INPUT = { type: "object", properties: { input: { type: "string" } }, required: ["input"] }

export const flatName = (name: string, namespace?: string): string =>
  providerName(namespace ? `${namespace}__${name}` : name)

interface Offer {
  spec: Extract<ToolSpec, { description: string }>
  namespace?: string
  tool: LanguageModelV3FunctionTool
}

/** By the name that the provider knows. What a tool search has found stays on offer. */
export function offersOf({ tools, input }: ModelRequest): Map<string, Offer> {
  const offers = new Map<string, Offer>()
  function offer(spec: ToolSpec, wasFound: boolean, namespace?: string): void {
    if (spec.type === "namespace") return describedTools(spec).forEach((inner) => offer(inner, wasFound, spec.name))
    if (spec.type !== "function" && spec.type !== "custom" && spec.type !== "tool_search") {
      throw finalFailure(`${spec.type} is hosted by the Responses API, so it needs responsesModel`)
    }
    if (spec.type === "function" && spec.defer_loading && !wasFound) return
    const name = spec.type === "tool_search" ? TOOL_SEARCH : flatName(spec.name, namespace)
    const inputSchema = (spec.type === "custom" ? TEXT_INPUT : spec.parameters) as Offer["tool"]["inputSchema"]
    offers.set(name, { spec, namespace, tool: { type: "function", name, description: spec.description, inputSchema } })
  }
  const found = input.flatMap((item) => (item.type === "tool_search_output" ? (item.tools as ToolSpec[]) : []))
  for (const spec of found) offer(spec, true)
  for (const spec of tools) offer(spec, false)
  return offers
}

/** A call with unreadable arguments, or of an unknown tool, is passed on for the runtime to answer. */
export function callOf(call: LanguageModelV3ToolCall, offers: Map<string, Offer>): ResponseItem {
  const { toolCallId: call_id, toolName, input } = call
  const { spec, namespace } = offers.get(toolName) ?? {}
  if (spec?.type === "tool_search") {
    return { type: "tool_search_call", call_id, execution: "client", arguments: argumentsOf(input) }
  }
  const head = { call_id, name: spec?.name ?? toolName, ...(namespace && { namespace }) }
  const text = spec?.type === "custom" && argumentsOf(input).input
  if (typeof text === "string") return { type: "custom_tool_call", ...head, input: text }
  return { type: "function_call", ...head, arguments: input || "{}" }
}

/** Providers insist on an object, even where the model wrote none. */
export function argumentsOf(text: string): JsonObject {
  let value: Json
  try {
    value = excessOf(text, VALUE_LIMITS) ? null : (JSON.parse(text || "{}") as Json)
  } catch {
    value = null
  }
  return typeof value === "object" && value !== null && !Array.isArray(value)
    ? (value as JsonObject)
    : { unreadable: text }
}
