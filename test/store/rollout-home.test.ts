// A home that other programs write too.
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs"
import { statSync, symlinkSync, truncateSync, utimesSync, writeFileSync } from "node:fs"
import { basename, join } from "node:path"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { WORKER_BYTES } from "../../src/store/rollout/projections.ts"
import {
  asStored,
  everything,
  foundIds,
  header,
  headerRecord,
  take,
  importOf,
  jsonl,
  linesOf,
  LIST,
  listedIds,
} from "./support.ts"
import { logOf, newDraft, newFork, newThread, OPEN_TURN, open, putRollout, record, removeIndex } from "./support.ts"
import { rolloutStore, scratch, snapshotOf, turnIds, turnRecords, zstdFrame } from "./support.ts"

/** Notes each line that the main thread reads for records. */
const linesRead = vi.hoisted(() => [])
/** Each is called once, just before a file is next opened for its header. */
const beforeOpening = vi.hoisted(() => new Map())
vi.mock("../../src/store/rollout-file/records.ts", async (original) => {
  const actual = await original()
  return {
    ...actual,
    openSegment(path) {
      const meddle = beforeOpening.get(path)
      beforeOpening.delete(path)
      meddle?.()
      return actual.openSegment(path)
    },
    *readEntries(...input) {
      for (const entry of actual.readEntries(...input)) {
        linesRead.push(entry.line.number)
        yield entry
      }
    },
  }
})

async function homeWith(meta, ...turns) {
  const home = scratch()
  const path = putRollout(home, meta.id, jsonl(asStored(meta, logOf(meta, ...turns))))
  return { home, path, store: await open(rolloutStore(home)) }
}

describe.each(["legacy", "paginated"])("a %s thread", (history_mode) => {
  it("has its path from the start, and its file from the first turn", async () => {
    const home = scratch()
    const store = await open(rolloutStore(home))
    const draft = await newDraft(store, header({ history_mode }))
    const { path } = await store.acquire(draft.id)
    expect(path.slice(home.length)).toMatch(
      /^\/sessions\/2026\/01\/0\d\/rollout-2026-01-0\dT[\d-]{8}-[\da-f-]{36}\.jsonl$/,
    )
    expect(existsSync(path)).toBe(false)
    await draft.append(logOf(draft.meta, "t1"))
    expect(linesOf(path)).toEqual(asStored(draft.meta, logOf(draft.meta, "t1")))
  })

  it("that Codex wrote has an empty journal, and can be taken and continued", async () => {
    const meta = header({ history_mode })
    const { path, store } = await homeWith(meta, "t1")
    expect(await store.journal(meta.id)).toEqual({
      header: meta,
      materialized: true,
      metadata: {},
      entries: {},
      waiters: [],
    })
    expect(await store.activity(meta.id)).toMatchObject({ holder: "nobody", openTurn: null, lastSequence: 0 })
    expect(await store.events(meta.id, { after: 0, limit: 1 })).toEqual([])
    await (await take(store, meta)).append(turnRecords(meta, "t2"))
    expect(linesOf(path)).toEqual(asStored(meta, logOf(meta, "t1", "t2")))
  })

  it("reads the same when compressed, and is unpacked to be continued", async () => {
    const meta = header({ history_mode })
    const { home, path, store } = await homeWith(meta, "t1", "t2")
    const plain = await everything(store, meta.id)
    writeFileSync(`${path}.zst`, zstdFrame(readFileSync(path)))
    rmSync(path)
    const thread = { ...plain.thread, path: `${path}.zst` }
    expect(await everything(store, meta.id)).toEqual({ ...plain, thread })
    expect((await store.list(LIST)).data).toEqual([thread])
    const fork = await newFork(store, { id: meta.id, meta }, "t1")
    expect(await turnIds(store, fork.id)).toEqual(["t1"])

    await (await take(store, meta)).append(turnRecords(meta, "t3"))
    expect(linesOf(path)).toEqual(asStored(meta, logOf(meta, "t1", "t2", "t3")))
    expect([existsSync(`${path}.zst`), readdirSync(join(home, "threadloom/staging"))]).toEqual([false, []])
    expect(await turnIds(store, fork.id)).toEqual(["t1"])
  })
})

it("a file of 2025 is left as it is, and continued in today's format", async () => {
  const home = scratch()
  const meta = header({ history_mode: "legacy" })
  const message = { type: "message", role: "user", content: [{ type: "input_text", text: "old" }] }
  const content = jsonl([{ id: meta.id, timestamp: meta.timestamp }, { record_type: "state" }, message])
  const path = putRollout(home, meta.id, content)
  const store = await open(rolloutStore(home))
  const before = await turnIds(store, meta.id)
  await (await take(store, meta)).append(turnRecords(meta, "t2"))
  expect(await turnIds(store, meta.id)).toEqual([...before, "t2"])
  expect(before).toHaveLength(1)
  expect(readFileSync(path, "utf8")).toBe(content)
  expect(linesOf((await store.thread(meta.id)).path)[0].type).toBe("session_meta")
})

