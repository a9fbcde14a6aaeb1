// Finds the threads that are no longer in use, and deletes them.
import type { ThreadId } from "../../protocol/ids.ts"
import { THREADS_PER_STEP, type Candidate, type Prunable } from "../rules/prune.ts"
import { decode } from "../rules/stored-text.ts"
import type { Database } from "./database.ts"
import { raw, sql, type Sql } from "./sql.ts"
import type { ThreadWrites } from "./threads.ts"

export function prunable(
  db: Database,
  deleteIf: ThreadWrites["deleteIf"],
  untilMs: number,
  hasSchedules: boolean,
): Prunable {
  const isScheduled = raw(
    hasSchedules ? "EXISTS (SELECT FROM schedules s WHERE s.thread = m.thread AND due_at_ms IS NOT NULL)" : "false",
  )
  /** For a query of `threads m`. */
  const isDormant = sql`(m.changed_at_ms <= ${untilMs} AND m.open_turn IS NULL AND m.queued_turns = '[]'
    AND NOT EXISTS (SELECT FROM waiters w WHERE w.thread = m.thread AND w.state = 'open') AND NOT ${isScheduled})`

  /** Each thread has one parent, so a cycle can only lead back to the root. */
  const treeOf = (rootId: ThreadId): Sql => sql`
    WITH RECURSIVE tree AS (
      SELECT m.id, 0 AS depth, ${isDormant} AS dormant FROM threads m WHERE m.id = ${rootId}
      UNION ALL
      SELECT m.id, depth + 1, ${isDormant} FROM tree JOIN threads m ON m.parent = tree.id WHERE m.id <> ${rootId})
    SELECT id FROM tree WHERE (SELECT bool_and(dormant) FROM tree) ORDER BY depth, id`

  return {
    async after(cursor) {
      const rows = await db.all<Omit<Candidate, "metadata"> & { metadata: string }>(sql`
        SELECT id, archived, metadata,
          ${isDormant} AND NOT EXISTS (SELECT FROM threads p WHERE p.id = m.parent) AS "isDormantRoot"
        FROM threads m WHERE id > ${cursor} ORDER BY id LIMIT ${THREADS_PER_STEP}`)
      return rows.map((row) => ({ ...row, metadata: decode(row.metadata) }))
    },
    dormantTree: async (threadId) => (await db.all<{ id: ThreadId }>(treeOf(threadId))).map(({ id }) => id),
    remove: (threadId) => deleteIf(threadId, sql`EXISTS (${treeOf(threadId)})`),
  }
}
