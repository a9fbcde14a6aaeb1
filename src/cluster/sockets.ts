// The connections between nodes: TLS 1.3 with the cluster's secret as the pre-shared key, which proves both sides.
import { constants } from "node:crypto"
import { once } from "node:events"
import type { Socket as Connection } from "node:net"
import { connect, type TlsOptions } from "node:tls"
import * as NodeSocket from "@effect/platform-node-shared/NodeSocket"
import * as NodeSocketServer from "@effect/platform-node-shared/NodeSocketServer"
import * as Runners from "effect/cluster/Runners"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import * as RpcClient from "effect/rpc/RpcClient"
import * as RpcSerialization from "effect/rpc/RpcSerialization"
import type { Scope } from "effect/Scope"
import { Socket, SocketError, SocketOpenError } from "effect/socket/Socket"
import { SocketServer, type SocketServerError } from "effect/socket/SocketServer"
import type { Secret } from "./secret.ts"

interface Address {
  host: string
  port: number
}

/** Node's pre-shared keys need a cipher with SHA-256. OpenSSL adds a key exchange, which gives forward secrecy. */
const TLS = { minVersion: "TLSv1.3", ciphers: "TLS_AES_128_GCM_SHA256" } as const
/** A runner that closes also waits this long for a peer that stalls. */
const HANDSHAKE_MS = 3000
/** A larger frame closes its connection for all who share it. The limits on input keep a call far below it. */
const MAX_FRAME_BYTES = 240 * 2 ** 20

/**
 * Effect 4.2.1 has each write that returns false listen for "drain" or "close". Many may do so at once, and after the
 * close neither comes, which would keep a runner from ever shutting down.
 */
function prepare(connection: Connection): Connection {
  return connection.setMaxListeners(0).once("close", () => {
    connection.write = () => {
      throw new Error("the connection is closed")
    }
  })
}

const serverOptions = (secret: Secret): TlsOptions => ({
  ...TLS,
  pskCallback: () => Redacted.value(secret()),
  // A session ticket would let its holder in after the secret has changed.
  secureOptions: constants.SSL_OP_NO_TICKET,
  handshakeTimeout: HANDSHAKE_MS,
  noDelay: true,
})

export const serverLayer = (bind: Address, secret: Secret): Layer.Layer<SocketServer, SocketServerError> =>
  Layer.effect(SocketServer)(
    Effect.map(NodeSocketServer.makeTls({ ...bind, ...serverOptions(secret) }), (server) => ({
      ...server,
      run: (handler) =>
        server.run((socket) =>
          Effect.withFiber(({ context }) => {
            prepare(Context.getUnsafe(context, NodeSocket.NetSocket))
            // A node that dies resets its connections, which is no failure of this one.
            return Effect.catchDefect(handler(socket), (defect) =>
              defect instanceof SocketError ? Effect.void : Effect.die(defect),
            )
          }),
        ),
    })),
  )

/** Nothing can be read after a bad frame, but Effect closes the connection only for this one error. */
export const serverSerializationLayer: Layer.Layer<RpcSerialization.RpcSerialization> = Layer.effect(
  RpcSerialization.RpcSerialization,
)(
  Effect.map(RpcSerialization.RpcSerialization, (serialization) => ({
    ...serialization,
    makeUnsafe() {
      const parser = serialization.makeUnsafe()
      const decode: typeof parser.decode = (data) => {
        try {
          return parser.decode(data)
        } catch {
          throw new RpcSerialization.MaxBufferSizeExceeded({ maxBufferSize: MAX_FRAME_BYTES })
        }
      }
      return { ...parser, decode }
    },
  })),
).pipe(Layer.provide(RpcSerialization.layerSchemaBinary({ maxFrameSize: MAX_FRAME_BYTES })))

const openError = (cause: unknown): SocketError =>
  new SocketError({ reason: new SocketOpenError({ kind: "Unknown", cause }) })

const dial = (address: Address, secret: Secret): Connection =>
  connect({
    ...address,
    ...TLS,
    pskCallback: () => ({ psk: Redacted.value(secret()), identity: "threadloom" }),
    // A server may ignore the key and show a certificate. Only then is this called, and no certificate will do.
    checkServerIdentity: () => new Error("it showed a certificate"),
    rejectUnauthorized: true,
  }).setNoDelay()

function opener(
  secret: Secret,
  failoverMs: number,
): (address: Address) => Effect.Effect<Connection, SocketError, Scope> {
  /** Runners whose failed handshake has been reported. Calls try again many times a second. */
  const reported = new Set<string>()
  return Effect.fnUntraced(function* (address) {
    const name = `${address.host}:${address.port}`
    const connection = yield* Effect.acquireRelease(
      // An error reaches the reader as the close that follows it.
      Effect.sync(() => prepare(dial(address, secret)).on("error", () => {})),
      (opened) => Effect.sync(() => opened.destroy()),
    )
    const reach = (event: string, withinMs: number): Effect.Effect<unknown, unknown> =>
      Effect.timeout(
        Effect.tryPromise({ try: (signal) => once(connection, event, { signal }), catch: (e) => e }),
        withinMs,
      )
    const report = (error: unknown): Effect.Effect<void> => {
      if (reported.has(name)) return Effect.void
      reported.add(name)
      return Effect.logWarning(`no TLS handshake with the runner at ${name}`, error)
    }
    yield* reach("connect", failoverMs / 3)
    // The runner's event loop takes part in this, so it may take as long as a ping.
    yield* Effect.tapError(reach("secureConnect", failoverMs), report)
    reported.delete(name)
    return connection
  }, Effect.mapError(openError))
}

/** The stock one waits up to ten seconds for a frozen runner, and holds its calls back from the next owner that long. */
export function clientLayer(failoverMs: number, secret: Secret): Layer.Layer<Runners.RpcClientProtocol> {
  const open = opener(secret, failoverMs)
  return Layer.effect(Runners.RpcClientProtocol)(
    Effect.map(RpcSerialization.RpcSerialization, (serialization) => ({
      codecFor: serialization.codecFor,
      make: Effect.fnUntraced(function* ({ host, port }) {
        const socket = yield* NodeSocket.fromDuplex(open({ host, port }))
        return yield* RpcClient.makeProtocolSocket({ pingInterval: failoverMs / 6, pingTimeout: failoverMs }).pipe(
          Effect.provideService(Socket, socket),
          Effect.provideService(RpcSerialization.RpcSerialization, serialization),
        )
      }, Effect.orDie),
    })),
    // An event that is stored must get through, whatever its size.
  ).pipe(Layer.provide(RpcSerialization.layerSchemaBinary({ maxFrameSize: "unbounded" })))
}
