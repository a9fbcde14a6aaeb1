import { messageOf, ModelFailed } from "../../protocol/errors.ts"
import type { CodexErrorInfo, TurnError } from "../../protocol/thread.ts"

const isDisconnection = (info: CodexErrorInfo): boolean =>
  typeof info === "object" && "responseStreamDisconnected" in info

/** Whatever failed a turn, as the JSON that is stored and shown. */
export function turnErrorOf(error: unknown): TurnError {
  // Clients take a disconnection to mean that a retry follows.
  const info = error instanceof ModelFailed && !isDisconnection(error.info) ? error.info : "other"
  const tag = error instanceof Error && "_tag" in error && typeof error._tag === "string" ? { _tag: error._tag } : {}
  return { message: messageOf(error), codexErrorInfo: info, additionalDetails: null, ...tag }
}
