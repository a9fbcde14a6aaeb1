// The one place that knows Codex's error codes and wording. Clients match on both.
import * as errors from "../protocol/errors.ts"

const INVALID_REQUEST = -32600
const METHOD_NOT_FOUND = -32601
const INTERNAL_ERROR = -32603
const OVERLOADED = -32001

export class RpcError extends Error {
  readonly code: number

  constructor(code: number, message: string) {
    super(message)
    this.code = code
  }
}

export const refusal = (message: string): RpcError => new RpcError(INVALID_REQUEST, message)
export const malformed = (problem: string): RpcError => refusal(`Invalid request: ${problem}`)
export const overloaded = (): RpcError => new RpcError(OVERLOADED, "Server overloaded; retry later.")
export const unknownMethod = (method: string): RpcError =>
  new RpcError(METHOD_NOT_FOUND, `Method not found: ${method.slice(0, 200)}`)

export function toRpcError(error: unknown, method: string): RpcError {
  if (error instanceof RpcError) return error
  const wording = refusalWording(error, method)
  if (wording !== undefined) return refusal(wording)
  const action = method === "thread/list" || method === "thread/search" ? "list threads" : "read thread"
  return new RpcError(INTERNAL_ERROR, `failed to ${action}: ${errors.messageOf(error)}`)
}

/** Undefined for a failure that is not the client's doing. */
function refusalWording(error: unknown, method: string): string | undefined {
  const feature = method === "thread/read" ? "includeTurns" : method
  if (error instanceof errors.InvalidThreadId) {
    return `invalid ${method === "thread/list" ? "parent " : ""}thread id: ${error.message}`
  }
  if (error instanceof errors.InvalidInput) return `Invalid request: ${error.message}`
  if (error instanceof errors.InvalidCursor) return `invalid cursor: ${error.cursor}`
  if (error instanceof errors.ThreadNotFound) return `thread not loaded: ${error.threadId}`
  if (error instanceof errors.ThreadEphemeral) return `ephemeral threads do not support ${feature}`
  if (error instanceof errors.ThreadNotMaterialized) {
    return `thread ${error.threadId} is not materialized yet; ${feature} is unavailable before first user message`
  }
  return undefined
}
