// A model behind OpenAI's Responses API, or behind any server that speaks it.
import type { OpenAI } from "openai"
import type {
  ResponseCreateParamsStreaming,
  ResponseStreamEvent,
  ResponseUsage,
} from "openai/resources/responses/responses"
import { InvalidInput, messageOf, ModelFailed } from "../protocol/errors.ts"
import type { ResponseItem } from "../protocol/response-item.ts"
import type { TokenUsage } from "../protocol/thread.ts"
import { connectionFailure, finalFailure, providerFailure } from "./failure.ts"
import { limitsOf } from "./limits.ts"
import type { Model, ModelEvent, ModelLimits } from "./model.ts"
import { responsesRequest } from "./responses-request.ts"

export interface ResponsesModelOptions extends ModelLimits {
  model: string
  /** Default: OPENAI_BASE_URL, or else OpenAI. */
  baseURL?: string
  /** Default: OPENAI_API_KEY. Null sends no key. Only OpenAI itself is sure to need one. */
  apiKey?: string | null
  headers?: Record<string, string>
  /** Added to the URL of each request, such as Azure's `api-version`. */
  query?: Record<string, string>
  /** The provider's name, as threads record it. Default "openai". */
  provider?: string
}

export function responsesModel(options: ResponsesModelOptions): Model {
  if (typeof options?.model !== "string" || options.model === "") {
    throw new InvalidInput({ field: "model", problem: "expected the name of a model" })
  }
  const baseURL = options.baseURL ?? (process.env.OPENAI_BASE_URL?.trim() || undefined)
  if (baseURL !== undefined && !(/^https?:\/\//i.test(baseURL) && URL.canParse(baseURL))) {
    throw new InvalidInput({ field: "baseURL", problem: "expected an http or https URL" })
  }
  const apiKey = (options.apiKey === undefined ? process.env.OPENAI_API_KEY : options.apiKey)?.trim()
  let client: OpenAI | undefined

  return {
    name: options.model,
    provider: options.provider ?? "openai",
    ...limitsOf(options),
    async *stream(request, signal) {
      if (!apiKey && baseURL === undefined) {
        const message = "there is no API key: set OPENAI_API_KEY, or pass apiKey to responsesModel"
        throw new ModelFailed({ message, info: "unauthorized", retryable: false })
      }
      const { OpenAI } = await import("openai")
      signal.throwIfAborted()
      // The client never removes its listener, so it gets a signal that lives no longer than the request.
      const attempt = new AbortController()
      const abort = (): void => attempt.abort()
      signal.addEventListener("abort", abort)
      let answered = false
      try {
        client ??= new OpenAI({
          baseURL,
          // The client insists on a key, but a null header keeps it from being sent.
          apiKey: apiKey || "none",
          defaultHeaders: { ...(!apiKey && { authorization: null }), ...options.headers },
          defaultQuery: options.query,
          maxRetries: 0,
          logLevel: "off",
        })
        const body = responsesRequest(request) as unknown as ResponseCreateParamsStreaming
        const events = await client.responses.create(body, { signal: attempt.signal })
        answered = true
        yield* translate(events)
      } catch (error) {
        signal.throwIfAborted()
        if (error instanceof ModelFailed) throw error
        if (error instanceof OpenAI.APIConnectionError) throw connectionFailure("could not reach the model", error)
        if (error instanceof OpenAI.APIError) {
          const { message, status, headers, code, type } = error
          throw providerFailure({ message, status, headers, codes: [code, type], cause: error })
        }
        if (answered) throw connectionFailure("the model's response broke off", error)
        throw finalFailure(`could not build the model's request: ${messageOf(error)}`, error)
      } finally {
        signal.removeEventListener("abort", abort)
      }
    },
  }
}

/** Servers other than OpenAI's leave out fields that the types promise, so indexes and details have defaults. */
async function* translate(events: AsyncIterable<ResponseStreamEvent>): AsyncIterable<ModelEvent> {
  for await (const event of events) {
    switch (event.type) {
      case "response.output_item.added":
        yield { type: "itemAdded", item: itemOf(event.item) }
        break
      case "response.output_text.delta":
        yield delta("text", 0, event)
        break
      case "response.reasoning_summary_text.delta":
        yield delta("reasoningSummary", event.summary_index, event)
        break
      case "response.reasoning_text.delta":
        yield delta("reasoningText", event.content_index, event)
        break
      case "response.output_item.done": {
        const refusal = event.item.type === "message" && event.item.content?.find((part) => part.type === "refusal")
        if (refusal) throw finalFailure(`the model refused: ${refusal.refusal}`)
        yield { type: "itemDone", item: itemOf(event.item) }
        break
      }
      case "response.completed":
        yield { type: "completed", usage: event.response?.usage ? usageOf(event.response.usage) : null }
        return
      case "response.incomplete":
        throw finalFailure(
          `the model's response is incomplete: ${event.response?.incomplete_details?.reason ?? "no reason given"}`,
        )
      case "response.failed": {
        const { code, message = "the model's response failed" } = event.response?.error ?? {}
        throw providerFailure({ message, codes: [code] })
      }
      case "error":
        throw providerFailure({ message: event.message ?? "the model's response failed", codes: [event.code] })
      default:
        yield { type: "progress" }
    }
  }
  throw connectionFailure("the model's stream closed before response.completed")
}

function itemOf(item: { type: string }): ResponseItem {
  const lists = item.type === "message" ? { content: [] } : item.type === "reasoning" ? { summary: [] } : {}
  return { ...lists, ...item } as ResponseItem
}

function delta(
  kind: Extract<ModelEvent, { type: "delta" }>["kind"],
  index: number | undefined,
  event: { delta: string; item_id?: string },
): ModelEvent {
  return { type: "delta", kind, index: index ?? 0, delta: event.delta, ...(event.item_id && { itemId: event.item_id }) }
}

function usageOf(usage: Partial<ResponseUsage>): TokenUsage {
  const inputTokens = usage.input_tokens ?? 0
  const outputTokens = usage.output_tokens ?? 0
  return {
    totalTokens: usage.total_tokens ?? inputTokens + outputTokens,
    inputTokens,
    cachedInputTokens: usage.input_tokens_details?.cached_tokens ?? 0,
    cacheWriteInputTokens: usage.input_tokens_details?.cache_write_tokens ?? 0,
    outputTokens,
    reasoningOutputTokens: usage.output_tokens_details?.reasoning_tokens ?? 0,
  }
}
