// Limits on what an MCP server sends. A message is measured before the client parses it.
import { INTERNAL_ERROR } from "@modelcontextprotocol/client"
import { excessOf, MESSAGE_LIMITS, type JsonLimits } from "../../protocol/json-limits.ts"
import { readableResponse } from "./readable-response.ts"

export const MAX_MESSAGE_BYTES = 10 * 1024 * 1024
/** The client checks each value against its schemas, which takes far more memory than parsing it. */
const LIMITS: JsonLimits = { ...MESSAGE_LIMITS, values: 250_000 }
const MAX_ENVELOPE_BYTES = 1024

export const TOO_LARGE = "is larger than 10 MB"

export const excessOfMessage = (message: Buffer): string | undefined =>
  message.length > MAX_MESSAGE_BYTES ? TOO_LARGE : excessOf(message, LIMITS)

export const errorResponse = (id: unknown, excess: string): string =>
  JSON.stringify({ jsonrpc: "2.0", id, error: { code: INTERNAL_ERROR, message: `the result ${excess}` } })

/**
 * The message, or what stands in for one that is past a limit: an error for a response, and for a request the same
 * without its params, which the client refuses. Undefined if it is past a limit and no JSON-RPC message.
 */
export function withinLimits(message: Buffer): string | undefined {
  const excess = excessOfMessage(message)
  if (!excess) return readableResponse(message.toString())
  const envelope = envelopeOf(message)
  return envelope && ("method" in envelope ? JSON.stringify(envelope) : errorResponse(envelope.id, excess))
}

/** Of a message's members only one is an object: its params, its result or its error. This empties that one. */
function envelopeOf(message: Buffer): { id?: unknown } | undefined {
  const head = message.subarray(0, message.indexOf("{", message.indexOf("{") + 1) + 1)
  const tail = message.subarray(message.lastIndexOf("}", message.lastIndexOf("}") - 1))
  if (head.length + tail.length > MAX_ENVELOPE_BYTES) return undefined
  try {
    const envelope: unknown = JSON.parse(head.toString() + tail.toString())
    return typeof envelope === "object" && envelope !== null ? envelope : undefined
  } catch {
    return undefined
  }
}
