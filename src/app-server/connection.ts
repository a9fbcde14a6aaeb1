// One client's conversation with the server: the handshake, then requests that are answered as they finish.
import { malformed, overloaded, refusal, type RpcError, toRpcError, unknownMethod } from "./errors.ts"
import { decodeMessage, type Request } from "./messages.ts"
import type { Host, Method } from "./method.ts"
import { initialize } from "./methods/initialize.ts"
import { methods } from "./methods/table.ts"
import { Spool } from "./spool.ts"
import type { Transport } from "./transport.ts"
import { toWireJson } from "./wire-json.ts"

/** A request counts until its answer has left, so this also bounds what a slow client makes us hold. */
export const MAX_REQUESTS_IN_FLIGHT = 256

/** Resolves once the client has gone and each of its requests has been answered. */
export async function serveConnection(transport: Transport, host: Host): Promise<void> {
  const inFlight = new Set<Promise<void>>()
  let initialized = false

  const handshake: Method = (params) => {
    if (initialized) throw refusal("Already initialized")
    const result = initialize(params, host)
    initialized = true
    return result
  }

  function methodFor(name: string): Method {
    if (name === "initialize") return handshake
    if (!initialized) throw refusal("Not initialized")
    const found = methods.get(name)
    if (!found) throw unknownMethod(name)
    return found
  }

  const sendError = (id: Request["id"] | null, { code, message }: RpcError): Promise<void> =>
    transport.send([toWireJson({ id, error: { code, message } })])

  async function answer({ id, method, params }: Request): Promise<void> {
    let result: unknown
    try {
      result = await methodFor(method)(params, host)
      await transport.send(result instanceof Spool ? spooledResponse(id, result) : [toWireJson({ id, result })])
    } catch (error) {
      await sendError(id, toRpcError(error, method))
    } finally {
      if (result instanceof Spool) await result.close()
    }
  }

  for await (const bytes of transport.incoming) {
    const message = decodeMessage(bytes)
    // Waiting for a refusal to leave stops the reading of a client that sends without listening.
    if (message.kind === "refused") await sendError(null, malformed(message.problem))
    if (message.kind !== "request") continue
    if (inFlight.size >= MAX_REQUESTS_IN_FLIGHT) await sendError(message.request.id, overloaded())
    else {
      const answered = answer(message.request).finally(() => inFlight.delete(answered))
      inFlight.add(answered)
    }
  }
  await Promise.all(inFlight)
}

async function* spooledResponse(id: Request["id"], result: Spool): AsyncIterable<string | Uint8Array> {
  yield `{"id":${toWireJson(id)},"result":`
  yield* result.read()
  yield "}"
}
