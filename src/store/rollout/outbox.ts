// What a commit has yet to do to the files. It is stored with the commit and carried out after it, by whoever gets
// there first. Each action bears repeating, and runs under the database's write lock: a writer that was frozen and
// wakes up cannot repeat an append that another has finished.
import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs"
import { basename, dirname, join, relative } from "node:path"
import { newId, type ThreadId } from "../../protocol/ids.ts"
import { finishAppend, syncFolder } from "../rollout-file/append.ts"
import type { Database } from "../sqlite/database.ts"

// Paths are relative, so that a home can be moved.
export const OUTBOX_TABLES = `
CREATE TABLE outbox (
  action INTEGER PRIMARY KEY,
  id TEXT NOT NULL,
  kind TEXT NOT NULL CHECK (kind IN ('append', 'move', 'remove')),
  path TEXT NOT NULL,
  destination TEXT,
  offset INTEGER,
  lines BLOB
);
CREATE INDEX outbox_by_thread ON outbox (id);
`

type Action = { path: string } & (
  { kind: "append"; offset: number; lines: Buffer } | { kind: "move"; destination: string } | { kind: "remove" }
)

export class Outbox {
  readonly #db: Database
  readonly #home: string

  constructor(db: Database, home: string) {
    this.#db = db
    this.#home = home
  }

  add(threadId: ThreadId, action: Action): void {
    this.#db.run(
      `INSERT INTO outbox (id, kind, path, destination, offset, lines)
       VALUES (:threadId, :kind, :path, :destination, :offset, :lines)`,
      {
        offset: null,
        lines: null,
        ...action,
        threadId,
        path: relative(this.#home, action.path),
        destination: action.kind === "move" ? relative(this.#home, action.destination) : null,
      },
    )
  }

  has(threadId: ThreadId): boolean {
    return !!this.#db.get("SELECT 1 FROM outbox WHERE id = ?", threadId)
  }

  threadIds(): ThreadId[] {
    return this.#db.all<{ id: ThreadId }>("SELECT DISTINCT id FROM outbox").map(({ id }) => id)
  }

  discardAppends(threadId: ThreadId): void {
    this.#db.run("DELETE FROM outbox WHERE id = ? AND kind = 'append'", threadId)
  }

  /** Inside a write, and only while none of the thread's actions is still to be committed. */
  carryOut(threadId: ThreadId): void {
    const actions = this.#db.all<Action>("SELECT * FROM outbox WHERE id = ? ORDER BY action", threadId)
    for (const action of actions) {
      const path = join(this.#home, action.path)
      if (action.kind === "append") finishAppend(path, action.offset, action.lines)
      else if (!existsSync(path)) continue
      else if (action.kind === "move") move(path, join(this.#home, action.destination))
      else remove(path)
    }
    if (actions.length > 0) this.#db.run("DELETE FROM outbox WHERE id = ?", threadId)
  }
}

/** A copy that lies in the way is kept, under a name that sorts before any date. */
function move(path: string, destination: string): void {
  const folder = dirname(destination)
  const firstMade = mkdirSync(folder, { recursive: true, mode: 0o700 })
  if (existsSync(destination)) {
    renameSync(destination, join(folder, basename(destination).replace(/^rollout-/i, `rollout-0-${newId()}-`)))
  }
  renameSync(path, destination)
  for (let made = folder; firstMade !== undefined && made.startsWith(firstMade); made = dirname(made)) {
    syncFolder(dirname(made))
  }
  syncFolder(folder)
  syncFolder(dirname(path))
}

function remove(path: string): void {
  rmSync(path)
  syncFolder(dirname(path))
}