describe("the index", () => {
  it("reads only what was appended, also after a restart or a move", async () => {
    const meta = header({ history_mode: "legacy" })
    const { home, path, store } = await homeWith(meta, "t1", "t2")
    await turnIds(store, meta.id)
    await store.close()
    appendFileSync(path, jsonl(turnRecords(meta, "t3")))
    const again = await open(rolloutStore(home))
    linesRead.length = 0
    expect(await turnIds(again, meta.id)).toEqual(["t1", "t2", "t3"])
    await again.archive(meta.id)
    expect(await turnIds(again, meta.id)).toEqual(["t1", "t2", "t3"])
    expect(linesRead).toEqual([14, 15, 16, 17, 18, 19])
  })

  const legacy = (meta, ...turns) => jsonl(logOf(meta, ...turns))
  it.each([
    ["appended to", (path, meta) => appendFileSync(path, jsonl(turnRecords(meta, "t3"))), ["t1", "t2", "t3"]],
    ["shortened", (path, meta) => truncateSync(path, legacy(meta, "t1").length), ["t1"]],
    ["rewritten longer", (path, meta) => writeFileSync(path, legacy(meta, "t1", "u2", "u3")), ["t1", "u2", "u3"]],
    [
      "rewritten with its size kept",
      (path, meta) => {
        writeFileSync(path, legacy(meta, "u1", "t2"))
        utimesSync(path, 1, 1)
      },
      ["u1", "t2"],
    ],
    [
      "replaced",
      (path, meta) => {
        writeFileSync(`${path}.new`, legacy(meta, "u1", "t2"))
        renameSync(`${path}.new`, path)
      },
      ["u1", "t2"],
    ],
  ])("notices a file that was %s", async (_, change, expected) => {
    const meta = header({ history_mode: "legacy" })
    const { path, store } = await homeWith(meta, "t1", "t2")
    expect(await foundIds(store, "answer t2")).toEqual([meta.id])
    change(path, meta)
    expect(await foundIds(store, "answer t2")).toEqual(expected.includes("t2") ? [meta.id] : [])
    expect((await store.list(LIST)).data[0].preview).toBe(`question ${expected[0]}`)
    expect(await turnIds(store, meta.id)).toEqual(expected)
  })

  it("notices a file that was archived, named and deleted, and so does its holder", async () => {
    const meta = header()
    const { home, path, store } = await homeWith(meta, "t1")
    const thread = await take(store, meta)
    await thread.change({ openTurn: { ...OPEN_TURN, continues: true } })
    expect(await listedIds(store)).toEqual([meta.id])

    const archived = join(home, "archived_sessions", basename(path))
    mkdirSync(join(home, "archived_sessions"))
    renameSync(path, archived)
    writeFileSync(join(home, "session_index.jsonl"), jsonl([{ id: meta.id, thread_name: "Theirs" }]))
    await expect(thread.append(turnRecords(meta, "t2"))).rejects.toMatchObject({ _tag: "Fenced" })
    await expect(store.acquire(meta.id)).rejects.toMatchObject({ _tag: "ThreadArchived" })
    expect((await store.list({ ...LIST, archived: true })).data).toMatchObject([{ path: archived, name: "Theirs" }])

    rmSync(archived)
    await store.release(meta.id, thread.epoch)
    await expect(store.thread(meta.id)).rejects.toMatchObject({ _tag: "ThreadNotFound" })
    await expect(store.journal(meta.id)).rejects.toMatchObject({ _tag: "ThreadNotFound" })
    expect(await listedIds(store, { archived: true })).toEqual([])
    expect(await store.due({ nowMs: 0, limit: 1 })).toEqual([])
    await store.import(importOf(logOf(meta, "t9")))
    expect(await turnIds(store, meta.id)).toEqual(["t9"])
  })

  it("of a large file is built off the main thread, again if it is lost, and listing does not wait for it", async () => {
    const meta = header({ history_mode: "legacy" })
    const { home, path, store } = await homeWith(meta, "t0")
    const padding = jsonl([record("from_the_future", "x".repeat(WORKER_BYTES / 200))])
    const ids = Array.from({ length: 200 }, (_, at) => `t${at + 1}`)
    appendFileSync(path, ids.map((id, second) => padding + jsonl(turnRecords(meta, id, { second }))).join(""))
    linesRead.length = 0
    const { data } = await store.list(LIST)
    removeIndex(home)
    expect(await turnIds(store, meta.id)).toEqual(["t0", ...ids])
    expect(data).toEqual([await store.thread(meta.id)])
    expect(Math.max(...linesRead)).toBeLessThan(20)
  })

  it("lists, in time, what was appended to any of many files", async () => {
    const home = scratch()
    const metas = Array.from({ length: 150 }, () => header({ history_mode: "legacy" }))
    const paths = metas.map((meta) => putRollout(home, meta.id, legacy(meta)))
    const store = await open(rolloutStore(home))
    vi.useFakeTimers({ toFake: ["performance"] })
    onTestFinished(() => vi.useRealTimers())
    const updated = async () => (await store.list({ ...LIST, title: "question", limit: 150 })).data.length
    expect(await updated()).toBe(0)
    metas.forEach((meta, at) => appendFileSync(paths[at], jsonl(turnRecords(meta, "t1"))))
    expect(await updated()).toBeLessThanOrEqual(100)
    await updated()
    expect(await updated()).toBe(150)
  })

  it("can be built by two stores that read at the same time", async () => {
    const meta = header({ history_mode: "legacy" })
    const ids = Array.from({ length: 700 }, (_, at) => `t${at}`)
    const { home, store } = await homeWith(meta, ...ids)
    const other = await open(rolloutStore(home))
    expect(await Promise.all([store, other, store].map((each) => turnIds(each, meta.id)))).toEqual([ids, ids, ids])
  })
})

