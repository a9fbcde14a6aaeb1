// Brings the schema up to date in one statement, under a lock, so that any number of nodes may start together.
// It waits for the writes that are under way, and later ones wait for it: each of them reads the table of versions.
import { createHash } from "node:crypto"
import { refuseNewer } from "../rules/schema-version.ts"
import type { Database } from "./database.ts"
import { MIGRATIONS, OLDEST_READABLE } from "./schema.ts"
import { raw, sql, type Sql } from "./sql.ts"

export async function migrate(db: Database, schema: string, readOnly: boolean): Promise<void> {
  let version = await versionOf(db, schema)
  if (version === 0 && readOnly) throw new Error("there is no store in that schema")
  if (version < OLDEST_READABLE && readOnly) {
    throw new Error(`its schema version ${version} must first be migrated, which a read-only open does not do`)
  }
  if (version < MIGRATIONS.length && !readOnly) {
    await db.all(upgrade(schema))
    version = await versionOf(db, schema)
  }
  refuseNewer(version, MIGRATIONS)
}

const hasVersions = (schema: string): string =>
  `EXISTS (SELECT FROM pg_tables WHERE schemaname = '${schema}' AND tablename = 'threadloom_versions')`

async function versionOf(db: Database, schema: string): Promise<number> {
  const { encoding, found } = (await db.get<{ encoding: string; found: boolean }>(
    sql`SELECT current_setting('server_encoding') AS encoding, ${raw(hasVersions(schema))} AS found`,
  ))!
  if (encoding !== "UTF8") throw new Error(`the database's encoding is ${encoding}, and must be UTF8`)
  if (!found) return 0
  const latest = sql`SELECT coalesce(max(version), 0) AS version FROM "${raw(schema)}".threadloom_versions`
  return (await db.get<{ version: number }>(latest))!.version
}

function upgrade(schema: string): Sql {
  const lock = createHash("sha256").update(`threadloom ${schema}`).digest().readBigInt64BE()
  const steps = MIGRATIONS.map(
    (migration, from) => `
      IF NOT EXISTS (SELECT FROM threadloom_versions WHERE version > ${from}) THEN
        ${migration}
        INSERT INTO threadloom_versions VALUES (${from + 1}, now());
      END IF;`,
  )
  // CREATE SCHEMA IF NOT EXISTS would ask for the right to create one even where it exists.
  return raw(`DO $upgrade$ BEGIN
    PERFORM pg_advisory_xact_lock('${lock}'::bigint);
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '${schema}') THEN CREATE SCHEMA "${schema}"; END IF;
    IF NOT ${hasVersions(schema)} THEN
      CREATE TABLE "${schema}".threadloom_versions (version integer PRIMARY KEY, applied_at timestamptz NOT NULL);
    END IF;
    LOCK TABLE threadloom_versions;
    ${steps.join("")}
  END $upgrade$`)
}
