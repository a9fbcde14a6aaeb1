// JSON-RPC as Codex speaks it: without the `jsonrpc` field.
import * as z from "zod"
import type { TraceContext } from "../protocol/op.ts"
import { MAX_NESTING, nestsTooDeep } from "../store/rollout-file/json-line.ts"
import { MAX_MESSAGE_BYTES } from "./transport.ts"

const Trace = z.object({ traceparent: z.string().nullish(), tracestate: z.string().nullish() }).nullish()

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
}

type Incoming =
  | Request
  | Response
  /** Past a limit, so that its id is unknown. */
  | { kind: "refused"; problem: string }
  /** A notification, or something that is no message. Neither is answered. */
  | { kind: "other" }

export function decodeMessage(bytes: Buffer | "oversized"): Incoming {
  if (bytes === "oversized") return { kind: "refused", problem: `the message is over ${MAX_MESSAGE_BYTES} bytes` }
  if (nestsTooDeep(bytes)) return { kind: "refused", problem: `the message is nested over ${MAX_NESTING} levels deep` }
  const { id, method, params, trace, result, error } = parse(bytes)
  if (typeof id !== "string" && typeof id !== "number") return { kind: "other" }
  if (typeof method === "string") return { kind: "request", id, method, params, trace: Trace.safeParse(trace).data }
  if (method !== undefined || (result === undefined && error == null)) return { kind: "other" }
  return { kind: "response", id, result, failed: error != null }
}

function parse(bytes: Buffer): Record<string, unknown> {
  try {
    return Object(JSON.parse(new TextDecoder().decode(bytes)))
  } catch {
    return {}
  }
}