describe("a chain of files", () => {
  const revert = (store, { id, epoch }, revertFrom) => store.commit(id, epoch, { revertFrom, records: [], journal: {} })

  it("is continued by a fork or a revert as Codex does it, and no file is changed", async () => {
    const store = await open(rolloutStore(scratch()))
    const source = await newThread(store, header(), ["t1", "t2"])
    const { path } = await store.thread(source.id)
    const content = readFileSync(path, "utf8")
    const fork = await newFork(store, source, "t1")
    await revert(store, source, "t2")
    const end_byte_offset = jsonl(linesOf(path).slice(0, 7)).length
    const history_base = { thread_id: source.id, end_ordinal_exclusive: 7, end_byte_offset }
    for (const { id } of [fork, source]) {
      expect(linesOf((await store.thread(id)).path)).toMatchObject([{ ordinal: 7, payload: { id, history_base } }])
    }
    expect((await store.thread(source.id)).path).toMatch(new RegExp(`${source.id}_[\\da-f-]{36}\\.jsonl$`))
    expect(readFileSync(path, "utf8")).toBe(content)
  })

  it("keeps a deleted thread's files until its last fork is gone, even if its id comes back", async () => {
    const home = scratch()
    const store = await open(rolloutStore(home))
    const rollouts = () => readdirSync(home, { recursive: true }).filter((name) => name.includes("rollout-"))
    const source = await newThread(store, header(), ["t1", "t2"])
    await revert(store, source, "t2")
    const fork = await newFork(store, source)
    await store.delete(source.id)
    expect(rollouts()).toHaveLength(3)

    await store.import(importOf(logOf(source.meta, "other")))
    const second = await newFork(store, source)
    expect([await turnIds(store, fork.id), await turnIds(store, second.id)]).toEqual([["t1"], ["other"]])
    for (const { id } of [source, fork, second]) await store.delete(id)
    expect(rollouts()).toEqual([])
  })

  async function forkOnTheMove(moved) {
    const home = scratch()
    const store = await open(rolloutStore(home))
    const source = await newThread(store)
    const threads = { source, fork: await newFork(store, source) }
    const { path } = await store.acquire(threads[moved].id)
    mkdirSync(join(home, "archived_sessions"))
    beforeOpening.set(path, () => renameSync(path, join(home, "archived_sessions", basename(path))))
    return { store, ...threads }
  }

  it("is read while another program archives its base", async () => {
    const { store, fork } = await forkOnTheMove("source")
    expect([await turnIds(store, fork.id), beforeOpening.size]).toEqual([["t1"], 0])
  })

  it("keeps a deleted base while another program archives the fork", async () => {
    const { store, source, fork } = await forkOnTheMove("fork")
    await store.delete(source.id)
    expect([beforeOpening.size, await turnIds(store, fork.id)]).toEqual([0, ["t1"]])
  })

  it("keeps a deleted base while the fork's folder cannot be read", async () => {
    const home = scratch()
    const store = await open(rolloutStore(home))
    const source = await newThread(store)
    const fork = await newFork(store, source)
    await store.archive(fork.id)
    const [archive, aside] = [join(home, "archived_sessions"), join(home, "aside")]
    renameSync(archive, aside)
    // A link to itself bars even the superuser.
    symlinkSync("archived_sessions", archive)
    await store.delete(source.id)
    rmSync(archive)
    renameSync(aside, archive)
    expect(await turnIds(store, fork.id)).toEqual(["t1"])
  })

  it("is exported with a sub-agent's own history still its own", async () => {
    const parent = header()
    const { home, path, store } = await homeWith(parent, "inherited")
    const history_base = { thread_id: parent.id, end_ordinal_exclusive: 7, end_byte_offset: statSync(path).size }
    const child = header({ history_base, subagent_history_start_ordinal: 8 })
    putRollout(home, child.id, jsonl(logOf(child, "own").map((each, at) => ({ ...each, ordinal: 7 + at }))))
    const elsewhere = await open(rolloutStore(scratch()))
    await elsewhere.import(importOf(await store.records(child.id)))
    expect(await turnIds(store, child.id)).toEqual(["own"])
    expect((await everything(elsewhere, child.id)).turns).toEqual((await everything(store, child.id)).turns)
  })
})

