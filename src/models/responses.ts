// A model behind OpenAI's Responses API, or behind any server that speaks it.
import type { ClientRequest, IncomingMessage } from "node:http"
import type { ResponseStreamEvent, ResponseUsage } from "openai/resources/responses/responses"
import * as z from "zod"
import manifest from "../../package.json" with { type: "json" }
import { InvalidInput, messageOf, ModelFailed } from "../protocol/errors.ts"
import { excessOf, MESSAGE_LIMITS } from "../protocol/json-limits.ts"
import { parse } from "../protocol/parse.ts"
import type { ResponseItem } from "../protocol/response-item.ts"
import type { TokenUsage } from "../protocol/thread.ts"
import { eventData, drain, newPost, responseTo, textOf } from "./event-stream.ts"
import { connectionFailure, finalFailure, providerFailure } from "./failure.ts"
import { Limits } from "./limits.ts"
import type { Model, ModelEvent, ModelLimits } from "./model.ts"
import { accountHeaders, configuredBaseUrl, OPENAI_URL, takesOpenAiCredentials } from "./openai-account.ts"
import { pastLimit, responseMeter } from "./response-limits.ts"
import { responsesRequest } from "./responses-request.ts"

export interface ResponsesModelOptions extends ModelLimits {
  model: string
  /** Default: OPENAI_BASE_URL, or else OpenAI. */
  baseURL?: string
  /** Default: OPENAI_API_KEY if the server is OpenAI or OPENAI_BASE_URL, and otherwise none. Null sends no key. */
  apiKey?: string | null
  headers?: Record<string, string>
  /** Added to the URL of each request, such as Azure's `api-version`. */
  query?: Record<string, string>
  /** The provider's name, as threads record it. Default "openai". */
  provider?: string
  functionsOnly?: boolean
  body?: Record<string, unknown>
}

const Strings = z.record(z.string(), z.string()).default({})
const Options = Limits.extend({
  model: z.string("expected the name of a model").min(1),
  baseURL: z.string().optional(),
  apiKey: z.string().nullish(),
  headers: Strings,
  query: Strings,
  provider: z.string().default("openai"),
})

export function responsesModel(options: ResponsesModelOptions): Model {
  const {
    model,
    provider,
    query,
    baseURL = configuredBaseUrl(),
    apiKey: key,
    headers: further,
    ...limits
  } = parse(Options, options, "")
  if (baseURL !== undefined && !(/^https?:\/\//i.test(baseURL) && URL.canParse(baseURL))) {
    throw new InvalidInput({ field: "baseURL", problem: "expected an http or https URL" })
  }
  const isOpenAI = takesOpenAiCredentials(baseURL ?? OPENAI_URL)
  const apiKey = (key === undefined && isOpenAI ? process.env.OPENAI_API_KEY : key)?.trim()
  const url = urlOf(baseURL ?? OPENAI_URL, query)
  const headers = { ...ownHeaders(apiKey), ...(isOpenAI && accountHeaders()), ...further }

  return {
    name: model,
    provider,
    ...limits,
    async *stream(request, signal) {
      if (!apiKey && baseURL === undefined) {
        const message = "there is no API key: set OPENAI_API_KEY, or pass apiKey to responsesModel"
        throw new ModelFailed({ message, info: "unauthorized", retryable: false })
      }
      signal.throwIfAborted()
      let post: ClientRequest | undefined
      let response: IncomingMessage | undefined
      let isCompleted = false
      const disconnect = (): void => void post?.destroy()
      signal.addEventListener("abort", disconnect)
      try {
        const body = JSON.stringify(responsesRequest(request))
        post = newPost(url, headers)
        response = await responseTo(post, body)
        if (response.statusCode! >= 300) throw refusalOf(response, await textOf(response))
        const counted = responseMeter()
        for await (const group of eventData(response)) {
          for (const data of group) {
            const event = counted(translate(data))
            isCompleted = event.type === "completed"
            yield event
            if (isCompleted) return
          }
        }
        throw closedEarly()
      } catch (error) {
        signal.throwIfAborted()
        if (error instanceof ModelFailed) throw error
        if (!post) throw finalFailure(`could not build the model's request: ${messageOf(error)}`, error)
        throw connectionFailure(response ? "the model's response broke off" : "could not reach the model", error)
      } finally {
        signal.removeEventListener("abort", disconnect)
        if (isCompleted) drain(response!)
        else disconnect()
      }
    },
  }
}

function urlOf(baseURL: string, query: Record<string, string>): URL {
  const url = new URL(baseURL)
  url.pathname = `${url.pathname.replace(/\/$/, "")}/responses`
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value)
  return url
}

function ownHeaders(apiKey: string | undefined): Record<string, string> {
  return {
    accept: "text/event-stream",
    "content-type": "application/json",
    "user-agent": `threadloom/${manifest.version}`,
    ...(apiKey && { authorization: `Bearer ${apiKey}` }),
  }
}

const closedEarly = (): ModelFailed => connectionFailure("the model's stream closed before response.completed")

/** Providers agree on the field `error`, though not on what it holds. */
function reportOf(error: unknown): { message: string; codes: unknown[] } {
  const { message, code, type } = Object(error) as Record<string, unknown>
  const said = message || error
  return { message: typeof said === "string" ? said : JSON.stringify(said), codes: [code, type] }
}

function refusalOf({ statusCode: status, headers }: IncomingMessage, body: string): ModelFailed {
  const { message, codes } = reportOf(errorIn(body) || body.trim() || "status code (no body)")
  const get = (name: string): string | null => headers[name]?.toString() ?? null
  return providerFailure({ message: `${status} ${message}`, status, codes, headers: { get } })
}

function errorIn(body: string): unknown {
  try {
    return excessOf(body, MESSAGE_LIMITS) ? undefined : (JSON.parse(body) as { error?: unknown }).error
  } catch {
    return undefined
  }
}

/** Servers other than OpenAI's leave out fields that the types promise, so indexes and details have defaults. */
function translate(data: string): ModelEvent {
  if (data === "[DONE]") throw closedEarly()
  if (data === "") return { type: "progress" }
  const excess = excessOf(data, MESSAGE_LIMITS)
  if (excess) throw pastLimit("an event", excess)
  const event = JSON.parse(data) as ResponseStreamEvent & { error?: unknown }
  if (event.error) throw providerFailure(reportOf(event.error))
  switch (event.type) {
    case "response.output_item.added":
      return { type: "itemAdded", item: itemOf(event.item) }
    case "response.output_text.delta":
      return delta("text", 0, event)
    case "response.reasoning_summary_text.delta":
      return delta("reasoningSummary", event.summary_index, event)
    case "response.reasoning_text.delta":
      return delta("reasoningText", event.content_index, event)
    case "response.output_item.done": {
      const refusal = event.item.type === "message" && event.item.content?.find((part) => part.type === "refusal")
      if (refusal) throw finalFailure(`the model refused: ${refusal.refusal}`)
      return { type: "itemDone", item: itemOf(event.item) }
    }
    case "response.completed": {
      const { id, usage } = event.response ?? {}
      return { type: "completed", usage: usage ? usageOf(usage) : null, ...(id && { responseId: id }) }
    }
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
      return { type: "progress" }
  }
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
  if (typeof event.delta !== "string") throw connectionFailure("the model sent a delta that is not text")
  return {
    type: "delta",
    kind,
    index: Number.isInteger(index) ? index! : 0,
    delta: event.delta,
    ...(event.item_id && { itemId: event.item_id }),
  }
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
