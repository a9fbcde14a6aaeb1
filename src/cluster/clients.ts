// This node's way to the entities, wherever they are.
import { make as entityIdOf } from "effect/cluster/EntityId"
import type { ShardId } from "effect/cluster/ShardId"
import { Sharding } from "effect/cluster/Sharding"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { SHARDS } from "./sharding.ts"
import { ShardEvents, Tree } from "./wire.ts"

export interface Clients {
  tree: Effect.Success<typeof Tree.client>
  /** One for each shard. */
  shards: ReturnType<Effect.Success<typeof ShardEvents.client>>[]
  shardOf: (entityId: string) => ShardId
  /** Whether the entity's shard is this node's. */
  isHere: (entityId: string) => boolean
  fork: <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>
}

export const makeClients: Effect.Effect<Clients, never, Sharding> = Effect.gen(function* () {
  const sharding = yield* Sharding
  const shardOf = (entityId: string): ShardId => sharding.getShardId(entityIdOf(entityId), "default")
  // An entity's shard follows from a hash of its id, so ids are tried until each shard has one.
  const shardIds = new Map<number, string>()
  for (let id = 0; shardIds.size < SHARDS; id++) shardIds.set(shardOf(String(id)).id, String(id))
  const shard = yield* ShardEvents.client
  return {
    tree: yield* Tree.client,
    shards: [...shardIds.values()].map((id) => shard(id)),
    shardOf,
    isHere: (entityId) => sharding.hasShardId(shardOf(entityId)),
    fork: Effect.runForkWith(yield* Effect.context<never>()),
  }
})
