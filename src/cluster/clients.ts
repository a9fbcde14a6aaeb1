// This node's way to the entities, wherever they are.
import { make as entityIdOf } from "effect/cluster/EntityId"
import type { ShardId } from "effect/cluster/ShardId"
import { Sharding } from "effect/cluster/Sharding"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { SHARDS } from "./sharding.ts"
import { Lookout, Tree } from "./wire.ts"

export interface Clients {
  tree: Effect.Success<typeof Tree.client>
  /** One for each shard. */
  lookouts: ReturnType<Effect.Success<typeof Lookout.client>>[]
  shardOf: (entityId: string) => ShardId
  /** Whether the entity's shard is this node's. */
  isHere: (entityId: string) => boolean
  fork: <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>
}

export const makeClients: Effect.Effect<Clients, never, Sharding> = Effect.gen(function* () {
  const sharding = yield* Sharding
  const shardOf = (entityId: string): ShardId => sharding.getShardId(entityIdOf(entityId), "default")
  // An entity's shard follows from a hash of its id, so ids are tried until each shard has one.
  const lookoutIds = new Map<number, string>()
  for (let id = 0; lookoutIds.size < SHARDS; id++) lookoutIds.set(shardOf(String(id)).id, String(id))
  const lookout = yield* Lookout.client
  return {
    tree: yield* Tree.client,
    lookouts: [...lookoutIds.values()].map((id) => lookout(id)),
    shardOf,
    isHere: (entityId) => sharding.hasShardId(shardOf(entityId)),
    fork: Effect.runForkWith(yield* Effect.context<never>()),
  }
})
