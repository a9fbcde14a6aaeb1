// Drafts, leases and commits.
import assert from "node:assert/strict"
import { newThreadId } from "../../protocol/ids.ts"
import { asStored, draftOf, header, headerRecord, held, inBothModes, keyUse, listedIds, logOf } from "./samples.ts"
import {
  newDraft,
  newThread,
  note,
  OPEN_TURN,
  opened,
  record,
  turnId,
  turnIds,
  turnRecords,
  waiterOf,
} from "./samples.ts"
import { refuses, type Cases } from "./session.ts"

const ALL_EVENTS = { after: 0, limit: 100 }

export const writingCases: Cases = {
  async "a draft has a journal and can be acquired, but is not listed or read"(store, open) {
    const meta = header()
    const { id } = await newDraft(store, meta, { metadata: { tenant: "a" }, entries: { mood: { calm: true } } })
    const journal = { header: meta, materialized: false, metadata: { tenant: "a" }, entries: { mood: { calm: true } } }
    assert.deepEqual(await store.journal(id), { ...journal, waiters: [] })
    assert.deepEqual(await listedIds(store), [])
    await refuses(store.thread(id), "ThreadNotFound")
    await refuses(store.records(id), "ThreadNotFound")
    await refuses(turnIds(store, id), "ThreadNotFound")
    await refuses(store.archive(id), "ThreadNotFound")

    const other = await open()
    await held(other, meta, (await other.acquire(id)).epoch).append(logOf(meta, "t1"))
    assert.deepEqual(await store.journal(id), { ...journal, materialized: true, waiters: [] })
    assert.deepEqual(await listedIds(store), [id])
  },

  async "the path of a draft's lease is where its log will be"(store) {
    const meta = header()
    const created = await store.create(draftOf(meta))
    assert.ok("lease" in created)
    await held(store, meta, created.lease.epoch).append(logOf(meta, "t1"))
    assert.equal((await store.thread(meta.id)).path, created.lease.path)
    assert.deepEqual(await store.acquire(meta.id), created.lease)
  },

  async "a key that is taken creates nothing and gives its first use, also in a race"(store, open) {
    const drafts = ["one", "two", "three"].map((result) => draftOf(header(), { key: keyUse("ticket", result) }))
    const other = await open()
    const results = await Promise.all(drafts.map((draft, at) => (at === 1 ? other : store).create(draft)))
    const winner = drafts[results.findIndex((result) => "lease" in result)]!
    assert.deepEqual(
      results.filter((result) => "earlier" in result),
      [{ earlier: winner.key }, { earlier: winner.key }],
    )
    assert.deepEqual(await store.key(null, "ticket"), winner.key)
    for (const draft of drafts) if (draft !== winner) await refuses(store.journal(draft.header.id), "ThreadNotFound")
  },

  async "a thread that nobody created is not found"(store) {
    const id = newThreadId()
    const attempts = [
      () => store.acquire(id),
      () => store.fork(id, draftOf(header())),
      () => store.rename(id, "name"),
      () => store.archive(id),
      () => store.delete(id),
      () => store.records(id),
      () => store.thread(id),
      () => store.turn(id, turnId("t1"), "summary"),
      () => turnIds(store, id),
      () => store.items(id, { limit: 1, direction: "asc" }),
      () => store.journal(id),
      () => store.activity(id),
      () => store.events(id, ALL_EVENTS),
    ]
    for (const attempt of attempts) await refuses(attempt(), "ThreadNotFound")
    await refuses(store.unarchive(id), "ThreadNotArchived")
    await refuses(store.commit(id, 1, { records: [], journal: {} }), "Fenced")
    assert.equal(await store.key(id, "key"), undefined)
  },

  async "an id is created only once"(store) {
    const { meta, id } = await newThread(store)
    await refuses(store.create(draftOf(meta)), "StoreFailed")
    assert.deepEqual(await turnIds(store, id), ["t1"])
  },

  async "an idle holder is fenced by another, under a new epoch"(store, open) {
    const thread = await newThread(store)
    const other = await open()
    assert.equal((await other.activity(thread.id)).holder, "other")
    const { epoch } = await other.acquire(thread.id)
    assert.ok(epoch > thread.epoch)
    await refuses(thread.append(turnRecords(thread.meta, "t2"), { events: [note("late")] }), "Fenced")
    await refuses(held(store, thread.meta, epoch).change({}), "Fenced")
    assert.deepEqual(await turnIds(other, thread.id), ["t1"])
    assert.deepEqual(await other.events(thread.id, ALL_EVENTS), [])
    assert.equal((await other.activity(thread.id)).holder, "self")
  },

  async "a live holder with a turn open cannot be displaced"(store, open) {
    const thread = await newThread(store)
    await thread.change({ openTurn: OPEN_TURN })
    const other = await open()
    await refuses(other.acquire(thread.id), "ThreadLeased")
    await refuses(other.archive(thread.id), "ThreadLeased")
    await refuses(other.delete(thread.id), "ThreadLeased")
    assert.equal((await store.acquire(thread.id)).epoch, thread.epoch)
    await thread.change({ openTurn: null })
    await other.acquire(thread.id)
  },

  async "force takes a thread in the middle of its turn, and fences the holder"(store, open) {
    const thread = await newThread(store)
    await thread.change({ openTurn: OPEN_TURN })
    const other = await open()
    assert.ok((await other.acquire(thread.id, true)).epoch > thread.epoch)
    await refuses(thread.change({ openTurn: null }), "Fenced")
    const { holder, openTurn } = await other.activity(thread.id)
    assert.deepEqual({ holder, openTurn }, { holder: "self", openTurn: OPEN_TURN })
  },

  async "leases end when their store is closed"(store, open) {
    const thread = await newThread(store)
    await thread.change({ openTurn: OPEN_TURN })
    const other = await open()
    await store.close()
    const { holder, openTurn } = await other.activity(thread.id)
    assert.deepEqual({ holder, openTurn }, { holder: "nobody", openTurn: OPEN_TURN })
    assert.ok((await other.acquire(thread.id)).epoch > thread.epoch)
  },

  async "release ends the epoch that it names and no later one"(store) {
    const thread = await newThread(store)
    await store.release(thread.id, thread.epoch)
    assert.equal((await store.activity(thread.id)).holder, "nobody")
    await refuses(thread.change({}), "Fenced")
    const { epoch } = await store.acquire(thread.id)
    await store.release(thread.id, thread.epoch)
    await refuses(thread.change({}), "Fenced")
    await held(store, thread.meta, epoch).change({})
  },

  async "a new epoch withdraws the waiters that belong to no turn"(store, open) {
    const thread = await newThread(store)
    const [inTurn, outside] = [waiterOf(thread.id), waiterOf(thread.id, { turnId: null, durable: false })]
    await thread.change({ events: [opened(inTurn), opened(outside)] })
    await (await open()).acquire(thread.id)
    const { resolution } = (await store.waiter(outside.id))!
    assert.equal(resolution?.status === "cancelled" && resolution.cause, "withdrawn")
    assert.deepEqual((await store.journal(thread.id)).waiters, [{ waiter: inTurn, resolution: null }])
    const events = await store.events(thread.id, { after: 2, limit: 10 })
    assert.deepEqual(
      events.map(({ type }) => type),
      ["waiter.resolved"],
    )
  },

  async "a batch that fails leaves nothing of itself, and harms none beside it"(store) {
    const [thread, neighbour] = [await newThread(store), await newThread(store)]
    const waiter = waiterOf(thread.id)
    const twiceOpened = [note("lost"), opened(waiter), opened(waiter)]
    const journal = { entries: { lost: 1 }, key: keyUse("lost"), openTurn: OPEN_TURN, events: twiceOpened }
    await Promise.all([
      refuses(thread.append(turnRecords(thread.meta, "lost"), journal), "StoreFailed"),
      neighbour.append(turnRecords(neighbour.meta, "t2")),
      thread.append(turnRecords(thread.meta, "t2")),
    ])
    assert.deepEqual(await store.records(thread.id), asStored(thread.meta, logOf(thread.meta, "t1", "t2")))
    assert.deepEqual(await turnIds(store, thread.id), ["t1", "t2"])
    assert.deepEqual(await turnIds(store, neighbour.id), ["t1", "t2"])
    assert.deepEqual((await store.journal(thread.id)).entries, {})
    const { openTurn, waiters, lastSequence } = await store.activity(thread.id)
    assert.deepEqual([openTurn, waiters, lastSequence, await store.key(thread.id, "lost")], [null, [], 0, undefined])
  },

  async "a draft's first record must be its own header"(store) {
    const draft = await newDraft(store)
    await refuses(draft.append(turnRecords(draft.meta, "t1")), "RolloutCorrupt")
    await refuses(draft.append([headerRecord(header())]), "RolloutCorrupt")
    assert.equal((await store.journal(draft.id)).materialized, false)
  },

  async "a revision differs once another writer has committed"(store, open) {
    const other = await open()
    const thread = await newThread(other)
    const before = await store.revision()
    assert.equal(await store.revision(), before)
    await thread.change({ events: [note("news")] })
    assert.notEqual(await store.revision(), before)
  },

  ...inBothModes((history_mode) => ({
    async "a thread's commits land in the order in which they were started"(store) {
      const thread = await newDraft(store, header({ history_mode }))
      const ids = Array.from({ length: 20 }, (_, at) => `t${at}`)
      const [, ...events] = await Promise.all([
        thread.append([headerRecord(thread.meta)]),
        ...ids.map((id) => thread.append(turnRecords(thread.meta, id), { events: [note(id)] })),
      ])
      assert.deepEqual(await store.records(thread.id), asStored(thread.meta, logOf(thread.meta, ...ids)))
      assert.deepEqual(await store.events(thread.id, ALL_EVENTS), events.flat())
    },

    async "what was committed is there after a restart"(store, open) {
      const thread = await newThread(store, header({ history_mode }))
      const events = await thread.append(turnRecords(thread.meta, "t2"), { entries: { a: 1 }, events: [note("kept")] })
      const summary = await store.thread(thread.id)
      await store.close()
      const again = await open()
      assert.deepEqual(await again.thread(thread.id), {
        ...summary,
        activity: { ...summary.activity, holder: "nobody" },
      })
      assert.deepEqual(await again.events(thread.id, ALL_EVENTS), events)
      assert.deepEqual((await again.journal(thread.id)).entries, { a: 1 })
      await held(again, thread.meta, (await again.acquire(thread.id)).epoch).append(turnRecords(thread.meta, "t3"))
      assert.deepEqual(await again.records(thread.id), asStored(thread.meta, logOf(thread.meta, "t1", "t2", "t3")))
    },

    async "records of unknown kinds, and any text, come back as they went in"(store) {
      const meta = header({ history_mode })
      const question = "NUL \0, line\u2028separators\u2029\r\n, 'quotes\" \\ud800 中文 🧵"
      const strange = { ...record("from_the_future", [1, { deep: null }]), extra: true }
      const log = [headerRecord(meta), strange, record("event_msg", 7), ...turnRecords(meta, "t1", { question })]
      await (await newDraft(store, meta)).append(log)
      assert.deepEqual(await store.records(meta.id), asStored(meta, log))
      assert.equal((await store.thread(meta.id)).preview, question)
    },
  })),
}
