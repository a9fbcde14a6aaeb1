// Naming, archiving, deleting and importing.
import assert from "node:assert/strict"
import * as Stream from "effect/Stream"
import { newThreadId } from "../../protocol/ids.ts"
import { StoreFailed } from "../../protocol/errors.ts"
import { asStored, foundIds, header, headerRecord, held, importOf, inBothModes, keyUse, LIST } from "./samples.ts"
import { listedIds, logOf, newDraft, newThread, OPEN_TURN, opened, turnIds, turnRecords, waiterOf } from "./samples.ts"
import { refuses, type Cases } from "./session.ts"

export const managingCases: Cases = {
  async "a name is given, changed and removed, to a draft too"(store, open) {
    const thread = await newDraft(store)
    const other = await open()
    const names = async (): Promise<unknown[]> => [
      (await other.thread(thread.id)).name,
      (await other.list(LIST)).data[0]?.name,
    ]
    await store.rename(thread.id, "Draft")
    assert.equal((await other.journal(thread.id)).name, "Draft")
    await thread.append(logOf(thread.meta, "t1"))
    assert.deepEqual(await names(), ["Draft", "Draft"])
    await store.rename(thread.id, "名前\n'2'")
    assert.deepEqual(await names(), ["名前\n'2'", "名前\n'2'"])
    await store.rename(thread.id, null)
    assert.deepEqual(await names(), [null, null])
  },

  async "an archived thread is fenced, listed apart and read like any other"(store) {
    const thread = await newThread(store)
    await store.archive(thread.id)
    await refuses(thread.change({}), "Fenced")
    await refuses(store.acquire(thread.id), "ThreadArchived")
    assert.deepEqual([await listedIds(store), await listedIds(store, { archived: true })], [[], [thread.id]])
    assert.equal((await store.thread(thread.id)).archived, true)
    assert.deepEqual(await turnIds(store, thread.id), ["t1"])
  },

  async "an unarchived thread can be continued"(store) {
    const { id, meta } = await newThread(store)
    const before = await store.thread(id)
    await refuses(store.unarchive(id), "ThreadNotArchived")
    await store.archive(id)
    await store.unarchive(id)
    assert.deepEqual(await store.thread(id), { ...before, activity: { ...before.activity, holder: "nobody" } })
    assert.deepEqual([await listedIds(store), await listedIds(store, { archived: true })], [[id], []])
    await held(store, meta, (await store.acquire(id)).epoch).append(turnRecords(meta, "t2"))
    assert.deepEqual(await turnIds(store, id), ["t1", "t2"])
  },

  async "deleting a draft frees the key that made it"(store) {
    const { id } = await newDraft(store, header(), { key: keyUse("ticket") })
    await store.delete(id)
    await refuses(store.journal(id), "ThreadNotFound")
    await newDraft(store, header(), { key: keyUse("ticket", "second") })
  },

  async "an import gives ordinals anew and drops history_base"(store) {
    const meta = header()
    const history_base = { thread_id: newThreadId(), end_ordinal_exclusive: 40, end_byte_offset: 900 }
    const log = [headerRecord({ ...meta, history_base }), ...turnRecords(meta, "t1")]
    await store.import(importOf(log.map((each, at) => ({ ...each, ordinal: 40 + 2 * at }))))
    assert.deepEqual(await store.records(meta.id), asStored(meta, logOf(meta, "t1")))
  },

  async "an import's name, archival and metadata count only for a new thread"(store) {
    const meta = header()
    const first = { name: "First", archived: true, metadata: { tenant: "a" } }
    await store.import(importOf(logOf(meta, "t1"), first))
    await store.import(importOf(logOf(meta, "t1", "t2"), { name: "Second", metadata: { tenant: "b" } }))
    const { name, archived, metadata } = await store.thread(meta.id)
    assert.deepEqual({ name, archived, metadata }, first)
    assert.deepEqual(await turnIds(store, meta.id), ["t1", "t2"])
  },

  async "an import with half of a surrogate pair can be repeated"(store) {
    const meta = header()
    const log = importOf([headerRecord(meta), ...turnRecords(meta, "t1", { answer: "cut \ud83e" })])
    assert.deepEqual([await store.import(log), await store.import(log)], [7, 0])
    assert.equal((await store.items(meta.id, { limit: 9, direction: "asc" })).data.length, 2)
  },

  async "an import without a header is refused"(store) {
    await refuses(store.import(importOf([])), "RolloutCorrupt")
    await refuses(store.import(importOf(turnRecords(header(), "t1"))), "RolloutCorrupt")
    assert.deepEqual(await listedIds(store), [])
  },

  async "an import that adds to a thread fences its holder, but not in the middle of a turn"(store) {
    const thread = await newThread(store)
    const longer = importOf(logOf(thread.meta, "t1", "t2"))
    await thread.change({ openTurn: OPEN_TURN })
    await refuses(store.import(longer), "ThreadLeased")
    await thread.change({ openTurn: null })
    assert.equal(await store.import(longer), 6)
    await refuses(thread.change({}), "Fenced")
  },

  async "a long import that failed is finished by importing it again"(store) {
    const meta = header()
    const log = logOf(meta, ...Array.from({ length: 250 }, (_, at) => `t${at}`))
    const failure = Stream.fail(new StoreFailed({ operation: "read", cause: "the source broke off" }))
    const records = Stream.concat(Stream.fromIterable(log.slice(0, 700)), failure)
    await refuses(store.import(importOf([], { records })), "StoreFailed")
    await store.import(importOf(log))
    assert.deepEqual(await store.records(meta.id), asStored(meta, log))
  },

  ...inBothModes((history_mode) => ({
    async "deleting removes log, journal, projection and name"(store) {
      const [thread, kept] = [await newThread(store, header({ history_mode })), await newThread(store)]
      const waiter = waiterOf(thread.id)
      await thread.change({ key: keyUse("message"), events: [opened(waiter)] })
      await store.rename(thread.id, "Doomed")
      assert.deepEqual(await foundIds(store, "answer"), [thread.id, kept.id])
      await store.delete(thread.id)

      await refuses(thread.change({}), "Fenced")
      await refuses(store.thread(thread.id), "ThreadNotFound")
      await refuses(store.journal(thread.id), "ThreadNotFound")
      await refuses(store.delete(thread.id), "ThreadNotFound")
      assert.deepEqual([await store.waiter(waiter.id), await store.key(thread.id, "message")], [undefined, undefined])
      assert.deepEqual([await listedIds(store), await foundIds(store, "answer")], [[kept.id], [kept.id]])

      await store.import(importOf(logOf(thread.meta, "t9")))
      assert.deepEqual([await turnIds(store, thread.id), (await store.thread(thread.id)).name], [["t9"], null])
    },

    async "a repeated import adds only what is new, to a thread with no holder"(store) {
      const meta = header({ history_mode })
      const counts: number[] = []
      for (const turns of [["t1"], ["t1"], ["t1", "t2"], []])
        counts.push(await store.import(importOf(logOf(meta, ...turns))))
      assert.deepEqual(counts, [7, 0, 6, 0])
      assert.deepEqual(await store.records(meta.id), asStored(meta, logOf(meta, "t1", "t2")))
      assert.equal((await store.activity(meta.id)).holder, "nobody")
    },

    async "an import of a log that has gone another way is refused"(store) {
      const { id, meta } = await newThread(store, header({ history_mode }), ["t1", "ours"])
      await refuses(store.import(importOf(logOf(meta, "t1", "theirs", "more"))), "RolloutCorrupt")
      assert.deepEqual(await turnIds(store, id), ["t1", "ours"])
    },
  })),
}
