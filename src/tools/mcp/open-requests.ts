// Follows each request from the client to its response, for what the client does not do by itself.
import { INTERNAL_ERROR, type RequestId, type Transport } from "@modelcontextprotocol/client"
import type { JsonObject } from "../../protocol/json.ts"
import { readableResult } from "./readable-result.ts"
import { readablePage } from "./tool-list.ts"

type Repair = (result: JsonObject) => JsonObject

const REPAIRS: Record<string, Repair> = {
  initialize: (result) => result,
  "tools/list": readablePage,
  "tools/call": readableResult,
}
const BROKEN_OFF = { code: INTERNAL_ERROR, message: "the connection ended before the server answered" }

/**
 * Repairs results before the client checks them, fails a request whose stream has ended and cannot be resumed, and
 * hangs up on the stream of one that is cancelled. It must come before the client connects.
 */
export function followRequests(transport: Transport): void {
  const open = new Map<RequestId | undefined, { repair: Repair; hangUp: AbortController }>()
  const send = transport.send.bind(transport)

  // The client calls a listener that the transport already has before its own.
  transport.onmessage = (message) => {
    if ("method" in message) return
    const request = open.get(message.id)
    open.delete(message.id)
    if (request && "result" in message) message.result = request.repair(message.result as JsonObject)
  }

  transport.send = async (message, options) => {
    if (!("method" in message)) return send(message, options)
    if (message.method === "notifications/cancelled") {
      const request = open.get(message.params?.requestId as RequestId)
      return send(message, options).finally(() => request?.hangUp.abort())
    }
    const repair = REPAIRS[message.method]
    if (!repair || !("id" in message)) return send(message, options)

    const { id } = message
    const hangUp = new AbortController()
    const requestSignal = options?.requestSignal ?? hangUp.signal
    requestSignal.addEventListener("abort", () => open.delete(id))
    open.set(id, { repair, hangUp })
    function onRequestStreamEnd(): void {
      if (open.has(id)) transport.onmessage?.({ jsonrpc: "2.0", id, error: BROKEN_OFF })
    }
    await send(message, { ...options, requestSignal, onRequestStreamEnd }).catch((error: unknown) => {
      open.delete(id)
      throw error
    })
  }
}
