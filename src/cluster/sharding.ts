// Sets up Effect Cluster, which keeps the list of runners and the locks on shards in PostgreSQL.
import * as PgClient from "@effect/sql-pg/PgClient"
import * as MessageStorage from "effect/cluster/MessageStorage"
import * as RunnerAddress from "effect/cluster/RunnerAddress"
import * as RunnerHealth from "effect/cluster/RunnerHealth"
import * as Runners from "effect/cluster/Runners"
import { RunnerStorage } from "effect/cluster/RunnerStorage"
import type { Sharding } from "effect/cluster/Sharding"
import * as ShardingConfig from "effect/cluster/ShardingConfig"
import * as SocketRunner from "effect/cluster/SocketRunner"
import * as SqlRunnerStorage from "effect/cluster/SqlRunnerStorage"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Semaphore from "effect/Semaphore"
import type { SqlClient } from "effect/sql/SqlClient"
import { clientConfig } from "../store/postgres/connection.ts"
import type { PostgresLocation } from "../store/postgres/location.ts"
import type { NodeOptions } from "./options.ts"
import { refuseTransactionPooler } from "./pooler.ts"
import { watchSecret, type Secret } from "./secret.ts"
import { clientLayer, serverLayer, serverSerializationLayer } from "./sockets.ts"

/** All nodes must agree on it. */
export const SHARDS = 64

const configOf = ({ address, failoverMs, handoverMs }: NodeOptions): Layer.Layer<ShardingConfig.ShardingConfig> =>
  ShardingConfig.layer({
    runnerAddress: Option.map(Option.fromUndefinedOr(address), (given) => RunnerAddress.make(given.host, given.port)),
    shardsPerGroup: SHARDS,
    shardLockExpiration: failoverMs,
    shardLockRefreshInterval: failoverMs / 3,
    runnerHealthCheckInterval: failoverMs,
    refreshAssignmentsInterval: failoverMs / 12,
    entityMessagePollInterval: failoverMs / 3,
    entityTerminationTimeout: handoverMs,
    entityMaxIdleTime: "10 seconds",
    // The runtime's own `maxLoaded` is the limit.
    maxResidentEntities: "unbounded",
    // Each subscriber holds a place in it, so a limit would let them shut out calls. A thread bounds its own inbox.
    entityMailboxCapacity: "unbounded",
    simulateRemoteSerialization: false,
  })

const runnerStorage = (
  place: PostgresLocation,
  onRefresh: (askedAtMs: number) => void,
): Layer.Layer<RunnerStorage, unknown, SqlClient | ShardingConfig.ShardingConfig> =>
  Layer.effect(RunnerStorage)(
    Effect.gen(function* () {
      // The prefix names the locks too, which keeps clusters in different schemas apart.
      const storage = yield* SqlRunnerStorage.make({ prefix: `${place.schema}.cluster` })
      const releasing = yield* Semaphore.make(1)
      return RunnerStorage.of({
        ...storage,
        refresh: (address, shardIds) =>
          Effect.flatMap(
            Effect.sync(() => performance.now()),
            (askedAtMs) =>
              Effect.tap(storage.refresh(address, shardIds), () => Effect.sync(() => onRefresh(askedAtMs))),
          ),
        // Effect releases shards all at once on one connection, and a release's deadline includes its wait for that
        // connection. A missed deadline replaces the connection, which drops every lock.
        release: (address, shardId) => releasing.withPermit(storage.release(address, shardId)),
      })
    }),
  )

/** `onRefresh` hears each time that the database has confirmed a runner's locks, with the time when it was asked. */
export function shardingLayer(
  place: PostgresLocation,
  options: NodeOptions,
  onRefresh: (askedAtMs: number) => void,
): Layer.Layer<Sharding | SqlClient, unknown> {
  const bind = options.bind ?? options.address
  const health = Layer.provide(RunnerHealth.layerPing, Runners.layerRpc)
  const nodeWith = (secret: Secret) =>
    Layer.provide(
      bind
        ? Layer.provide(SocketRunner.layer, [serverLayer(bind, secret), serverSerializationLayer, health])
        : SocketRunner.layerClientOnly,
      [clientLayer(options.failoverMs, secret), runnerStorage(place, onRefresh), MessageStorage.layerNoop],
    )
  const config = clientConfig(place.url)
  const database = Effect.as(refuseTransactionPooler(config), PgClient.layer({ ...config, maxConnections: 3 }))
  return Layer.unwrap(Effect.map(watchSecret(place.schema, options.failoverMs / 3), nodeWith)).pipe(
    Layer.provide(configOf(options)),
    Layer.provideMerge(Layer.unwrap(database)),
  )
}
