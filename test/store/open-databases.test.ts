// Whatever path a model or a user names, this process keeps its locks on the store's database.
import { spawnSync } from "node:child_process"
import { linkSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs"
import { dirname, join } from "node:path"
import { describe, expect, it } from "vitest"
import { isSqliteFile, sourceAt } from "../../src/cli/sources.ts"
import { applyPatchTool, rolloutStore, sqliteStore } from "../../src/index.ts"
import { newId } from "../../src/protocol/ids.ts"
import { isOpenDatabaseFile } from "../../src/store/sqlite/open-databases.ts"
import { recoverPatch } from "../../src/tools/patch/recover.ts"
import { directory, threadWith } from "../tools/builtin/support.ts"
import { patch } from "../tools/patch/support.ts"
import { open } from "./support.ts"

const IN_USE = "database that is in use"

/** Another process can lock the database for itself only if this one has lost its lock. */
function isLocked(file: string): boolean {
  const script = `new (require("better-sqlite3"))(process.argv[1], { timeout: 0 })
    .exec("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")`
  return spawnSync(process.execPath, ["-e", script, file]).stderr.includes("SQLITE_BUSY")
}

/** A link of each kind to each of the database's three files. */
const linksTo = (file: string, pathOf: (index: number) => string): string[] =>
  [linkSync, symlinkSync]
    .flatMap((link) => ["", "-wal", "-shm"].map((suffix) => ({ link, target: file + suffix })))
    .map(({ link, target }, index) => {
      const path = pathOf(index)
      mkdirSync(dirname(path), { recursive: true })
      link(target, path)
      return path
    })

describe.each([
  ["a SQLite store", "threads.db", (folder) => sqliteStore(join(folder, "threads.db"))],
  ["a home", "threadloom/state.sqlite", (folder) => rolloutStore(folder)],
])("%s", (_, name, storeIn) => {
  it("keeps its locks through patches, their recovery, attachments and imports that name its files", async () => {
    const cwd = directory()
    const file = join(cwd, name)
    const calls = [0, 1, 2, 3, 4, 5].map((index) => patch(`*** Add File: ${index}.png\n+x`))
    const { run, thread } = await threadWith(
      { apply_patch: applyPatchTool() },
      [calls],
      { cwd },
      { store: storeIn(cwd) },
    )
    const links = linksTo(file, (index) => join(cwd, `${index}.png`))

    expect((await run()).outputs).toEqual(links.map(() => expect.stringContaining(IN_USE)))
    const files = [file, ...links].map((path) => ({ path, before: "a", after: "b" }))
    await recoverPatch({ id: "cut-off", files, folders: [], isApplied: false })
    for (const path of links) {
      await expect(thread.send([{ type: "localImage", path }])).rejects.toThrow(IN_USE)
      expect(() => sourceAt(path).chain()).toThrow(IN_USE)
      expect(isSqliteFile(path)).toBe(true)
    }
    await expect(open(sqliteStore(links[0], { readOnly: true }))).rejects.toThrow(IN_USE)
    expect(isLocked(file)).toBe(true)

    readFileSync(file)
    expect(isLocked(file)).toBe(false)
  })

  it("guards its files only until it is closed", async () => {
    const cwd = directory()
    const { runtime } = await threadWith({}, [], { cwd }, { store: storeIn(cwd) })
    expect(isOpenDatabaseFile(join(cwd, name))).toBe(true)
    await runtime.close()
    expect(isOpenDatabaseFile(join(cwd, name))).toBe(false)
  })
})

it("a home's listing and backup pass over rollouts that are links to its database", async () => {
  const [home, backup] = [directory(), join(directory(), "backup")]
  const file = join(home, "threadloom/state.sqlite")
  const { run, runtime, thread } = await threadWith({}, [], {}, { store: rolloutStore(home) })
  await run()
  linksTo(file, () => join(home, `sessions/2020/01/02/rollout-2020-01-02T03-04-05-${newId()}.jsonl`))

  expect((await runtime.list()).data.map(({ id }) => id)).toEqual([thread.id])
  await runtime.backup(backup)
  expect(readdirSync(join(backup, "sessions/2020/01/02"))).toEqual([])
  expect(isLocked(file)).toBe(true)
})
