// The connections between nodes.
import { once } from "node:events"
import { connect, type Socket as Connection } from "node:net"
import * as NodeSocket from "@effect/platform-node-shared/NodeSocket"
import * as NodeSocketServer from "@effect/platform-node-shared/NodeSocketServer"
import * as Runners from "effect/cluster/Runners"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as RpcClient from "effect/rpc/RpcClient"
import * as RpcSerialization from "effect/rpc/RpcSerialization"
import { Socket, SocketError, SocketOpenError } from "effect/socket/Socket"
import { SocketServer, type SocketServerError } from "effect/socket/SocketServer"

interface Address {
  host: string
  port: number
}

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

export const serverLayer = (bind: Address): Layer.Layer<SocketServer, SocketServerError> =>
  Layer.effect(SocketServer)(
    Effect.map(NodeSocketServer.make({ ...bind, noDelay: true }), (server) => ({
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

const open = Effect.fnUntraced(function* (address: Address) {
  const connection = yield* Effect.acquireRelease(
    // An error reaches the reader as the close that follows it.
    Effect.sync(() => prepare(connect({ ...address, noDelay: true })).on("error", () => {})),
    (opened) => Effect.sync(() => opened.destroy()),
  )
  yield* Effect.tryPromise({
    try: (signal) => once(connection, "connect", { signal }),
    catch: (cause) => new SocketError({ reason: new SocketOpenError({ kind: "Unknown", cause }) }),
  })
  return connection
})

/** The stock one waits up to ten seconds for a frozen runner, and holds its calls back from the next owner that long. */
export const clientLayer = (
  failoverMs: number,
): Layer.Layer<Runners.RpcClientProtocol, never, RpcSerialization.RpcSerialization> =>
  Layer.effect(Runners.RpcClientProtocol)(
    Effect.map(RpcSerialization.RpcSerialization, (serialization) => ({
      codecFor: serialization.codecFor,
      make: Effect.fnUntraced(function* ({ host, port }) {
        const socket = yield* NodeSocket.fromDuplex(open({ host, port }), { openTimeout: failoverMs / 3 })
        return yield* RpcClient.makeProtocolSocket({ pingInterval: failoverMs / 6, pingTimeout: failoverMs }).pipe(
          Effect.provideService(Socket, socket),
          Effect.provideService(RpcSerialization.RpcSerialization, serialization),
        )
      }, Effect.orDie),
    })),
  )
