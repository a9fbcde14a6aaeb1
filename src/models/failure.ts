// Sorts providers' errors: those that may pass, those that something in the input may have caused, and the rest.
import { messageOf, ModelFailed } from "../protocol/errors.ts"
import type { CodexErrorInfo, TokenUsage } from "../protocol/thread.ts"
import { reportOf, type ErrorReport } from "./error-report.ts"
import { retryAfterMsOf } from "./retry-hint.ts"

/** An error as a provider gave it: as an HTTP answer, or, without `status`, inside a stream. */
interface ProviderError extends ErrorReport {
  status?: number
  headers?: Pick<Headers, "get">
  /** The indexes of the request's input that an error's text points at. */
  locate: (text: string) => number[]
  usage?: TokenUsage | null
  cause?: unknown
}

const MAX_MESSAGE_CHARACTERS = 2000

type Classification = { info: CodexErrorInfo; retryable: boolean; refusesInput?: boolean }

const permanent = (info: CodexErrorInfo): Classification => ({ info, retryable: false })
const transient = (info: CodexErrorInfo): Classification => ({ info, retryable: true })
const disconnected = (httpStatusCode: number | null): Classification =>
  transient({ responseStreamDisconnected: { httpStatusCode } })
const rateLimited = (httpStatusCode: number | null): Classification =>
  transient({ responseTooManyFailedAttempts: { httpStatusCode } })

const BY_CODE = new Map<unknown, Classification>([
  ["context_length_exceeded", permanent("contextWindowExceeded")],
  ["exceed_context_size_error", permanent("contextWindowExceeded")],
  ["insufficient_quota", permanent("usageLimitExceeded")],
  ["usage_limit_reached", permanent("usageLimitExceeded")],
  ["usage_not_included", permanent("usageLimitExceeded")],
  ["billing_hard_limit_reached", permanent("usageLimitExceeded")],
  ["billing_error", permanent("usageLimitExceeded")],
  ["invalid_api_key", permanent("unauthorized")],
  ["authentication_error", permanent("unauthorized")],
  ["permission_error", permanent("other")],
  ["model_not_found", permanent("other")],
  ["cyber_policy", permanent("cyberPolicy")],
  ["server_is_overloaded", transient("serverOverloaded")],
  ["slow_down", transient("serverOverloaded")],
  ["overloaded_error", transient("serverOverloaded")],
])

/** Most providers have no code for a full context, only a sentence. */
const FULL_CONTEXT = new RegExp(
  [
    "max(imum)? (context|model|prompt) (length|size)|max_model_len",
    "(exceed(s|ed)?|greater than|larger than|longer than|overflows) .{0,30}context (window|size|limit|length)",
    "context (window|size|limit|length) .{0,20}(exceeded|only)",
    "(prompt|input) (is )?too long",
    "input tokens? .{0,60}(exceeds?|only supports)",
    "reduce the length of the messages",
    // vLLM, which works the output's limit out from the room that is left.
    "max_tokens must be at least 1, got -",
  ].join("|"),
  "i",
)
/** Anthropic and Gemini say these with status 400. */
const SPENT_QUOTA = /credit balance|usage limits?\b/i
const BAD_KEY = /api.key.{0,10}(not valid|invalid|expired)|(invalid|incorrect) api.key/i

