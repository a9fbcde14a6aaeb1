// The lines in which threads wait for a place to run. Writes take turns, so positions appear in their order.
import type { ThreadId } from "../../protocol/ids.ts"
import { encode } from "../rules/stored-text.ts"
import type { Database } from "./database.ts"

/** Puts the thread in `line`, which is encoded, or in none. Without a position it joins at the end. */
export function setLine(db: Database, thread: number, line: string | null, position: number | null = null): void {
  db.run(
    `UPDATE activity SET line = :line,
       line_position = coalesce(:position, (SELECT max(line_position) + 1 FROM activity WHERE line = :line), 1)
     WHERE thread = :thread`,
    { thread, line, position },
  )
}

export function admitted(db: Database, limits: Readonly<Record<string, number>>): ThreadId[] {
  const sql = `SELECT id FROM (
      SELECT id, open_turn, line_position FROM activity INDEXED BY lines WHERE line = ? ORDER BY line_position LIMIT ?
    ) WHERE open_turn IS NULL ORDER BY line_position`
  return Object.entries(limits).flatMap(([line, limit]) =>
    db.all<{ id: ThreadId }>(sql, encode(line), limit).map(({ id }) => id),
  )
}
