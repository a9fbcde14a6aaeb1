// Copies a database that is in use. SQLite starts a backup again whenever another connection writes, or any does in
// memory. So the copy is taken from a snapshot, which no write can reach.
import { writeFile } from "node:fs/promises"
import type Sqlite from "better-sqlite3"
import { flushFile } from "../rollout-file/append.ts"
import { connect, type Connection } from "./connection.ts"
import { openUnchanged } from "./read-only.ts"

const STEP_PAGES = 256
/** SQLite flushes the copy on the main thread when it is done, so the copying stays at most this far ahead of the disk. */
const UNFLUSHED_PAGES = 4096

/** A connection that sees the file as it is now, until it is closed. */
export async function snapshotOfFile(file: string): Promise<Sqlite.Database> {
  const handle = openUnchanged((await import("better-sqlite3")).default, file)
  try {
    return handle.exec("BEGIN; SELECT count(*) FROM sqlite_schema")
  } catch (error) {
    handle.close()
    throw error
  }
}

export const snapshotOf = async ({ handle, file }: Connection): Promise<Sqlite.Database> =>
  handle.memory ? (await connect(handle.serialize())).handle : snapshotOfFile(file)

/** Writes the snapshot to a new file, in which nobody holds a lease, and closes it. */
export async function saveSnapshot(snapshot: Sqlite.Database, file: string): Promise<void> {
  try {
    await writeFile(file, "", { flag: "wx", mode: 0o600 })
    await copyPages(snapshot, file)
  } finally {
    snapshot.close()
  }
  const { handle } = await connect(file)
  try {
    handle.exec("PRAGMA synchronous = FULL; DELETE FROM owners")
  } finally {
    handle.close()
  }
}

async function copyPages(snapshot: Sqlite.Database, file: string): Promise<void> {
  let flushedPages = 0
  let flushing: Promise<void> | undefined
  let failure: Error | undefined
  function progress({ totalPages, remainingPages }: Sqlite.BackupMetadata): number {
    if (failure) throw failure
    const copiedPages = totalPages - remainingPages
    flushing ??= flushFile(file).then(
      () => void ([flushedPages, flushing] = [copiedPages, undefined]),
      (error: Error) => void (failure = error),
    )
    return copiedPages - flushedPages < UNFLUSHED_PAGES ? STEP_PAGES : 0
  }
  await snapshot.backup(file, { progress }).finally(() => flushing)
  if (failure) throw failure
}
