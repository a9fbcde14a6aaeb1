// Copies a home that is in use. Files change only under the state database's write lock, and what they then lack is in
// its outbox. So they are first copied as they come. Then, under the lock, the database is snapshotted and each file
// that has changed meanwhile is held open, to be copied again as far as it reached at that moment.
import { existsSync, readdirSync, statSync, type Stats } from "node:fs"
import { mkdir, open, rm, utimes, writeFile, type FileHandle } from "node:fs/promises"
import { dirname, join, relative, sep } from "node:path"
import { setImmediate as nextTick } from "node:timers/promises"
import type Sqlite from "better-sqlite3"
import { InvalidInput } from "../../protocol/errors.ts"
import { flushFolder, foldersOutwards } from "../rollout-file/append.ts"
import { ARCHIVED_SESSIONS, SESSIONS, YEAR_MONTH_DAY } from "../rollout-file/layout.ts"
import { threadNamesPath } from "../rollout-file/thread-names.ts"
import { writeBackup } from "../rules/backup.ts"
import { DEFAULT_LEASE_MS } from "../rules/options.ts"
import { saveSnapshot, snapshotOfFile } from "../sqlite/backup.ts"
import { connect, hasCode, whenUnlocked } from "../sqlite/connection.ts"
import { isOpenDatabaseFile } from "../sqlite/open-databases.ts"
import { isWritable } from "../sqlite/read-only.ts"
import { Changes } from "./changes.ts"
import { Home, RETAINED, STAGING, STATE_FILE } from "./home.ts"
import { requireStamp, stampOf, stampText } from "./stamp.ts"
import { State } from "./state.ts"

const FILES_AT_ONCE = 8
const FILES_PER_TICK = 500
const CHUNK_BYTES = 1 << 20

interface HeldFile {
  path: string
  handle: FileHandle
  stats: Stats
}

export async function backUpHome(home: string, destination: string): Promise<void> {
  if (destination.startsWith(home + sep)) {
    throw new InvalidInput({ field: "destination", problem: "it lies inside the home" })
  }
  await writeBackup(destination, async (copy) => {
    await mkdir(copy, { mode: 0o700 })
    await copyHome(home, copy)
    if (existsSync(join(copy, STATE_FILE))) await emptyOutbox(copy)
  })
}

async function copyHome(home: string, copy: string): Promise<void> {
  const folders = new Set([copy])
  async function copyOf(path: string): Promise<string> {
    const target = join(copy, relative(home, path))
    if (!folders.has(dirname(target))) await mkdir(dirname(target), { recursive: true, mode: 0o700 })
    for (const folder of foldersOutwards(dirname(target), copy)) folders.add(folder)
    return target
  }

  /** By path, the stamps of the files that have been copied, but are not yet known to be current. */
  const unconfirmed = new Map<string, string>()
  await severalAtOnce(filesOf(home), async (path) => {
    const target = await copyOf(path)
    const file = await hold(path)
    if (!file) return
    await save(file, target)
    unconfirmed.set(path, stampText(requireStamp(path, file.stats)))
  })

  const changed: HeldFile[] = []
  let snapshot: Sqlite.Database | undefined
  try {
    await withoutWriters(join(home, STATE_FILE), async (hasState) => {
      if (hasState) snapshot = await snapshotOfFile(join(home, STATE_FILE))
      for await (const path of filesOf(home)) {
        if (unconfirmed.get(path) === stampText(stampOf(path))) unconfirmed.delete(path)
        else await hold(path).then((file) => file && changed.push(file))
      }
    })
    if (snapshot) await saveSnapshot(snapshot, await copyOf(join(home, STATE_FILE)))
    for (const path of unconfirmed.keys()) await rm(await copyOf(path))
    for (const file of changed) await save(file, await copyOf(file.path))
  } finally {
    snapshot?.close()
    for (const { handle } of changed) await handle.close()
  }
  for (const folder of folders) await flushFolder(folder)
}

/** A failure stops the rest, and is thrown once nothing is being written any more. */
async function severalAtOnce(paths: AsyncGenerator<string>, copy: (path: string) => Promise<void>): Promise<void> {
  const lanes = Array.from({ length: FILES_AT_ONCE }, async () => {
    for await (const path of paths) await copy(path)
  })
  await Promise.allSettled(lanes)
  await Promise.all(lanes)
}

async function withoutWriters(stateFile: string, work: (hasState: boolean) => Promise<void>): Promise<void> {
  if (!existsSync(stateFile)) return work(false)
  // A write-protected database cannot be locked for writing.
  if (!isWritable(stateFile)) return work(true)
  const { handle } = await connect(stateFile, { timeout: 0 })
  try {
    await whenUnlocked(() => handle.exec("BEGIN IMMEDIATE"))
    await work(true)
  } finally {
    handle.close()
  }
}

/** All that makes up the threads. The index follows from it, and the rest of a Codex home is not ours to copy. */
async function* filesOf(home: string): AsyncGenerator<string> {
  const roots = [SESSIONS, ARCHIVED_SESSIONS, RETAINED, STAGING].map((folder) => join(home, folder))
  let count = 0
  for (const root of [...roots, threadNamesPath(home)]) {
    for (const path of filesUnder(root, YEAR_MONTH_DAY)) {
      if (++count % FILES_PER_TICK === 0) await nextTick()
      yield path
    }
  }
}

function* filesUnder(path: string, depth: number): Generator<string> {
  const stats = statSync(path, { throwIfNoEntry: false })
  if (stats?.isFile()) yield path
  if (!stats?.isDirectory() || depth < 0) return
  for (const entry of readdirSync(path, { withFileTypes: true })) {
    if (entry.isFile()) yield join(path, entry.name)
    else yield* filesUnder(join(path, entry.name), depth - 1)
  }
}

/** Undefined if the file has gone, or is only a link to an open database. */
async function hold(path: string): Promise<HeldFile | undefined> {
  if (isOpenDatabaseFile(path)) return undefined
  try {
    const handle = await open(path, "r")
    return { path, handle, stats: await handle.stat() }
  } catch (error) {
    if (hasCode(error, "ENOENT")) return undefined
    throw error
  }
}

/** Closes the file. Its time comes along, since that is the age of a thread which only Codex has written. */
async function save({ handle, stats }: HeldFile, target: string): Promise<void> {
  try {
    const content = stats.size > 0 ? handle.createReadStream({ end: stats.size - 1, highWaterMark: CHUNK_BYTES }) : ""
    await writeFile(target, content, { mode: 0o600, flush: true })
    await utimes(target, stats.atime, stats.mtime)
  } finally {
    await handle.close()
  }
}

/** So that the copy is whole for Codex and for a read-only store too, neither of which finishes an append. */
async function emptyOutbox(copy: string): Promise<void> {
  const state = await State.open(copy, false, DEFAULT_LEASE_MS)
  const changes = new Changes(new Home(copy, () => undefined), state)
  try {
    for (const threadId of state.read(() => state.outbox.threadIds())) await changes.settle(threadId)
  } finally {
    await changes.close()
    await state.close()
  }
}