describe("a read-only store", () => {
  function useCache() {
    const cache = scratch()
    vi.stubEnv("XDG_CACHE_HOME", cache)
    onTestFinished(() => vi.unstubAllEnvs())
    return cache
  }

  it("changes nothing in a home of Codex's or of ours, and keeps its index in the cache folder", async () => {
    const cache = useCache()
    const [ours, theirs, meta] = [scratch(), scratch(), header()]
    const writer = await open(rolloutStore(ours))
    await newThread(writer, meta, ["t1"], { tenant: "a" })
    await writer.close()
    putRollout(theirs, meta.id, jsonl(asStored(meta, logOf(meta, "t1"))))
    for (const home of [ours, theirs]) {
      const before = snapshotOf(home)
      const store = await open(rolloutStore(home, { readOnly: true }))
      expect(await foundIds(store, "answer")).toEqual([meta.id])
      expect((await store.thread(meta.id)).metadata).toEqual(home === ours ? { tenant: "a" } : {})
      for (const write of ["acquire", "archive", "delete", "rename"]) {
        await expect(store[write](meta.id, "name")).rejects.toMatchObject({ _tag: "StoreReadOnly" })
      }
      await store.close()
      expect(snapshotOf(home)).toEqual(before)
    }
    if (process.platform === "linux") expect(readdirSync(join(cache, "threadloom"))).toHaveLength(2)
  })

  it("follows writers that come and go", async () => {
    useCache()
    const home = scratch()
    const reader = await open(rolloutStore(home, { readOnly: true }))
    const revisions = [await reader.revision()]
    const first = await open(rolloutStore(home))
    const { meta } = await newThread(first, header(), ["t1"], { tenant: "a" })
    await first.close()
    expect(await listedIds(reader, { metadata: { tenant: "a" } })).toEqual([meta.id])
    revisions.push(await reader.revision())

    await (await take(await open(rolloutStore(home)), meta)).append(turnRecords(meta, "t2"), { openTurn: OPEN_TURN })
    expect(await reader.activity(meta.id)).toMatchObject({ holder: "other", openTurn: OPEN_TURN })
    expect(await turnIds(reader, meta.id)).toEqual(["t1", "t2"])
    expect(new Set([...revisions, await reader.revision()]).size).toBe(3)
  })

  it("does not make a home that is missing", async () => {
    const home = join(scratch(), "missing")
    await expect(open(rolloutStore(home, { readOnly: true }))).rejects.toThrow(/no such file or directory/)
    expect(existsSync(home)).toBe(false)
  })
})

it("Codex's own databases are left alone", async () => {
  const { home, store } = await homeWith(header(), "t1")
  const names = ["state_5.sqlite", "thread_history_1.sqlite"]
  for (const name of names) writeFileSync(join(home, name), "not even a database")
  await store.delete((await newThread(store)).id)
  expect(await foundIds(store, "answer")).toHaveLength(1)
  expect(readdirSync(home).sort()).toEqual(["sessions", ...names, "thread-writer-locks", "threadloom"].sort())
  for (const name of names) expect(readFileSync(join(home, name), "utf8")).toBe("not even a database")
})

it("a home can be moved", async () => {
  const [before, after] = [join(scratch(), "home"), join(scratch(), "home")]
  const first = await open(rolloutStore(before))
  const [thread, draft] = [await newThread(first), await newDraft(first)]
  await listedIds(first)
  await first.close()
  renameSync(before, after)
  const store = await open(rolloutStore(after))
  await (await take(store, draft.meta)).append([headerRecord(draft.meta)])
  const { data } = await store.list(LIST)
  expect(data.map(({ id, path }) => [id, path.startsWith(after)])).toEqual([
    [thread.id, true],
    [draft.id, true],
  ])
})
