import type { SchedulesQuery, StoredSchedule } from "../contract.ts"
import { decode, encode } from "../rules/stored-text.ts"
import type { Database } from "./database.ts"

/** `thread` is the number of its thread, if it has one. */
export function putSchedule(
  db: Database,
  schedule: StoredSchedule,
  thread: number | null,
  replaces: string | null,
): boolean {
  const { id, version, dueAtMs, metadata } = schedule
  const stored = db.get<{ version: string }>("SELECT version FROM schedules WHERE id = ?", encode(id))?.version ?? null
  if (stored !== replaces) return stored === version
  const row = [encode(id), version, thread, dueAtMs, encode(metadata), encode(schedule)]
  db.run("INSERT OR REPLACE INTO schedules VALUES (?, ?, ?, ?, ?, ?)", ...row)
  return true
}

export const deleteSchedule = (db: Database, id: string): boolean =>
  db.all("DELETE FROM schedules WHERE id = ? RETURNING 1", encode(id)).length > 0

export function readSchedules(db: Database, query: SchedulesQuery): StoredSchedule[] {
  const { id, threadId, metadata, dueByMs, after, limit } = query
  const isByTime = dueByMs !== undefined
  const conditions = [
    isByTime ? "due_at_ms <= :dueByMs" : "true",
    id === undefined ? "true" : "id = :id",
    threadId ? "thread = (SELECT thread FROM threads WHERE id = :threadId)" : "true",
    !after ? "true" : isByTime ? "(due_at_ms, id) > (:afterMs, :afterId)" : "id > :afterId",
    metadata
      ? "NOT EXISTS (SELECT key, value FROM json_each(:metadata) EXCEPT SELECT key, value FROM json_each(metadata))"
      : "true",
  ]
  const sql = `SELECT body FROM schedules WHERE ${conditions.join(" AND ")} ORDER BY ${isByTime ? "due_at_ms, " : ""}id LIMIT :limit`
  const texts = { id: encode(id ?? ""), afterId: encode(after?.id ?? ""), metadata: encode(metadata ?? {}) }
  return db
    .all<{ body: string }>(sql, {
      ...texts,
      threadId,
      dueByMs: dueByMs ?? null,
      afterMs: after?.dueAtMs ?? null,
      limit,
    })
    .map(({ body }) => decode(body))
}

export const hasLiveSchedule = (db: Database, thread: number): boolean =>
  !!db.get("SELECT 1 FROM schedules INDEXED BY schedules_by_thread WHERE thread = ? AND due_at_ms IS NOT NULL", thread)

export const countLiveSchedules = (db: Database): number =>
  db.get<{ count: number }>("SELECT count(*) AS count FROM schedules WHERE due_at_ms IS NOT NULL")!.count
