// One client's conversation with the server: the handshake, then requests that are answered as they finish.
import type { Audience } from "./audience.ts"
import { Client } from "./client.ts"
import { malformed, overloaded, refusal, type RpcError, toRpcError, unknownMethod } from "./errors.ts"
import { decodeMessage, type Request, type RequestId } from "./messages.ts"
import type { Call, Method } from "./method.ts"
import { methods } from "./methods/table.ts"
import { Outbox } from "./outbox.ts"
import type { Setup } from "./setup.ts"
import { Spool } from "./spool.ts"
import type { Transport } from "./transport.ts"
import { toWireJson } from "./wire-json.ts"

/** A request counts until its answer has left, so this also bounds what a slow client makes us hold. */
export const MAX_REQUESTS_IN_FLIGHT = 256

/** Resolves once the client has gone and each of its requests has been answered. Its turns go on without it. */
export async function serveConnection(transport: Transport, setup: Setup, audience: Audience): Promise<void> {
  const outbox = new Outbox(transport)
  const client = new Client(setup, outbox, (threadId) => audience.statusTold(threadId))
  const inFlight = new Set<Promise<void>>()

  function methodFor(name: string): Method {
    if (name === "initialize" && client.identity) throw refusal("Already initialized")
    if (name !== "initialize" && !client.identity) throw refusal("Not initialized")
    const found = methods.get(name)
    if (!found) throw unknownMethod(name)
    return found
  }

  const errorResponse = (id: RequestId | null, { code, message, data }: RpcError): string =>
    toWireJson({ id, error: { code, message, data } })

  async function answer({ id, method, params, trace }: Request): Promise<void> {
    let release = (): void => undefined
    const answered = new Promise<void>((resolve) => (release = resolve))
    const call: Call = { ...setup, audience, client, trace, hold: (threadId) => outbox.hold(threadId, answered) }
    let result: unknown
    let sent: Promise<void>
    try {
      result = await methodFor(method)(params, call)
      sent = outbox.send(result instanceof Spool ? spooledResponse(id, result) : toWireJson({ id, result }))
    } catch (error) {
      sent = outbox.send(errorResponse(id, toRpcError(error, method)))
    }
    release()
    await sent
    if (result instanceof Spool) await result.close().catch(setup.onError)
  }

  audience.clients.add(client)
  try {
    for await (const bytes of transport.incoming) {
      const message = decodeMessage(bytes)
      if (message.kind === "response") await client.take(message).catch(setup.onError)
      // Waiting for a refusal to leave stops the reading of a client that sends without listening.
      if (message.kind === "refused") await outbox.send(errorResponse(null, malformed(message.problem)))
      if (message.kind !== "request") continue
      if (inFlight.size >= MAX_REQUESTS_IN_FLIGHT) await outbox.send(errorResponse(message.id, overloaded()))
      else {
        const answered = answer(message).finally(() => inFlight.delete(answered))
        inFlight.add(answered)
      }
    }
  } finally {
    await Promise.all(inFlight)
    const { watched } = client
    for (const threadId of watched) client.unwatch(threadId)
    audience.clients.delete(client)
    await audience.released(watched).catch(setup.onError)
    await outbox.drained()
  }
}

async function* spooledResponse(id: RequestId, result: Spool): AsyncIterable<string | Uint8Array> {
  yield `{"id":${toWireJson(id)},"result":`
  yield* result.read()
  yield "}"
}
