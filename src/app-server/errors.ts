// The one place that knows Codex's error codes, and its wording for the runtime's errors. Clients match on both.
import * as errors from "../protocol/errors.ts"

const INVALID_REQUEST = -32600
const METHOD_NOT_FOUND = -32601
const INTERNAL_ERROR = -32603
const OVERLOADED = -32001

export class RpcError extends Error {
  readonly code: number
  readonly data: object | undefined

  constructor(code: number, message: string, data?: object) {
    super(message)
    this.code = code
    this.data = data
  }
}

export const refusal = (message: string): RpcError => new RpcError(INVALID_REQUEST, message)
export const malformed = (problem: string): RpcError => refusal(`Invalid request: ${problem}`)
export const overloaded = (): RpcError => new RpcError(OVERLOADED, "Server overloaded; retry later.")
export const unknownMethod = (method: string): RpcError =>
  new RpcError(METHOD_NOT_FOUND, `Method not found: ${method.slice(0, 200)}`)

const READS = ["thread/read", "thread/turns/list", "thread/items/list", "thread/items/read"]
const METHODS_THAT_SAY_SESSION = ["thread/resume", "thread/fork", "thread/archive", "thread/unarchive"]
const METADATA_UPDATES = ["thread/name/set", "thread/metadata/update"]
const METHODS_THAT_NEED_A_ROLLOUT = [...METHODS_THAT_SAY_SESSION, ...METADATA_UPDATES, "thread/delete"]

export function toRpcError(error: unknown, method: string): RpcError {
  if (error instanceof RpcError) return error
  if (error instanceof errors.TurnNotSteerable) return notSteerable(error.kind, method)
  const wording = missingThread(error, method) ?? wrongState(error, method) ?? badParams(error, method)
  if (wording !== undefined) return refusal(wording)
  return new RpcError(INTERNAL_ERROR, `failed to ${actionOf(method)}: ${errors.messageOf(error)}`)
}

function actionOf(method: string): string {
  if (READS.includes(method) || method === "thread/resume" || method === "thread/fork") return "read thread"
  if (method === "thread/list" || method === "thread/search") return "list threads"
  return method === "turn/start" ? "submit turn input" : `carry out ${method}`
}

function badParams(error: unknown, method: string): string | undefined {
  if (error instanceof errors.InvalidThreadId) {
    const noun = METHODS_THAT_SAY_SESSION.includes(method)
      ? "session"
      : method === "thread/list"
        ? "parent thread"
        : "thread"
    return `invalid ${noun} id: ${error.message}`
  }
  if (error instanceof errors.InvalidInput || error instanceof errors.KeyConflict) {
    return `Invalid request: ${error.message}`
  }
  if (error instanceof errors.InvalidCursor) return `invalid cursor: ${error.cursor}`
  if (error instanceof errors.TurnNotFound) {
    if (error.mustBeQueued) return `queued submission not found: ${error.turnId}`
    return method === "thread/fork"
      ? `lastTurnId '${error.turnId}' was not found in the source thread`
      : `turn not found: ${error.turnId}`
  }
  if (error instanceof errors.WrongHistoryMode) {
    return error.operation === "rollback"
      ? "paginated threads do not support thread/rollback"
      : "thread/revert only supports paginated threads"
  }
  return undefined
}

function missingThread(error: unknown, method: string): string | undefined {
  const feature = method === "thread/read" ? "includeTurns" : method
  const noRollout = (id: string): string | undefined =>
    METHODS_THAT_NEED_A_ROLLOUT.includes(method) ? `no rollout found for thread id ${id}` : undefined
  if (error instanceof errors.ThreadNotArchived) return `no archived rollout found for thread id ${error.threadId}`
  if (error instanceof errors.ThreadNotFound || error instanceof errors.ThreadClosed) {
    return noRollout(error.threadId) ?? `thread not ${READS.includes(method) ? "loaded" : "found"}: ${error.threadId}`
  }
  if (error instanceof errors.ThreadNotMaterialized) {
    const unavailable = `${feature} is unavailable before first user message`
    return noRollout(error.threadId) ?? `thread ${error.threadId} is not materialized yet; ${unavailable}`
  }
  if (error instanceof errors.ThreadEphemeral) {
    if (method.startsWith("thread/queue/"))
      return `ephemeral thread does not support queued submissions: ${error.threadId}`
    if (METADATA_UPDATES.includes(method))
      return `ephemeral thread does not support metadata updates: ${error.threadId}`
    if (method === "thread/delete") return `thread is not persisted and cannot be deleted: ${error.threadId}`
    return noRollout(error.threadId) ?? `ephemeral threads do not support ${feature}`
  }
  if (error instanceof errors.ThreadArchived) {
    if (method === "thread/archive" || method === "thread/name/set") return noRollout(error.threadId)
    return `session ${error.threadId} is archived. Call thread/unarchive to unarchive it first.`
  }
  return undefined
}

function wrongState(error: unknown, method: string): string | undefined {
  const steering = method === "turn/steer"
  if (error instanceof errors.NoActiveTurn) return `no active turn to ${steering ? "steer" : "interrupt"}`
  if (error instanceof errors.WrongTurn) {
    const quoted = (id: string): string => (steering ? `\`${id}\`` : id)
    return `expected active turn id ${quoted(error.expected)} but found ${quoted(error.actual)}`
  }
  if (error instanceof errors.ThreadBusy) return `Cannot ${method.replace("thread/", "")} while a turn is in progress.`
  if (error instanceof errors.ThreadLeased || error instanceof errors.Fenced) {
    return `thread ${error.threadId} already has an active writer`
  }
  const isPlain = [errors.Denied, errors.QueueFull, errors.StoreReadOnly, errors.ModelMissing].some(
    (kind) => error instanceof kind,
  )
  return isPlain ? errors.messageOf(error) : undefined
}

function notSteerable(kind: string, method: string): RpcError {
  if (method === "turn/start") {
    const name = kind.charAt(0).toUpperCase() + kind.slice(1)
    return new RpcError(INTERNAL_ERROR, `failed to submit turn input: ActiveTurnNotSteerable { turn_kind: ${name} }`)
  }
  const message = `cannot steer a ${kind} turn`
  const codexErrorInfo = ["compact", "review"].includes(kind) ? { activeTurnNotSteerable: { turnKind: kind } } : "other"
  return new RpcError(INVALID_REQUEST, message, { message, codexErrorInfo, additionalDetails: null })
}
