import { ThreadNotFound } from "../../protocol/errors.ts"
import type { Metadata } from "../../protocol/thread.ts"
import type { SchedulesQuery, StoredSchedule } from "../contract.ts"
import { decode, encode } from "../rules/stored-text.ts"
import { IS_CURRENT_SCHEMA, type Database } from "./database.ts"
import { lookupOf } from "./lookup.ts"
import { digestsOf } from "./pairs.ts"
import { hasLaterTables } from "./reading.ts"
import { allOf, array, raw, sql, type Sql } from "./sql.ts"

const pairsIn = (metadata: Metadata): Sql => array("text", digestsOf(metadata))

/** It may be tried again after a lost reply, and then finds its own version. */
export async function putSchedule(db: Database, schedule: StoredSchedule, replaces: string | null): Promise<boolean> {
  const { version, threadId, dueAtMs, metadata } = schedule
  const id = lookupOf(schedule.id)
  const isPlaced = sql`(${threadId === null} OR EXISTS (SELECT FROM t)) AND ${IS_CURRENT_SCHEMA}`
  const values = sql`${version}, (SELECT thread FROM t), ${dueAtMs}::float8, ${pairsIn(metadata)}, ${encode(schedule)}`
  const write =
    replaces === null
      ? sql`INSERT INTO schedules SELECT ${id}, ${values} WHERE ${isPlaced}
          ON CONFLICT (id) DO UPDATE SET version = excluded.version WHERE schedules.version = excluded.version`
      : sql`UPDATE schedules SET (version, thread, due_at_ms, pairs, body) = (${values})
          WHERE id = ${id} AND version IN (${replaces}, ${version}) AND ${isPlaced}`
  const row = await db.get<{ found: boolean; stored: boolean }>(sql`
    WITH t AS (SELECT thread FROM threads WHERE id = ${threadId} FOR KEY SHARE), written AS (${write} RETURNING 1)
    SELECT EXISTS (SELECT FROM t) AS found, EXISTS (SELECT FROM written) AS stored`)
  if (threadId && !row!.found) throw new ThreadNotFound({ threadId })
  return row!.stored
}

export const deleteSchedule = async (db: Database, id: string): Promise<boolean> =>
  !!(await db.get(sql`DELETE FROM schedules WHERE id = ${lookupOf(id)} AND ${IS_CURRENT_SCHEMA} RETURNING 1`))

export async function readSchedules(
  db: Database,
  { id, threadId, metadata, dueByMs, after, limit }: SchedulesQuery,
): Promise<StoredSchedule[]> {
  if (!(await hasLaterTables(db))) return []
  const isByTime = dueByMs !== undefined
  const selected = allOf(
    isByTime ? sql`due_at_ms <= ${dueByMs}` : raw("true"),
    id === undefined ? undefined : sql`id = ${lookupOf(id)}`,
    after &&
      (isByTime ? sql`(due_at_ms, id) > (${after.dueAtMs}, ${lookupOf(after.id)})` : sql`id > ${lookupOf(after.id)}`),
    threadId && sql`thread = (SELECT thread FROM threads WHERE id = ${threadId})`,
    metadata && sql`pairs @> ${pairsIn(metadata)}`,
  )
  const order = raw(isByTime ? "due_at_ms, id" : "id")
  const rows = await db.all<{ body: string }>(
    sql`SELECT body FROM schedules WHERE ${selected} ORDER BY ${order} LIMIT ${limit}`,
  )
  return rows.map(({ body }) => decode(body))
}
