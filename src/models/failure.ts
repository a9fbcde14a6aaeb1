// Classifies providers' errors as transient, which are retried, or permanent.
import { messageOf, ModelFailed } from "../protocol/errors.ts"
import type { CodexErrorInfo } from "../protocol/thread.ts"

/** A refusal as a provider gave it: as an HTTP answer, or, without `status`, inside a stream. */
interface ProviderError {
  message: string
  status?: number
  /** The provider's names for the error, such as its `code` and `type`. */
  codes?: readonly unknown[]
  headers?: Pick<Headers, "get">
  cause?: unknown
}

const MAX_MESSAGE_CHARACTERS = 2000

type Classification = { info: CodexErrorInfo; retryable: boolean }

const permanent = (info: CodexErrorInfo): Classification => ({ info, retryable: false })
const transient = (info: CodexErrorInfo): Classification => ({ info, retryable: true })
const disconnected = (httpStatusCode: number | null): Classification =>
  transient({ responseStreamDisconnected: { httpStatusCode } })

const BY_CODE = new Map<unknown, Classification>([
  ["context_length_exceeded", permanent("contextWindowExceeded")],
  ["insufficient_quota", permanent("usageLimitExceeded")],
  ["usage_limit_reached", permanent("usageLimitExceeded")],
  ["usage_not_included", permanent("usageLimitExceeded")],
  ["cyber_policy", permanent("cyberPolicy")],
  ["invalid_prompt", permanent("other")],
  ["server_is_overloaded", transient("serverOverloaded")],
  ["slow_down", transient("serverOverloaded")],
  ["overloaded_error", transient("serverOverloaded")],
])

/** Most providers have no code for a full context, only a sentence. */
const FULL_CONTEXT =
  /maximum context length|exceeds? (the )?(available )?context (window|size|limit)|(prompt|input) is too long|input token count.{0,40}exceeds/i

/** Inside a stream there is no status, and only the code tells that the request itself is at fault. */
const FAULTY_REQUEST = /^(invalid_|unsupported_|image_|empty_image)/

function classify({ message, status, codes = [] }: ProviderError): Classification {
  const known = codes.map((code) => BY_CODE.get(code)).find((classification) => classification !== undefined)
  if (known) return known
  if (status === 401) return permanent("unauthorized")
  if (status === 429) return transient({ responseTooManyFailedAttempts: { httpStatusCode: status } })
  if (FULL_CONTEXT.test(message)) return permanent("contextWindowExceeded")
  if (status === undefined)
    return codes.some((code) => FAULTY_REQUEST.test(String(code))) ? permanent("other") : disconnected(null)
  if (status === 500) return transient("internalServerError")
  return status > 500 || status === 408 || status === 409 ? disconnected(status) : permanent("other")
}

function retryAfterMsOf({ headers, message }: ProviderError): number | undefined {
  const retryAfter = headers?.get("retry-after") ?? ""
  const [, amount = "", unit] = /try again in ([\d.]+) ?(ms|s)/i.exec(message) ?? []
  const waitMs = [
    Number.parseFloat(headers?.get("retry-after-ms") ?? ""),
    Number.parseFloat(retryAfter) * 1000,
    Date.parse(retryAfter) - Date.now(),
    Number.parseFloat(amount) * (unit === "ms" ? 1 : 1000),
  ].find(Number.isFinite)
  return waitMs === undefined ? undefined : Math.max(0, Math.round(waitMs))
}

export function providerFailure(reported: ProviderError): ModelFailed {
  const error = { ...reported, message: reported.message.slice(0, MAX_MESSAGE_CHARACTERS) }
  const classification = classify(error)
  const retryAfterMs = classification.retryable ? retryAfterMsOf(error) : undefined
  return new ModelFailed({ message: error.message, ...classification, retryAfterMs, cause: error.cause })
}

/** The provider was not reached, or its answer broke off. */
export function connectionFailure(problem: string, cause?: unknown): ModelFailed {
  const message = cause === undefined ? problem : `${problem}: ${messageOf(rootCause(cause))}`
  return new ModelFailed({ message: message.slice(0, MAX_MESSAGE_CHARACTERS), ...disconnected(null), cause })
}

/** A failure that is not retried. */
export const finalFailure = (message: string, cause?: unknown): ModelFailed =>
  new ModelFailed({ message: message.slice(0, MAX_MESSAGE_CHARACTERS), ...permanent("other"), cause })

/** `fetch` reports "fetch failed", and keeps the reason further down. */
function rootCause(error: unknown): unknown {
  const inner: unknown = error instanceof AggregateError ? error.errors[0] : error instanceof Error && error.cause
  return inner instanceof Error ? rootCause(inner) : error
}
