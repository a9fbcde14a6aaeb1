// What a provider says about an error. Each has a shape of its own, and a gateway wraps that of the provider behind it.
import { excessOf, MESSAGE_LIMITS } from "../protocol/json-limits.ts"
import { isJsonObject, type JsonObject } from "../protocol/json.ts"

export interface ErrorReport {
  message: string
  /** The provider's names for the error, such as its `code` and `type`. */
  codes: unknown[]
  /** The field of the request that is at fault. */
  param?: string
  /** The error as JSON, for details such as a time to wait. */
  details: string
}

const MAX_CHARACTERS = 8000

/** `body` is the text of a reply or of an event, or what was parsed from it. */
export function reportOf(body: unknown): ErrorReport {
  const outer = [typeof body === "string" ? (parsed(body) ?? body.trim()) : body].flat()[0]
  const error = (isJsonObject(outer) && (outer.error ?? (Object(outer.response) as JsonObject).error)) || outer
  const { message, detail, code, type, status, param, metadata } = Object(error) as JsonObject
  const details = (JSON.stringify(error) ?? "").slice(0, MAX_CHARACTERS)
  const said = [message, detail, error].find((text) => text && typeof text === "string") as string | undefined
  const { raw } = Object(metadata) as JsonObject
  return {
    message: `${said ?? (error ? details : "")}${typeof raw === "string" ? `: ${raw}` : ""}`.slice(0, MAX_CHARACTERS),
    codes: [code, type, status],
    ...(typeof param === "string" && { param }),
    details,
  }
}

function parsed(text: string): unknown {
  try {
    return excessOf(text, MESSAGE_LIMITS) ? undefined : JSON.parse(text)
  } catch {
    return undefined
  }
}
