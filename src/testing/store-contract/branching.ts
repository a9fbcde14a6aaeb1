// Forks and reverts.
import assert from "node:assert/strict"
import { sequenceOf } from "../../protocol/cursor.ts"
import type { RolloutRecord } from "../../protocol/rollout.ts"
import { asStored, draftOf, foundIds, header, headerRecord, inBothModes, keyUse, listedIds, logOf } from "./samples.ts"
import { newDraft, newFork, newThread, note, record, turnId, turnIds, turnRecords, type Held } from "./samples.ts"
import { refuses, type Cases, type Session } from "./session.ts"

const THREE = ["t1", "t2", "t3"]

const revert = (store: Session, thread: Held, from: string, records: RolloutRecord[] = []): Promise<unknown> =>
  store.commit(thread.id, thread.epoch, { revertFrom: turnId(from), records, journal: {} })

export const branchingCases: Cases = {
  ...inBothModes((history_mode) => ({
    async "a fork's log is its own header and then the source's history"(store) {
      const source = await newThread(store, header({ history_mode }))
      const strange = record("from_the_future", { kept: true })
      await source.append([strange])
      const fork = await newFork(store, source)
      const inherited = [...logOf(source.meta, "t1").slice(history_mode === "legacy" ? 0 : 1), strange]
      assert.deepEqual(await store.records(fork.id), asStored(fork.meta, [headerRecord(fork.meta), ...inherited]))
      const { id, forkedFromId, preview } = await store.thread(fork.id)
      assert.deepEqual(
        [id, forkedFromId, preview],
        [fork.id, source.id, history_mode === "legacy" ? "question t1" : ""],
      )
      assert.deepEqual(await listedIds(store), [source.id, fork.id])
      assert.equal((await store.journal(fork.id)).materialized, true)
    },

    async "a fork through a turn ends with it, and the two then go their own ways"(store) {
      const source = await newThread(store, header({ history_mode }), THREE)
      const [middle, last] = [await newFork(store, source, "t2"), await newFork(store, source, "t3")]
      await source.append(turnRecords(source.meta, "theirs"))
      await middle.append(turnRecords(middle.meta, "ours"))
      assert.deepEqual(await turnIds(store, source.id), [...THREE, "theirs"])
      assert.deepEqual(await turnIds(store, middle.id), ["t1", "t2", "ours"])
      assert.deepEqual(await turnIds(store, last.id), THREE)
      assert.ok(!JSON.stringify(await store.records(middle.id)).includes("question t3"))
      assert.deepEqual(await turnIds(store, (await newFork(store, middle, "t1")).id), ["t1"])
    },

    async "a fork has the source's history mode whatever its header says"(store) {
      const source = await newThread(store, header({ history_mode }))
      const meta = header({ history_mode: history_mode === "legacy" ? "paginated" : "legacy" })
      await store.fork(source.id, draftOf(meta))
      assert.equal((await store.thread(meta.id)).historyMode, history_mode)
      assert.equal((await store.journal(meta.id)).header.history_mode, history_mode)
      assert.deepEqual(await turnIds(store, meta.id), ["t1"])
    },

    async "a fork of a draft, through an unknown turn or with a taken key creates nothing"(store) {
      const source = await newThread(store, header({ history_mode }))
      const draft = await newDraft(store, header({ history_mode }), { key: keyUse("taken") })
      const meta = header({ history_mode })
      await refuses(store.fork(draft.id, draftOf(meta)), "ThreadNotFound")
      await refuses(store.fork(source.id, draftOf(meta), turnId("unknown")), "TurnNotFound")
      const keyed = draftOf(meta, { key: keyUse("taken", "second") })
      assert.deepEqual(await store.fork(source.id, keyed), { earlier: keyUse("taken") })
      await refuses(store.journal(meta.id), "ThreadNotFound")
    },

    async "forks stay whole when their ancestors are archived and deleted"(store, open) {
      const source = await newThread(store, header({ history_mode }), THREE)
      const child = await newFork(store, source, "t2")
      await child.append(turnRecords(child.meta, "c1"))
      const grandchild = await newFork(store, child)
      const log = await store.records(grandchild.id)
      await store.archive(source.id)
      assert.deepEqual(await store.records(grandchild.id), log)
      await store.delete(source.id)
      await store.delete(child.id)
      await grandchild.append(turnRecords(grandchild.meta, "g1"))
      const other = await open()
      assert.deepEqual((await other.records(grandchild.id)).slice(0, log.length), log)
      assert.deepEqual(await turnIds(other, grandchild.id), ["t1", "t2", "c1", "g1"])
      assert.deepEqual(await listedIds(other), [grandchild.id])
      await refuses(other.thread(source.id), "ThreadNotFound")
    },
  })),

  async "a revert removes a turn and all later ones, and then adds its batch"(store) {
    const thread = await newThread(store, header(), THREE)
    assert.deepEqual(await foundIds(store, "answer t2"), [thread.id])
    await revert(store, thread, "t2", turnRecords(thread.meta, "t4"))
    await thread.append(turnRecords(thread.meta, "t5"))
    assert.deepEqual(await store.records(thread.id), asStored(thread.meta, logOf(thread.meta, "t1", "t4", "t5")))
    assert.deepEqual(await turnIds(store, thread.id), ["t1", "t4", "t5"])
    assert.deepEqual(await foundIds(store, "answer t2"), [])
    assert.deepEqual(await listedIds(store), [thread.id])
  },

  async "reverts can follow one another, back to an empty history"(store, open) {
    const thread = await newThread(store, header(), THREE)
    await Promise.all([
      revert(store, thread, "t3", turnRecords(thread.meta, "t4")),
      revert(store, thread, "t4"),
      thread.append(turnRecords(thread.meta, "t5")),
    ])
    assert.deepEqual(await turnIds(store, thread.id), ["t1", "t2", "t5"])
    await revert(store, thread, "t1")
    assert.deepEqual(await (await open()).records(thread.id), asStored(thread.meta, logOf(thread.meta)))
    assert.deepEqual(await turnIds(store, thread.id), [])
  },

  async "a revert keeps the journal, the event sequence and the forks"(store) {
    const thread = await newThread(store, header(), THREE)
    const fork = await newFork(store, thread)
    await thread.change({ entries: { kept: 1 }, key: keyUse("kept"), events: [note("before")] })
    await revert(store, thread, "t2")
    const [event] = await thread.change({ events: [note("after")] })
    assert.equal(sequenceOf(thread.id, event!.cursor), 2)
    assert.deepEqual((await store.journal(thread.id)).entries, { kept: 1 })
    assert.deepEqual(await store.key(thread.id, "kept"), keyUse("kept"))
    assert.deepEqual(await turnIds(store, fork.id), THREE)
  },

  async "a fork can be reverted into what it inherited, and its source is untouched"(store) {
    const source = await newThread(store, header(), THREE)
    const fork = await newFork(store, source)
    await revert(store, fork, "t2", turnRecords(fork.meta, "f1"))
    assert.deepEqual(await turnIds(store, source.id), THREE)
    await store.delete(source.id)
    assert.deepEqual(await turnIds(store, fork.id), ["t1", "f1"])
  },

  async "a revert from an unknown turn, or of a legacy log, changes nothing"(store) {
    const [thread, legacy] = [await newThread(store), await newThread(store, header({ history_mode: "legacy" }))]
    await refuses(revert(store, thread, "unknown", turnRecords(thread.meta, "t2")), "TurnNotFound")
    await refuses(revert(store, await newDraft(store), "t1"), "TurnNotFound")
    await refuses(revert(store, legacy, "t1"), "StoreFailed")
    assert.deepEqual([await turnIds(store, thread.id), await turnIds(store, legacy.id)], [["t1"], ["t1"]])
  },
}
