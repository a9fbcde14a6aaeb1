// Files as crashes, editors and careless copies leave them.
import { appendFileSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { MAX_LINE_BYTES } from "../../src/store/rollout-file/lines.ts"
import { asStored, everything, foundIds, header, headerRecord, take, jsonl, LIST, listedIds, logOf } from "./support.ts"
import { newFork, newThread, open, putRollout, record, removeIndex, rolloutStore, scratch } from "./support.ts"
import { turnIds, turnRecords, zstdFrame } from "./support.ts"

async function emptyHome() {
  const home = scratch()
  return { home, store: await open(rolloutStore(home)) }
}

const fileOf = (meta, ...turns) => jsonl(asStored(meta, logOf(meta, ...turns)))
const corrupt = (cause) => ({ _tag: "RolloutCorrupt", message: expect.stringMatching(cause) })

it("a rollout cut at any byte gives its whole records, and the next append starts on a clean line", async () => {
  const { home, store } = await emptyHome()
  const records = [record("a", "é🧵"), record("b", 1)]
  const added = record("added", null)
  const [first, body] = [jsonl([{ ...records[0], ordinal: 1 }]), jsonl(asStored(header(), [{}, ...records]).slice(1))]
  const wholeAt = [first, body].map((text) => Buffer.byteLength(text) - 1)
  const cuts = Array.from({ length: wholeAt[1] + 3 }, (_, at) => at - 1)
  const metas = cuts.map((cut) => {
    const meta = header()
    truncateSync(putRollout(home, meta.id, fileOf(meta) + body), fileOf(meta).length + cut)
    return meta
  })
  await Promise.all(
    metas.map(async (meta, at) => {
      const whole = [headerRecord(meta), ...records.filter((_, index) => wholeAt[index] <= cuts[at])]
      expect(await store.records(meta.id)).toEqual(asStored(meta, whole))
      await (await take(store, meta)).append([added, ...turnRecords(meta, "t1")])
      expect(await store.records(meta.id)).toEqual(asStored(meta, [...whole, added, ...turnRecords(meta, "t1")]))
      expect(await turnIds(store, meta.id)).toEqual(["t1"])
    }),
  )
})

describe.each(["legacy", "paginated"])("a %s file", (history_mode) => {
  it.each([
    ["CRLF", (text) => text.replaceAll("\n", "\r\n")],
    ["a byte order mark", (text) => `\ufeff${text}`],
    ["blank lines", (text) => `\n${text.replaceAll("\n", "\n \n\n")}`],
    ["no last line feed", (text) => text.trimEnd()],
  ])("saved with %s reads, forks and goes on as before, and so do its forks", async (_, save) => {
    const { store } = await emptyHome()
    const source = await newThread(store, header({ history_mode }), ["t1"])
    await source.append(turnRecords(source.meta, "t2", { question: "a\u2028b\u2029c" }))
    const forks = [await newFork(store, source), await newFork(store, source, "t1")]
    const read = () => Promise.all([source, ...forks].map(({ id }) => everything(store, id)))
    const [before, listed, log] = [await read(), await store.list(LIST), await store.records(source.id)]
    const { path } = before[0].thread
    writeFileSync(path, save(readFileSync(path, "utf8")))

    expect([await read(), await store.list(LIST), await store.records(source.id)]).toEqual([before, listed, log])
    const later = [await newFork(store, source), await newFork(store, source, "t1")]
    await source.append(turnRecords(source.meta, "t3"))
    const turns = await Promise.all([source, ...forks, ...later].map(({ id }) => turnIds(store, id)))
    expect(turns).toEqual([["t1", "t2", "t3"], ["t1", "t2"], ["t1"], ["t1", "t2"], ["t1"]])
    expect((await store.thread(source.id)).skipped).toBeUndefined()
  })

  it("with a cut character reads", async () => {
    const { home, store } = await emptyHome()
    const meta = header({ history_mode })
    putRollout(home, meta.id, Buffer.from(fileOf(meta, "t1").replaceAll("question", "\xe4\xb8"), "latin1"))
    expect(await store.thread(meta.id)).toMatchObject({ preview: "\ufffd t1" })
  })

  it("reports the lines that it skips, by file and line", async () => {
    const { home, store } = await emptyHome()
    const meta = header({ history_mode })
    const path = putRollout(home, meta.id, `${fileOf(meta, "t1")}\ngarbage\n${jsonl(turnRecords(meta, "t2"))}{"torn`)
    const lines = [
      { file: path, line: 9, problem: "it is not a JSON object" },
      { file: path, line: 16, problem: "it was cut off, or is still being written" },
    ]
    expect((await store.thread(meta.id)).skipped).toEqual({ count: 2, lines })
    appendFileSync(path, "\n?".repeat(200))
    const { skipped } = await store.thread(meta.id)
    expect([skipped.count, skipped.lines.length, await turnIds(store, meta.id)]).toEqual([202, 100, ["t1", "t2"]])
  })
})

it.each([
  ["cannot be decoded", '{"timestamp":"2026-01-02T03:04:05.000Z","ordinal":7,"type":"event_msg","payload":7}\n', 8],
  ["is torn", '{"timestamp":"2026-01-02T03:04:05.000Z","ordinal":7,"type":"ev', 8],
  ["has no ordinal", jsonl([record("from_the_future", {})]), 7],
])("no ordinal is used twice after a last record that %s", async (_, last, next) => {
  const { home, store } = await emptyHome()
  const meta = header()
  const path = putRollout(home, meta.id, fileOf(meta, "t1") + last)
  await (await take(store, meta)).append([record("added", null)])
  expect(JSON.parse(readFileSync(path, "utf8").split("\n").at(-2))).toMatchObject({ type: "added", ordinal: next })
})

it("a record that could not be read back is refused", async () => {
  const { store } = await emptyHome()
  const thread = await newThread(store)
  const deep = JSON.parse("[".repeat(600) + "]".repeat(600))
  await expect(thread.append([record("deep", deep)])).rejects.toThrow(/nested more than 512/)
  expect(await store.records(thread.id)).toHaveLength(7)
})

describe("copies and misnamed files", () => {
  function muddle(home) {
    const [copied, misnamed] = [header(), header()]
    putRollout(home, copied.id, fileOf(copied, "current"))
    putRollout(home, copied.id, fileOf(copied, "archived"), { folder: "archived_sessions" })
    putRollout(home, copied.id, fileOf(copied, "elsewhere"), { folder: "sessions/2025/01/01" })
    putRollout(home, copied.id, zstdFrame(Buffer.from(fileOf(copied, "packed"))), { ending: ".jsonl.zst" })
    putRollout(home, header().id, fileOf(copied, "under another name"))
    putRollout(home, header().id, fileOf(misnamed, "misnamed"))
    putRollout(home, header().id, fileOf(misnamed, "misnamed again"))
    return [copied, misnamed]
  }

  it("resolve the same way whether the index is kept, deleted or damaged", async () => {
    const home = scratch()
    const ids = muddle(home).map(({ id }) => id)
    const answers = async (store) => ({
      threads: await Promise.all(ids.map((id) => everything(store, id))),
      listed: [await listedIds(store), await listedIds(store, { archived: true })],
      found: await store.search("answer", LIST),
    })
    const store = await open(rolloutStore(home))
    const first = await answers(store)
    expect(first.listed).toEqual([ids, []])
    expect(first.threads.map(({ turns }) => turns[0].id)).toEqual(["current", "misnamed"])
    removeIndex(home)
    expect(await answers(store)).toEqual(first)
    await store.close()

    const index = join(home, "threadloom/index-v2.sqlite")
    const scribble = (from) => () => writeFileSync(index, readFileSync(index).fill(7, from))
    for (const harm of [() => {}, () => removeIndex(home), scribble(0), scribble(8192)]) {
      harm()
      const again = await open(rolloutStore(home))
      expect(await answers(again)).toEqual(first)
      await again.close()
    }
  })

  it("can be continued, archived and deleted by the id under which they are listed", async () => {
    const { home, store } = await emptyHome()
    for (const meta of muddle(home)) {
      await (await take(store, meta)).append(turnRecords(meta, "more"))
      const turns = await turnIds(store, meta.id)
      await store.archive(meta.id)
      expect(await listedIds(store, { archived: true })).toEqual([meta.id])
      expect(await turnIds(store, meta.id)).toEqual(turns)
      await store.unarchive(meta.id)
      expect(await turnIds(store, meta.id)).toEqual(turns)
    }
    // Each deletion uncovers the next file that claims the id.
    for (let round = 0; round < 2; round++) for (const id of await listedIds(store)) await store.delete(id)
    expect(await listedIds(store)).toEqual([])
  })
})

describe("a file that cannot be read", () => {
  const based = (meta, thread_id) =>
    fileOf({ ...meta, history_base: { thread_id, end_ordinal_exclusive: 1, end_byte_offset: 1 } })

  it.each([
    ["is empty", (home, meta) => putRollout(home, meta.id, ""), /the file is empty/, false],
    [
      "is no rollout",
      (home, meta) => putRollout(home, meta.id, "a,b\n1,2\n"),
      /not begin with a rollout header/,
      false,
    ],
    [
      "is not zstd",
      (home, meta) => putRollout(home, meta.id, fileOf(meta), { ending: ".jsonl.zst" }),
      /decompressed/,
      false,
    ],
    ["lacks its base", (home, meta) => putRollout(home, meta.id, based(meta, header().id)), /file is missing/, true],
    ["is its own base", (home, meta) => putRollout(home, meta.id, based(meta, meta.id)), /makes a cycle/, true],
    [
      "has an endless line",
      (home, meta) => truncateSync(putRollout(home, meta.id, fileOf(meta, "t1")), MAX_LINE_BYTES + 10_000),
      /line 8 is longer than the limit of 128 MB/,
      true,
    ],
  ])("because it %s names the cause, harms no other thread, and can be removed", async (_, put, cause, isListed) => {
    const { home, store } = await emptyHome()
    const [sound, meta] = [await newThread(store), header()]
    put(home, meta)
    expect(await listedIds(store)).toEqual(isListed ? [sound.id, meta.id] : [sound.id])
    await expect(store.thread(meta.id)).rejects.toMatchObject(corrupt(cause))
    await expect(turnIds(store, meta.id)).rejects.toMatchObject(corrupt(cause))
    expect(await foundIds(store, "answer")).toContain(sound.id)
    await store.archive(meta.id)
    await store.delete(meta.id)
    await expect(store.thread(meta.id)).rejects.toMatchObject({ _tag: "ThreadNotFound" })
    expect([await listedIds(store), await listedIds(store, { archived: true })]).toEqual([[sound.id], []])
  })

  it("for want of its base is whole again once the base is back", async () => {
    const { store } = await emptyHome()
    const source = await newThread(store)
    const fork = await newFork(store, source)
    await fork.append(turnRecords(fork.meta, "t2"))
    const { path } = await store.thread(source.id)
    const content = readFileSync(path)
    rmSync(path)
    await expect(store.thread(fork.id)).rejects.toMatchObject(corrupt(/file is missing/))
    expect((await store.list(LIST)).data).toMatchObject([{ id: fork.id, preview: "" }])
    writeFileSync(path, content)
    expect((await store.list(LIST)).data[1]).toMatchObject({ id: fork.id, preview: "question t2" })
    expect(await turnIds(store, fork.id)).toEqual(["t1", "t2"])
  })
})
