// JSON-RPC as Codex speaks it: without the `jsonrpc` field.
import * as z from "zod"
import { excessOf, type JsonLimits, MESSAGE_LIMITS, VALUE_LIMITS } from "../protocol/json-limits.ts"
import { outlineOf } from "../protocol/json-outline.ts"
import type { TraceContext } from "../protocol/op.ts"
import { MAX_MESSAGE_BYTES } from "./transport.ts"

/** What a request holds is checked and copied several times, so it gets fewer values than a record that is only read. */
export const REQUEST_LIMITS: JsonLimits = { nesting: MESSAGE_LIMITS.nesting, values: VALUE_LIMITS.values }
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
  const excess = excessOf(bytes, REQUEST_LIMITS)
  if (!excess) return messageOf(parse(bytes))
  const problem = `the message ${excess}`
  const outline = messageOf(parse(outlineOf(bytes)))
  if (outline.kind === "response") return { ...outline, problem }
  return refused(outline.kind === "request" ? outline.id : null, problem)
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