/** Inside a stream there is no status, and only the code tells that the request itself is at fault. */
const FAULTY_REQUEST = /^(invalid_|unsupported_|image_|empty_image|failed_to_download|bad_?request|content_filter)/i
const RATE_LIMIT = /^(rate_limit|too_many_requests|resource_exhausted)/i
const INPUT_PARAM = /input|message|content|prompt|url|image|audio|file|item|call_id|arguments/
/** Other fields of the request, as `param` names them, or as Anthropic does at the start of its message. */
const OTHER_FIELD =
  /^(\d+ )?(model|tools|tool_choice|max_\w+|temperature|top_[kp]|thinking|output_\w+|response_format|text\.format|prompt_cache\w+)([.[]\S*)?:/
/** llama.cpp and Ollama answer with 500 to media that they cannot read. */
const UNREADABLE_MEDIA = /image|audio|\b(png|jpe?g|webp|gif)\b|multimodal/i
/** OpenRouter says so with status 403. */
const FLAGGED = /flagged|moderation/i
const DOWNLOAD_TIMEOUT = /time(d )?out.{0,30}(download|fetch)|(download|fetch).*time(d )?out/i

function classify({ message, codes, param, locate, status: httpStatus }: ProviderError): Classification {
  const known = codes.map((code) => BY_CODE.get(code)).find((classification) => classification !== undefined)
  if (known) return known
  // In a stream, some servers give the status as the code.
  const status = httpStatus ?? codes.map(Number).find((code) => code >= 400 && code < 600)
  const hasCode = (pattern: RegExp): boolean => codes.some((code) => pattern.test(String(code)))
  // OpenAI says so of a request with more tokens than the account may use in a minute, so no wait would help.
  if (status === 429 && /request too large/i.test(message)) return permanent("contextWindowExceeded")
  if (status === 429 || (status === undefined && hasCode(RATE_LIMIT))) return rateLimited(status ?? null)
  if (status === 401 || BAD_KEY.test(message)) return permanent("unauthorized")
  if (status === 402 || SPENT_QUOTA.test(message)) return permanent("usageLimitExceeded")
  // Too many bytes are most often pictures. If leaving those out does not help, a compaction does.
  if (status === 413) return { ...permanent("contextWindowExceeded"), refusesInput: true }
  if (FULL_CONTEXT.test(message)) return permanent("contextWindowExceeded")
  if (status === undefined ? hasCode(FAULTY_REQUEST) : [400, 404, 415, 422].includes(status)) {
    const refusesInput = param ? INPUT_PARAM.test(param) && !OTHER_FIELD.test(`${param}:`) : !OTHER_FIELD.test(message)
    return { info: "other", retryable: DOWNLOAD_TIMEOUT.test(message), refusesInput }
  }
  const pointsAtInput = locate(`${param ?? ""} ${message}`).length > 0
  if (status === 403) return { ...permanent("other"), refusesInput: pointsAtInput || FLAGGED.test(message) }
  const refusesInput = pointsAtInput || UNREADABLE_MEDIA.test(message)
  if (status === undefined) return { ...disconnected(null), refusesInput }
  if (status === 500) return { ...transient("internalServerError"), refusesInput }
  return status > 500 || status === 408 || status === 409 ? disconnected(status) : permanent("other")
}

export function providerFailure(error: ProviderError): ModelFailed {
  const { message, param = "", details, headers, usage, cause } = error
  const { refusesInput, ...classification } = classify(error)
  return new ModelFailed({
    message: message.slice(0, MAX_MESSAGE_CHARACTERS) || "the model's response failed",
    ...classification,
    retryAfterMs: classification.retryable ? retryAfterMsOf(`${message} ${details}`, headers) : undefined,
    refusedInput: refusesInput ? error.locate(`${param} ${message}`) : undefined,
    usage,
    cause,
  })
}

/** The provider was not reached, or its answer broke off. */
export function connectionFailure(problem: string, cause?: unknown): ModelFailed {
  const message = cause === undefined ? problem : `${problem}: ${messageOf(rootCause(cause))}`
  return new ModelFailed({ message: message.slice(0, MAX_MESSAGE_CHARACTERS), ...disconnected(null), cause })
}

/** A failure that is not retried. */
export const finalFailure = (message: string, cause?: unknown): ModelFailed =>
  new ModelFailed({ message: message.slice(0, MAX_MESSAGE_CHARACTERS), ...permanent("other"), cause })

/** The model stopped before it had finished. What it wrote is paid for. */
export function incomplete(reason: string, usage: TokenUsage | null): ModelFailed {
  const message = `the model's response is incomplete: ${reason}`.slice(0, MAX_MESSAGE_CHARACTERS)
  const isFull = /context_(window|length)|model_length/.test(reason)
  return new ModelFailed({ message, ...permanent(isFull ? "contextWindowExceeded" : "other"), usage })
}

/** A status of 200 with a web page or an error, as a wrong base URL or a gateway gives it. `body` is its beginning. */
export function notAStream(contentType: string | null, body: string): ModelFailed {
  const report = reportOf(body)
  const message = `the model's server answered with ${contentType ?? "text"}, not an event stream: ${report.message}`
  const failure = providerFailure({ ...report, message, locate: () => [] })
  // Only an error that names its kind is worth another attempt.
  const isUnnamed = typeof failure.info === "object" && "responseStreamDisconnected" in failure.info
  return isUnnamed ? finalFailure(message) : failure
}

/** `fetch` reports "fetch failed", and keeps the reason further down. */
function rootCause(error: unknown): unknown {
  const inner: unknown = error instanceof AggregateError ? error.errors[0] : error instanceof Error && error.cause
  return inner instanceof Error ? rootCause(inner) : error
}
