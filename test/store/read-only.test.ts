// A read-only SQLite store changes no byte, and leaves no file.
import { accessSync, copyFileSync, readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import Sqlite from "better-sqlite3"
import { expect, it, onTestFinished, vi } from "vitest"
import { checkLaggingReads } from "./lagging.ts"
import { checkUpgrade, takeBackTo01 } from "./older.ts"
import { foundIds, listedIds, newThread, onDisk, open, scratch, turnIds } from "./support.ts"

// The tests may run as root, whom no mode stops.
vi.mock("node:fs", { spy: true })

const reader = (folder) => open(onDisk.SQLite(folder, { readOnly: true }))
const filesIn = (folder) =>
  readdirSync(folder).map((name) => [name, name.endsWith("-shm") || readFileSync(join(folder, name), "latin1")])

function connect(folder) {
  const handle = new Sqlite(join(folder, "threads.db"))
  onTestFinished(() => void handle.close())
  return handle
}

async function closedStore() {
  const folder = scratch()
  const store = await open(onDisk.SQLite(folder))
  const { id } = await newThread(store)
  await store.close()
  return { folder, id }
}

async function crashedStore(suffixes = ["", "-wal", "-shm"]) {
  const [live, folder] = [scratch(), scratch()]
  const { id } = await newThread(await open(onDisk.SQLite(live)))
  for (const suffix of suffixes) copyFileSync(join(live, `threads.db${suffix}`), join(folder, `threads.db${suffix}`))
  return { folder, id }
}

async function olderStore() {
  const made = await closedStore()
  const undo = `DROP INDEX activity_by_parent; ALTER TABLE activity DROP COLUMN parent;
    ALTER TABLE activity DROP COLUMN changed_at_ms; PRAGMA user_version = 1`
  takeBackTo01(connect(made.folder)).exec(undo).close()
  return made
}

function protect(make) {
  return async () => {
    const made = await make()
    vi.mocked(accessSync).mockImplementation(() => expect.fail("it is write-protected"))
    onTestFinished(() => void vi.mocked(accessSync).mockReset())
    return made
  }
}

it.each([
  ["was never searched", closedStore],
  ["a crash has left", crashedStore],
  ["has an older schema", olderStore],
  ["is write-protected", protect(closedStore)],
  ["is write-protected, and has a -wal but no -shm", protect(() => crashedStore(["", "-wal"]))],
])("a store that %s is searched, copied and left as it is", async (_, make) => {
  const { folder, id } = await make()
  const [before, copy] = [filesIn(folder), scratch()]
  const store = await reader(folder)
  expect([await foundIds(store, "answer t1"), await foundIds(store, "no such text")]).toEqual([[id], []])
  expect((await store.prune({ untilMs: Number.MAX_SAFE_INTEGER, dryRun: true })).data).toEqual([id])
  await store.backup(join(copy, "threads.db"))
  await store.close()

  expect(filesIn(folder)).toEqual(before)
  expect(await turnIds(await open(onDisk.SQLite(copy)), id)).toEqual(["t1"])
})

it("the backup of an older store has the older schema, so that its own release can restore it", async () => {
  const [{ folder }, copy] = [await olderStore(), scratch()]
  await (await reader(folder)).backup(join(copy, "threads.db"))
  expect(connect(copy).pragma("user_version", { simple: true })).toBe(1)
})

it.each([closedStore, olderStore])("a reader of %o sees what is written later", async (make) => {
  const { folder, id } = await make()
  const store = await reader(folder)
  const revision = await store.revision()
  const later = await newThread(await open(onDisk.SQLite(folder)))
  expect(await listedIds(store)).toEqual([id, later.id])
  expect(await store.revision()).not.toBe(revision)
})

it.each([
  ["SQLite", "threads.db", 2],
  ["rollout", "threadloom/state.sqlite", 3],
])("a %s store of release 0.1.0 is read while that has it open, and after a migration", (kind, file, version) => {
  const folder = scratch()
  return checkUpgrade(
    (options) => onDisk[kind](folder, options),
    () => {
      const handle = new Sqlite(join(folder, file))
      onTestFinished(() => void handle.close())
      takeBackTo01(handle).exec(`UPDATE unfinished SET continues = 0; PRAGMA user_version = ${version}`)
      return () => handle.pragma("user_version", { simple: true })
    },
  )
})

it("projections that lag give the right answers, and are left as they are", async () => {
  const folder = scratch()
  const [writer, store, handle] = [await open(onDisk.SQLite(folder)), await reader(folder), connect(folder)]
  await checkLaggingReads(writer, store, {
    outdate: (id) =>
      handle.exec(`UPDATE projections SET version = 0 WHERE id = '${id}';
        UPDATE items SET body = '{}', text = '"old"', indexed = 0
        WHERE projection IN (SELECT projection FROM projections WHERE version = 0)`),
    stored: () => handle.pragma("data_version"),
  })
})
