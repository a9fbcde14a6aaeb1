import assert from "node:assert/strict"
import { newId, newThreadId } from "../../protocol/ids.ts"
import type { SchedulesQuery, StoredSchedule } from "../../store/contract.ts"
import { newDraft, newThread } from "./samples.ts"
import { refuses, type Cases, type Session } from "./session.ts"

const scheduleOf = (id: string, more: Partial<StoredSchedule> = {}): StoredSchedule => ({
  id,
  version: newId(),
  threadId: null,
  metadata: {},
  dueAtMs: 10,
  state: { text: "\0\ud800" },
  ...more,
})

/** In pages of one. */
async function idsOf(store: Session, query: Omit<SchedulesQuery, "limit"> = {}): Promise<string[]> {
  const [first] = await store.schedules({ ...query, limit: 1 })
  return first ? [first.id, ...(await idsOf(store, { ...query, after: first }))] : []
}

export const scheduleCases: Cases = {
  async "a schedule is stored only over the version that it names, and a repeat of that succeeds"(store, open) {
    const id = "\0é".repeat(256)
    const [first, second] = [scheduleOf(id), scheduleOf(id, { dueAtMs: null })]
    assert.equal(await store.putSchedule(first, "other"), false)
    assert.deepEqual([await store.putSchedule(first, null), await store.putSchedule(first, null)], [true, true])
    assert.deepEqual([await store.putSchedule(second, null), await store.schedules({ id, limit: 9 })], [false, [first]])
    assert.deepEqual(
      [await store.putSchedule(second, first.version), await store.putSchedule(second, first.version)],
      [true, true],
    )

    const racing = [store, await open()].map((writer) => writer.putSchedule(scheduleOf(id), second.version))
    assert.equal((await Promise.all(racing)).filter(Boolean).length, 1)
    assert.deepEqual([await store.deleteSchedule(id), await store.deleteSchedule(id)], [true, false])
  },

  async "schedules are paged by metadata, and those that are due by their times"(store) {
    const metadata = { tenant: "a\0", plan: "free" }
    const all = {
      late: { dueAtMs: 30, metadata },
      early: { metadata },
      tied: {},
      spent: { dueAtMs: null },
      future: { dueAtMs: 31 },
    }
    for (const [id, more] of Object.entries(all)) await store.putSchedule(scheduleOf(id, more), null)
    assert.deepEqual((await idsOf(store)).sort(), Object.keys(all).sort())
    assert.deepEqual((await idsOf(store, { metadata: { tenant: "a\0" } })).sort(), ["early", "late"])
    assert.deepEqual(await idsOf(store, { metadata: { ...metadata, plan: "paid" } }), [])
    const due = await idsOf(store, { dueByMs: 30 })
    assert.deepEqual([due.slice(0, 2).sort(), due.slice(2)], [["early", "tied"], ["late"]])
  },

  async "a schedule needs its thread, keeps it from being pruned until it is spent, and goes with it"(store) {
    await refuses(store.putSchedule(scheduleOf("none", { threadId: newThreadId() }), null), "ThreadNotFound")
    const [live, spent] = [await newDraft(store), await newThread(store)]
    await store.putSchedule(scheduleOf("live", { threadId: live.id }), null)
    await store.putSchedule(scheduleOf("spent", { threadId: spent.id, dueAtMs: null }), null)
    const pruned = await store.prune({ untilMs: Number.MAX_SAFE_INTEGER, dryRun: false, includeCodex: true })
    assert.deepEqual([pruned.data, await idsOf(store)], [[spent.id], ["live"]])
    await store.delete(live.id)
    assert.deepEqual(await idsOf(store), [])
  },
}
