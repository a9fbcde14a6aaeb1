// Most providers know only plain functions, so every other kind of tool is offered as one, and its calls are read back.
import { isSealedCompaction } from "../history/context/prompt.ts"
import { ModelFailed } from "../protocol/errors.ts"
import type { FunctionCall, ResponseItem } from "../protocol/response-item.ts"
import { finalFailure } from "./failure.ts"
import { objectIn } from "./fit/text.ts"
import type { FunctionSpec, ModelRequest, ToolSpec } from "./model.ts"
import { describedTools } from "./namespace.ts"
import { providerName } from "./tool-name.ts"

const TOOL_SEARCH = "tool_search"
const TEXT_INPUT = { type: "object", properties: { input: { type: "string" } }, required: ["input"] }

const flatName = (name: string, namespace?: string): string => providerName(namespace ? `${namespace}__${name}` : name)

interface Offer {
  spec: Exclude<Extract<ToolSpec, { description: string }>, { type: "namespace" }>
  namespace?: string
  offered: FunctionSpec
}

/** By the name that the provider knows. */
export type Offers = ReadonlyMap<string, Offer>

/** What a tool search has found stays on offer. */
export function offersOf({ tools, input }: ModelRequest): Offers {
  const offers = new Map<string, Offer>()

  function offer(spec: ToolSpec, wasFound: boolean, namespace?: string): void {
    if (spec.type === "namespace") return describedTools(spec).forEach((inner) => offer(inner, wasFound, spec.name))
    if (spec.type !== "function" && spec.type !== "custom" && spec.type !== "tool_search") {
      throw finalFailure(`${spec.type} is hosted by OpenAI, so it needs responsesModel with functionsOnly: false`)
    }
    if (spec.type === "function" && spec.defer_loading && !wasFound) return
    const name = spec.type === "tool_search" ? TOOL_SEARCH : flatName(spec.name, namespace)
    const earlier = offers.get(name)
    if (earlier && wasFound) return
    if (earlier) throw finalFailure(`two tools would both be offered as the function ${name}: rename one`)
    const parameters = spec.type === "custom" ? TEXT_INPUT : spec.parameters
    const { description } = spec
    offers.set(name, { spec, namespace, offered: { type: "function", name, description, parameters, strict: false } })
  }

  for (const spec of tools) offer(spec, false)
  for (const item of input) {
    if (item.type === "tool_search_output") for (const spec of item.tools as ToolSpec[]) offer(spec, true)
  }
  return offers
}

/** The call as it is stored. One with unreadable arguments, or of an unknown tool, is left for the runtime to answer. */
export function fromPlainFunction(call: FunctionCall, offers: Offers): ResponseItem {
  const { spec, namespace } = (!call.namespace && offers.get(call.name)) || {}
  if (!spec) return call
  const { name: _, arguments: given, ...rest } = call
  if (spec.type === "tool_search") {
    const query = objectIn(given) ?? { unreadable: given }
    return { ...rest, id: undefined, type: "tool_search_call", execution: "client", arguments: query }
  }
  const named = { ...rest, name: spec.name, ...(namespace && { namespace }) }
  const input = spec.type === "custom" && objectIn(given)?.input
  return typeof input === "string" ? { ...named, type: "custom_tool_call", input } : { ...named, arguments: given }
}

/** A stored call or output as that of a plain function. Undefined for a search that the provider itself made. */
export function asPlainFunction(item: ResponseItem): ResponseItem | undefined {
  switch (item.type) {
    case "function_call":
      return item.namespace ? { ...item, name: flatName(item.name, item.namespace), namespace: undefined } : item
    case "custom_tool_call": {
      const { input, ...rest } = item
      return asPlainFunction({ ...rest, type: "function_call", arguments: JSON.stringify({ input }) })
    }
    case "custom_tool_call_output":
      return { ...item, type: "function_call_output" }
    case "tool_search_call": {
      const { call_id, execution, arguments: query, ...rest } = item
      if (!call_id || execution !== "client") return undefined
      return {
        ...rest,
        type: "function_call",
        id: undefined,
        call_id,
        name: TOOL_SEARCH,
        arguments: JSON.stringify(query),
      }
    }
    case "tool_search_output": {
      const { call_id, tools } = item
      const output = tools.length > 0 ? "The tools that were found are now on offer." : "None found."
      return call_id ? { type: "function_call_output", call_id, output } : undefined
    }
    default:
      return item
  }
}

/** A provider of plain functions would pass over a sealed compaction, and so lose the conversation before it. */
export function refuseSealedCompaction(input: readonly ResponseItem[]): void {
  const at = input.findIndex(isSealedCompaction)
  if (at < 0) return
  const message = "the conversation holds an encrypted compaction, which only the provider that made it can read"
  throw new ModelFailed({ message, info: "other", retryable: false, refusedInput: [at] })
}
