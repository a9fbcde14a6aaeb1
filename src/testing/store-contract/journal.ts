// Entries, keys, events, waiters, and the threads that are due.
import assert from "node:assert/strict"
import { commitIdOf, eventCursor } from "../../protocol/cursor.ts"
import { newWaiterId } from "../../protocol/ids.ts"
import type { Waiter } from "../../protocol/waiter.ts"
import type { DueQuery, JournalChanges, WaitersQuery } from "../../store/contract.ts"
import { answeredBy, header, keyUse, newDraft, newThread, note, OPEN_TURN, opened, TURN_ENDED } from "./samples.ts"
import { turnId, waiterOf } from "./samples.ts"
import { allPages, refuses, type Cases, type Session } from "./session.ts"

const openWaiters = (store: Session, query: Partial<WaitersQuery> = {}): Promise<Waiter[]> =>
  allPages((cursor) => store.waiters({ limit: 2, ...query, cursor }))

const due = (store: Session, query: Partial<DueQuery> = {}): Promise<string[]> =>
  store.due({ nowMs: 5000, limit: 100, ...query })

/** A thread with these changes and this waiter, that nobody holds. */
async function leftBehind(store: Session, changes: JournalChanges, waiter?: Partial<Waiter>): Promise<Waiter> {
  const thread = await newThread(store)
  const made = waiterOf(thread.id, waiter)
  await thread.change({ ...changes, events: waiter ? [opened(made)] : [] })
  await store.release(thread.id, thread.epoch)
  return made
}

