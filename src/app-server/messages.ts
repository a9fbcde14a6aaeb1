// JSON-RPC as Codex speaks it: without the `jsonrpc` field.
import * as z from "zod"
import { excessOf, excessOfValue, MESSAGE_LIMITS, VALUE_LIMITS } from "../protocol/json-limits.ts"
import { outlineOf } from "../protocol/json-outline.ts"
import type { TraceContext } from "../protocol/op.ts"
import { MAX_MESSAGE_BYTES } from "./transport.ts"

/** What a request holds is checked and copied several times, so it gets fewer values than a record that is only read. */
const LIMITS = { nesting: MESSAGE_LIMITS.nesting, values: VALUE_LIMITS.values }
/** Room for the largest image and a text. With one character outside Latin-1, each copy takes twice this in heap. */
export const MAX_PARSED_BYTES = 36 * 2 ** 20
/** Of all that is not an image or audio. It is stored and sent in more copies, at up to two bytes a character. */
export const MAX_TEXT_BYTES = 8 * 2 ** 20
const MAX_ID_CHARACTERS = 1024

const TraceField = z.string().max(8192).nullish()
const Trace = z.object({ traceparent: TraceField, tracestate: TraceField }).nullish()

export type RequestId = string | number

export interface Notification {
  method: string
  params: object
  /** On a durable notification: where a client that has seen it can rejoin. */
  cursor?: string
}

export interface Request {
  kind: "request"
  id: RequestId
  method: string
  params: unknown
  /** It stands beside the params. A malformed one is left out, and the request is served all the same. */
  trace?: TraceContext | null
}

/** A client's answer to one of our requests. */
export interface Response {
  kind: "response"
  id: RequestId
  result: unknown
  failed: boolean
  /** The limit that it is past. Then the result was not read. */
  problem?: string
}

export type Incoming =
  | Request
  | Response
  /** Past a limit. The id is null if it could not be read. */
  | { kind: "refused"; id: RequestId | null; problem: string }
  /** A notification, or something that is no message. Neither is answered. */
  | { kind: "other" }

export function decodeMessage(bytes: Buffer | "oversized"): Incoming {
  if (bytes === "oversized") return refused(null, `the message is over ${MAX_MESSAGE_BYTES} bytes`)
  const excess = bytes.length > MAX_PARSED_BYTES ? `is over ${MAX_PARSED_BYTES} bytes` : excessOf(bytes, LIMITS)
  const fields = parse(excess ? outlineOf(bytes) : bytes)
  const problem = excess ? `the message ${excess}` : bytes.length > MAX_TEXT_BYTES && excessOfText(fields)
  const message = messageOf(fields)
  if (!problem) return message
  if (message.kind === "response") return { ...message, result: undefined, problem }
  return refused(message.kind === "request" ? message.id : null, problem)
}

function excessOfText({ params, result, ...envelope }: Record<string, unknown>): string | undefined {
  const rest = [envelope, withoutMedia(params, "input"), withoutMedia(result, "contentItems")]
  const excess = excessOfValue(rest, { ...MESSAGE_LIMITS, bytes: MAX_TEXT_BYTES })
  return excess && `apart from images and audio, the message ${excess}`
}

/** A copy in which the parts of this list have no URLs. One with a character that no URL holds counts as text. */
function withoutMedia(fields: unknown, list: string): unknown {
  const parts: unknown = Object(fields)[list]
  if (!Array.isArray(parts)) return fields
  const isText = ([name, value]: [string, unknown]): boolean =>
    !/^(url|imageUrl|audioUrl)$/.test(name) || typeof value !== "string" || /[^ -~]/.test(value)
  const textOf = (part: unknown): unknown =>
    part && typeof part === "object" ? Object.fromEntries(Object.entries(part).filter(isText)) : part
  return { ...(fields as object), [list]: parts.map(textOf) }
}

const refused = (id: RequestId | null, problem: string): Incoming => ({ kind: "refused", id, problem })

function messageOf({ id, method, params, trace, result, error }: Record<string, unknown>): Incoming {
  if (typeof id !== "string" && typeof id !== "number") return { kind: "other" }
  if (String(id).length > MAX_ID_CHARACTERS) return refused(null, `the id is over ${MAX_ID_CHARACTERS} characters`)
  if (typeof method === "string") return { kind: "request", id, method, params, trace: Trace.safeParse(trace).data }
  if (method !== undefined || (result === undefined && error == null)) return { kind: "other" }
  return { kind: "response", id, result, failed: error != null }
}

function parse(bytes: Buffer | undefined): Record<string, unknown> {
  try {
    return Object(JSON.parse(new TextDecoder().decode(bytes)))
  } catch {
    return {}
  }
}
