// What a deletion leaves of a thread's text, in any file of the home or the cache.
import { linkSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs"
import { symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { beforeEach, expect, it, onTestFinished, vi } from "vitest"
import { withStaged } from "../../src/store/rollout/staging.ts"
import { foundIds, header, linesOf, newFork, newThread, note, open, rolloutStore, scratch } from "./support.ts"
import { turnIds, turnRecords, zstdFrame } from "./support.ts"

/** Three characters that nothing else has, so that the full-text index stores them in one piece. */
const SECRET = "ᚠᚢᚦ"
let home: string
let cache: string
beforeEach(() => {
  ;[home, cache] = [scratch(), scratch()]
  vi.stubEnv("XDG_CACHE_HOME", cache)
  onTestFinished(() => vi.unstubAllEnvs())
})

const pathsIn = (folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name))
/** Closing a database's file drops this process's locks on it, so a test reads the files last. */
const filesWith = (text) =>
  [home, cache].flatMap(pathsIn).filter((path) => statSync(path).isFile() && readFileSync(path).includes(text))
const retained = () => pathsIn(join(home, "threadloom/retained"))

async function tell(thread, turnId = "secret") {
  await thread.append(turnRecords(thread.meta, turnId, { answer: SECRET }), { events: [note(SECRET)] })
}

it.each(["delete", "prune"])("%s leaves no text behind, while the stores are still open", async (how) => {
  const store = await open(rolloutStore(home))
  const [thread, other] = [await newThread(store, header(), ["t1"], { tenant: SECRET }), await newThread(store)]
  await tell(thread)
  for (const name of [SECRET, null]) await store.rename(thread.id, name)
  await store.rename(other.id, "Kept")
  const reader = await open(rolloutStore(home, { readOnly: true }))
  for (const each of [store, reader]) expect(await foundIds(each, SECRET)).toEqual([thread.id])
  mkdirSync(join(home, "threadloom/staging"))
  writeFileSync(join(home, "threadloom/staging/left-by-a-crash"), SECRET)

  if (how === "delete") await store.delete(thread.id)
  else await store.prune({ untilMs: Date.now(), metadata: { tenant: SECRET }, dryRun: false })

  expect(filesWith(SECRET)).toEqual([])
  expect(linesOf(join(home, "session_index.jsonl")).map(({ thread_name }) => thread_name)).toEqual(["", "", "Kept"])
  expect(await foundIds(reader, "answer")).toEqual([other.id])
})

it("a reader erases from its cache a thread that another program has deleted", async () => {
  const store = await open(rolloutStore(home))
  const [thread] = [await newThread(store), await newThread(store)]
  await tell(thread)
  const reader = await open(rolloutStore(home, { readOnly: true }))
  expect(await foundIds(reader, SECRET)).toEqual([thread.id])
  rmSync((await reader.thread(thread.id)).path)
  expect(await foundIds(reader, SECRET)).toEqual([])
  expect(filesWith(SECRET).filter((path) => path.startsWith(cache))).toEqual([])
})

it("an index of an older release is removed, since no deletion would reach it", async () => {
  mkdirSync(join(home, "threadloom"))
  writeFileSync(join(home, "threadloom/index-v1.sqlite"), SECRET)
  await foundIds(await open(rolloutStore(home)), "anything")
  expect(filesWith(SECRET)).toEqual([])
})

it.each(["plain", "compressed"])("of a deleted %s file, only the part stays that some fork has", async (kind) => {
  const first = await open(rolloutStore(home))
  const source = await newThread(first, header(), ["t1", "t2"])
  await tell(source)
  await first.close()
  const store = await open(rolloutStore(home))
  const [short, long] = [await newFork(store, source, "t1"), await newFork(store, source, "t2")]
  const [grandchild, { path }] = [await newFork(store, long), await store.thread(source.id)]
  const [whole, link] = [readFileSync(path), join(scratch(), "in a backup")]
  linkSync(path, link)
  if (kind === "compressed") {
    writeFileSync(`${path}.zst`, zstdFrame(whole))
    rmSync(path)
  }
  const keptTurns = () =>
    retained()
      .flatMap(linesOf)
      .flatMap(({ payload }) => (payload.type === "task_started" ? payload.turn_id : []))

  for (const { id } of [source, long]) await store.delete(id)
  expect(await turnIds(store, grandchild.id)).toEqual(["t1", "t2"])
  expect(keptTurns()).toEqual(["t1", "t2"])
  await store.delete(grandchild.id)
  expect(await turnIds(store, short.id)).toEqual(["t1"])
  expect([keptTurns(), filesWith(SECRET), readFileSync(link)]).toEqual([["t1"], [], whole])
})

it("what a deletion could not finish is done when the home is next opened", async () => {
  const store = await open(rolloutStore(home))
  const source = await newThread(store)
  await tell(source)
  const fork = await newFork(store, source, "t1")
  await store.archive(fork.id)
  const [archive, aside] = [join(home, "archived_sessions"), join(home, "aside")]
  renameSync(archive, aside)
  symlinkSync("archived_sessions", archive)
  await store.delete(source.id)
  await store.close()
  rmSync(archive)
  renameSync(aside, archive)
  expect(filesWith(SECRET)).toEqual(retained())

  expect(await turnIds(await open(rolloutStore(home)), fork.id)).toEqual(["t1"])
  expect(filesWith(SECRET)).toEqual([])
})

it("a staged file that is still being used is not cleared away", async () => {
  await withStaged(home, [Buffer.from("in use")], async (path) => {
    await open(rolloutStore(home))
    expect(readFileSync(path, "utf8")).toBe("in use")
  })
})

it("only their owner may read the files and folders that a store makes", async () => {
  const store = await open(rolloutStore(join(home, "new")))
  const [source, legacy] = [await newThread(store), await newThread(store, header({ history_mode: "legacy" }))]
  await store.rename((await newFork(store, source, "t1")).id, "Named")
  await store.archive((await newFork(store, legacy)).id)
  await store.delete(source.id)
  await foundIds(await open(rolloutStore(join(home, "new"), { readOnly: true })), "answer")
  expect([home, cache].flatMap(pathsIn).filter((path) => statSync(path).mode & 0o077)).toEqual([])
})
