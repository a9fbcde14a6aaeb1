// Runners hold their shards by session advisory locks. If connections shared a server session, two could hold one shard.
import * as PgConnection from "@effect/sql-pg/PgConnection"
import * as Effect from "effect/Effect"
import { backendPidOf, isDirect } from "../store/postgres/session.ts"

const REFUSAL =
  "the URL leads to a pooler in transaction mode, and a cluster needs session advisory locks; " +
  "connect to PostgreSQL directly, or through a pooler in session mode"

/** Such a pooler shows in one connection that changes its server process, or in two that have the same. */
export const refuseTransactionPooler = (config: PgConnection.Config): Effect.Effect<void, unknown> =>
  Effect.gen(function* () {
    const first = yield* PgConnection.make(config)
    if (yield* isDirect(first)) return
    const second = yield* PgConnection.make(config)
    // The order is uneven, so that a pooler which hands out its sessions in turn cannot keep in step with it.
    const order = [first, first, second, second, first, second, first]
    const pids = yield* Effect.forEach(order, backendPidOf)
    const isSteady = order.every((connection, index) => pids[index] === pids[order.indexOf(connection)])
    if (!isSteady || new Set(pids).size === 1) yield* Effect.fail(new Error(REFUSAL))
  }).pipe(Effect.scoped)
