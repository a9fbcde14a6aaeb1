// A home in which Codex has threads open too.
import { appendFileSync, existsSync, readdirSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { MAX_IDLE_LOCKS } from "../../src/store/rollout/writer-locks.ts"
import { openAsCodex } from "./rollout-file/codex-lock.ts"
import { header, importOf, jsonl, logOf, newDraft, newFork, newThread, open, putRollout } from "./support.ts"
import { rolloutStore, scratch, snapshotOf, take, turnIds, turnRecords, zstdFrame } from "./support.ts"

const LEASED = { _tag: "ThreadLeased", message: expect.stringContaining("Codex") }
const pruneAll = (store, dryRun) => store.prune({ untilMs: Date.now(), includeCodex: true, dryRun })

it("a thread that Codex has open can be read, named and forked, and its file is not changed", async () => {
  const [home, meta] = [scratch(), header()]
  putRollout(home, meta.id, zstdFrame(Buffer.from(jsonl(logOf(meta, "t1")))), { ending: ".jsonl.zst" })
  const before = snapshotOf(join(home, "sessions"))
  const leave = openAsCodex(home, meta.id)
  const store = await open(rolloutStore(home))

  for (const write of ["acquire", "archive", "delete"])
    await expect(store[write](meta.id)).rejects.toMatchObject(LEASED)
  await expect(store.acquire(meta.id, true)).rejects.toMatchObject(LEASED)
  await expect(store.import(importOf(logOf(meta, "t1", "t2")))).rejects.toMatchObject(LEASED)
  expect([(await pruneAll(store, true)).data, (await pruneAll(store, false)).data]).toEqual([[], []])
  expect(snapshotOf(join(home, "sessions"))).toEqual(before)
  await store.rename(meta.id, "Still allowed")
  expect(await turnIds(store, (await newFork(store, { id: meta.id, meta })).id)).toEqual(["t1"])

  leave()
  await (await take(store, meta)).append(turnRecords(meta, "t2"))
  expect(await turnIds(store, meta.id)).toEqual(["t1", "t2"])
})

it("a parent is not pruned while Codex has its sub-agent open", async () => {
  const [home, parent] = [scratch(), header()]
  const child = header({ parent_thread_id: parent.id })
  for (const meta of [parent, child]) putRollout(home, meta.id, jsonl(logOf(meta, "t1")))
  openAsCodex(home, child.id)
  expect((await pruneAll(await open(rolloutStore(home)), false)).data).toEqual([])
})

it("Codex is kept out until the last of our writers lets go, while they take the thread from each other", async () => {
  const home = scratch()
  const [first, second] = [await open(rolloutStore(home)), await open(rolloutStore(home))]
  const thread = await newThread(first)
  expect(() => openAsCodex(home, thread.id)).toThrow("EAGAIN")

  const { epoch } = await second.acquire(thread.id)
  await expect(thread.append(turnRecords(thread.meta, "late"))).rejects.toMatchObject({ _tag: "Fenced" })
  expect(() => openAsCodex(home, thread.id)).toThrow("EAGAIN")

  await second.release(thread.id, epoch)
  expect(readdirSync(join(home, "thread-writer-locks"))).toEqual([".coordination.lock"])
})

it("no lock file is touched while Codex is making or removing one", async () => {
  const home = scratch()
  const store = await open(rolloutStore(home))
  const draft = await newDraft(store)
  const leave = openAsCodex(home, ".coordination")
  const appended = draft.append(logOf(draft.meta, "t1"))
  await newDraft(store)
  expect(existsSync(join(home, "thread-writer-locks", `${draft.id}.lock`))).toBe(false)
  leave()
  await appended
  expect(() => openAsCodex(home, draft.id)).toThrow("EAGAIN")
})

it("past the limit of locks, a writer loses a thread only if Codex has used it", async () => {
  const home = scratch()
  const store = await open(rolloutStore(home))
  const legacy = () => newThread(store, header({ history_mode: "legacy" }))
  const [unused, grown, stillOpen] = [await legacy(), await legacy(), await legacy()]
  await Promise.all(Array.from({ length: MAX_IDLE_LOCKS }, async () => (await newDraft(store)).change({})))
  expect(readdirSync(join(home, "thread-writer-locks"))).toHaveLength(MAX_IDLE_LOCKS + 1)

  const leave = openAsCodex(home, grown.id)
  appendFileSync((await store.thread(grown.id)).path, jsonl(turnRecords(grown.meta, "theirs")))
  leave()
  openAsCodex(home, stillOpen.id)

  await unused.append(turnRecords(unused.meta, "t2"))
  for (const thread of [grown, stillOpen]) {
    await expect(thread.append(turnRecords(thread.meta, "t2"))).rejects.toMatchObject({ _tag: "Fenced" })
  }
  await (await take(store, grown.meta)).append(turnRecords(grown.meta, "t2"))
  expect(await turnIds(store, grown.id)).toEqual(["t1", "theirs", "t2"])
})