export const journalCases: Cases = {
  async "entries are set, replaced and removed by name"(store) {
    const thread = await newDraft(store, header(), { entries: { kept: "\0", replaced: 1, removed: 1 } })
    await thread.change({ entries: { replaced: [false], removed: null, added: 0 } })
    assert.deepEqual((await store.journal(thread.id)).entries, { kept: "\0", replaced: [false], added: 0 })
  },

  async "the parked threads are those with a durable waiter open"(store) {
    const twice = await newThread(store)
    await twice.change({ events: [1, 2].map(() => opened(waiterOf(twice.id))) })
    await leftBehind(store, {}, { durable: false })
    const { id } = await leftBehind(store, {}, {})
    assert.equal(await store.countParked(), 2)
    await store.resolveWaiter(id, answeredBy("desk"))
    assert.equal(await store.countParked(), 1)
  },

  async "a thread's key keeps its first use, apart from other threads and the store"(store) {
    const [thread, other] = [await newThread(store), await newThread(store)]
    await thread.change({ key: keyUse("message", "first") })
    await thread.change({ key: keyUse("message", "second") })
    assert.deepEqual(await store.key(thread.id, "message"), keyUse("message", "first"))
    assert.equal(await store.key(other.id, "message"), undefined)
    assert.equal(await store.key(null, "message"), undefined)
  },

  async "activity shows the open turn, the queue, the waiters and the last sequence"(store) {
    const thread = await newDraft(store)
    const blank = {
      holder: "self",
      lastCommitId: null,
      followUp: false,
      openTurn: null,
      queuedTurnIds: [],
      line: null,
      waiters: [],
      lastSequence: 0,
    }
    assert.deepEqual(await store.activity(thread.id), blank)
    const queuedTurnIds = [turnId("t3"), turnId("t2")]
    await thread.change({ openTurn: OPEN_TURN, queuedTurnIds })
    await store.commit(thread.id, thread.epoch, {
      id: "a",
      records: [],
      journal: { events: [note("a"), opened(waiterOf(thread.id))] },
    })
    const waiters = [{ kind: "userInput", durable: true, open: true }]
    assert.deepEqual(await store.activity(thread.id), {
      ...blank,
      lastCommitId: "a",
      openTurn: OPEN_TURN,
      queuedTurnIds,
      waiters,
      lastSequence: 2,
    })
    await store.commit(thread.id, thread.epoch, {
      id: "b",
      records: [],
      journal: { openTurn: null, queuedTurnIds: [] },
    })
    assert.deepEqual(await store.activity(thread.id), { ...blank, lastCommitId: "b", waiters, lastSequence: 2 })
  },

  async "events count from 1, and are read after a sequence, up to a limit, or of one turn"(store) {
    const thread = await newThread(store)
    const bodies = [note("a", "t1"), note("b", "t2"), note("c", "t1")]
    const made = [
      ...(await thread.change({ events: bodies.slice(0, 2) })),
      ...(await thread.change({ events: bodies.slice(2) })),
    ]
    const expected = bodies.map((body, at) => ({
      ...body,
      threadId: thread.id,
      cursor: eventCursor(thread.id, at + 1, commitIdOf(made[at]!.cursor)),
    }))
    assert.deepEqual(made, expected)
    assert.notEqual(commitIdOf(made[1]!.cursor), commitIdOf(made[2]!.cursor), "two commits have one id")
    assert.deepEqual(await store.events(thread.id, { after: 1, limit: 1 }), [made[1]])
    assert.deepEqual(await store.events(thread.id, { after: 0, limit: 9, turnId: turnId("t1") }), [made[0], made[2]])
    assert.deepEqual(await store.events(thread.id, { after: 3, limit: 9 }), [])
    await refuses(store.events(thread.id, { after: 4, limit: 9 }), "InvalidCursor")
    await refuses(store.events(thread.id, { after: -1, limit: 9 }), "InvalidCursor")
  },

  async "only the first resolution of a waiter counts, and it needs no lease"(store, open) {
    const thread = await newThread(store)
    const waiter = waiterOf(thread.id)
    await thread.change({ openTurn: OPEN_TURN, events: [opened(waiter)] })
    const others = [await open(), await open()]
    const results = await Promise.all(others.map((other, at) => other.resolveWaiter(waiter.id, answeredBy(`${at}`))))
    const winner = results.findIndex((result) => result?.event)
    const resolution = answeredBy(`${winner}`)
    assert.deepEqual(results[1 - winner], { waiter, resolution })
    assert.deepEqual(await store.events(thread.id, { after: 1, limit: 9 }), [results[winner]?.event])
    assert.deepEqual(await store.waiter(waiter.id), { waiter, resolution })
    assert.equal(await store.resolveWaiter(newWaiterId(), resolution), undefined)
    assert.equal(await store.waiter(newWaiterId()), undefined)
  },

  async "a resolved waiter stays in the journal until it is settled, and can be read after that"(store) {
    const thread = await newThread(store)
    const waiter = waiterOf(thread.id)
    const resolved = { waiter, resolution: answeredBy("someone") }
    await thread.change({ events: [opened(waiter)] })
    await store.resolveWaiter(waiter.id, resolved.resolution)
    assert.deepEqual((await store.journal(thread.id)).waiters, [resolved])
    assert.deepEqual((await store.activity(thread.id)).waiters, [{ kind: "userInput", durable: true, open: false }])
    await thread.change({ settleWaiters: [waiter.id] })
    assert.deepEqual((await store.journal(thread.id)).waiters, [])
    assert.deepEqual(await store.waiter(waiter.id), resolved)
  },

  async "settling withdraws a waiter that is open: before the batch's events, or after them if they open it"(store) {
    const thread = await newThread(store)
    const [stored, fresh] = [waiterOf(thread.id), waiterOf(thread.id)]
    await thread.change({ events: [opened(stored)] })
    const events = await thread.change({ settleWaiters: [stored.id, fresh.id], events: [opened(fresh)] })
    assert.deepEqual(
      events.map((event) => [event.type, "waiter" in event && event.waiter.id]),
      [
        ["waiter.resolved", stored.id],
        ["waiter.opened", fresh.id],
        ["waiter.resolved", fresh.id],
      ],
    )
    for (const { id } of [stored, fresh]) {
      const { resolution } = (await store.waiter(id))!
      assert.deepEqual({ ...resolution, atMs: 0 }, { status: "cancelled", cause: "withdrawn", atMs: 0 })
    }
    assert.deepEqual([(await store.journal(thread.id)).waiters, await openWaiters(store)], [[], []])
  },

  async "timers and waits for a signal are listed only by their kind"(store) {
    const metadata = { tenant: "a" }
    const thread = await newThread(store, header(), ["t1"], metadata)
    const question = waiterOf(thread.id)
    const timer = waiterOf(thread.id, { kind: "timer", name: "nap" })
    const receive = waiterOf(thread.id, { kind: "signal", name: "parcel", topic: "parcel" })
    await thread.change({ events: [timer, question, receive].map(opened) })
    for (const query of [{}, { threadId: thread.id }, { metadata }]) {
      assert.deepEqual(await openWaiters(store, query), [question])
      assert.deepEqual(await openWaiters(store, { ...query, kind: "timer" }), [timer])
      assert.deepEqual(await openWaiters(store, { ...query, kind: "signal" }), [receive])
    }
    assert.deepEqual(await openWaiters(store, { kind: "timer", metadata: { tenant: "b" } }), [])
  },

  async "a thread with a waiter open is due while its turn is working, or another waiter is past its deadline"(store) {
    const working = await leftBehind(store, { openTurn: { ...OPEN_TURN, isWorking: true } }, {})
    await leftBehind(store, { openTurn: { ...OPEN_TURN, continues: true, isWorking: false } }, {})
    const thread = await newDraft(store)
    const timer = waiterOf(thread.id, { kind: "timer", name: "nap", deadlineAtMs: 4000 })
    await thread.change({
      openTurn: { ...OPEN_TURN, isWorking: true },
      events: [waiterOf(thread.id), timer].map(opened),
    })
    assert.deepEqual(await due(store), [working.threadId])
    await thread.change({ openTurn: OPEN_TURN })
    await store.release(thread.id, thread.epoch)
    assert.deepEqual(await due(store, { nowMs: 3999 }), [working.threadId])
    assert.deepEqual(await due(store), [working.threadId, thread.id])
  },

  async "a queue does not make a thread due while it stands in a line and has no open turn"(store) {
    const queue = { queuedTurnIds: [turnId("t2")], line: "tickets" }
    const waiting = await leftBehind(store, queue)
    const running = await leftBehind(store, { ...queue, openTurn: OPEN_TURN })
    assert.deepEqual(await due(store), [running.threadId])
    const { epoch } = await store.acquire(waiting.threadId)
    await store.commit(waiting.threadId, epoch, { records: [], journal: { line: null } })
    await store.release(waiting.threadId, epoch)
    assert.deepEqual(await due(store), [waiting.threadId, running.threadId])
  },

  async "cancelling settles a turn's waiters, with an event for each open one before the batch's own"(store) {
    const thread = await newThread(store)
    const [waiting, answered, outside] = [
      waiterOf(thread.id),
      waiterOf(thread.id),
      waiterOf(thread.id, { turnId: null }),
    ]
    await thread.change({ events: [waiting, answered, outside].map(opened) })
    await store.resolveWaiter(answered.id, answeredBy("someone"))
    const events = await thread.change({ cancelWaiters: TURN_ENDED, events: [note("end")] })
    assert.deepEqual(
      events.map((event) => ("waiter" in event ? event.waiter.id : event.type)),
      [waiting.id, "diff.updated"],
    )
    assert.deepEqual((await store.waiter(answered.id))?.resolution, answeredBy("someone"))
    assert.deepEqual(await store.resolveWaiter(waiting.id, answeredBy("late")), {
      waiter: waiting,
      resolution: TURN_ENDED,
    })
    assert.deepEqual((await store.journal(thread.id)).waiters, [{ waiter: outside, resolution: null }])
  },

  async "open waiters are listed oldest first, by thread, kind and metadata"(store) {
    const ours = await newThread(store, header(), ["t1"], { tenant: "a", plan: "gold" })
    const theirs = await newThread(store, header(), ["t1"], { tenant: "b", plan: "gold" })
    const [newest, answered] = [waiterOf(ours.id, { createdAtMs: 3 }), waiterOf(ours.id)]
    const oldest = waiterOf(ours.id, { createdAtMs: 1, kind: "agents", agentIds: [] })
    const middle = waiterOf(theirs.id, { createdAtMs: 2 })
    await ours.change({ events: [newest, oldest, answered].map(opened) })
    await theirs.change({ events: [opened(middle)] })
    await store.resolveWaiter(answered.id, answeredBy("someone"))
    assert.deepEqual(await openWaiters(store), [oldest, middle, newest])
    assert.deepEqual(await openWaiters(store, { threadId: ours.id }), [oldest, newest])
    assert.deepEqual(await openWaiters(store, { kind: "agents" }), [oldest])
    assert.deepEqual(await openWaiters(store, { metadata: { tenant: "b", plan: "gold" } }), [middle])
    await refuses(store.waiters({ limit: 1, cursor: "nonsense" }), "InvalidCursor")
  },

  async "a waiter that is not durable is listed only while its thread has a live holder"(store, open) {
    const thread = await newThread(store)
    const [durable, fleeting] = [waiterOf(thread.id, { createdAtMs: 1 }), waiterOf(thread.id, { durable: false })]
    await thread.change({ events: [opened(durable), opened(fleeting)] })
    const other = await open()
    assert.deepEqual(await openWaiters(other), [durable, fleeting])
    await store.close()
    assert.deepEqual(await openWaiters(other), [durable])
  },

  async "a held thread is due only to its holder, for a waiter that is resolved and not settled"(store, open) {
    const thread = await newThread(store)
    const waiter = waiterOf(thread.id, { deadlineAtMs: 1 })
    await thread.change({ openTurn: { ...OPEN_TURN, continues: true }, events: [opened(waiter)] })
    const other = await open()
    assert.deepEqual([await due(store), await due(other)], [[], []])
    await other.resolveWaiter(waiter.id, answeredBy("someone"))
    assert.deepEqual([await due(store), await due(other)], [[thread.id], []])
    await thread.change({ settleWaiters: [waiter.id] })
    assert.deepEqual([await due(store), await due(other)], [[], []])
  },

  async "a thread that nobody holds is due for an answer, a deadline, a cut-off turn or a queue"(store) {
    const going = { openTurn: { ...OPEN_TURN, continues: true } }
    const queue = { queuedTurnIds: [turnId("t2")] }
    const answered = await leftBehind(store, { openTurn: OPEN_TURN }, {})
    await store.resolveWaiter(answered.id, answeredBy("someone"))
    const expected = [
      answered,
      await leftBehind(store, { openTurn: OPEN_TURN }, { deadlineAtMs: 4000 }),
      await leftBehind(store, going),
      await leftBehind(store, going, { durable: false }),
      await leftBehind(store, queue),
    ].map(({ threadId }) => threadId)
    await leftBehind(store, { openTurn: OPEN_TURN })
    await leftBehind(store, {})
    await leftBehind(store, { ...going, ...queue }, { deadlineAtMs: 6000 })
    await store.archive((await leftBehind(store, { followUp: true })).threadId)

    assert.deepEqual(await due(store), expected)
    assert.deepEqual(await due(store, { afterId: expected[0], limit: 2 }), expected.slice(1, 3))
  },
}
