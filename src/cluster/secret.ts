// The secret by which nodes know each other. It is in the database, so whoever may use the store is a node.
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { Scope } from "effect/Scope"
import { SqlClient } from "effect/sql/SqlClient"

/** Gives the secret as it was last read. */
export type Secret = () => Redacted.Redacted<Uint8Array>

/** The server makes the secret, from 244 random bits, so that no statement in its log holds it. */
const createIfMissing = (schema: string): string => `DO $$ BEGIN
  PERFORM pg_advisory_xact_lock(hashtextextended('threadloom secret ${schema}', 0));
  IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = '${schema}' AND tablename = 'cluster_secret') THEN
    CREATE TABLE "${schema}".cluster_secret (is_only boolean PRIMARY KEY DEFAULT true CHECK (is_only), secret bytea NOT NULL);
  END IF;
  INSERT INTO "${schema}".cluster_secret (secret)
    VALUES (sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())))
    ON CONFLICT DO NOTHING;
END $$`

/** Reads the secret now and at intervals, so that deleting it rotates it. While reads fail, the last one stays. */
export function watchSecret(schema: string, intervalMs: number): Effect.Effect<Secret, unknown, SqlClient | Scope> {
  return Effect.gen(function* () {
    const sql = yield* SqlClient
    const create = sql.unsafe(createIfMissing(schema))
    const read: Effect.Effect<ReturnType<Secret>, unknown> = Effect.flatMap(
      sql<{ secret: Uint8Array }>`SELECT secret FROM ${sql(schema)}.cluster_secret`,
      ([row]) => (row ? Effect.succeed(Redacted.make(row.secret)) : Effect.andThen(create, read)),
    )
    let secret = yield* Effect.andThen(create, read)
    const refresh = Effect.map(read, (found) => (secret = found))
    yield* refresh.pipe(Effect.ignore, Effect.delay(intervalMs), Effect.forever, Effect.forkScoped)
    return () => secret
  })
}
