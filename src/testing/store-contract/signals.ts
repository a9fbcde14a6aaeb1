// Signals, and the waiters that they answer.
import assert from "node:assert/strict"
import { newThreadId } from "../../protocol/ids.ts"
import type { Resolution, Waiter } from "../../protocol/waiter.ts"
import type { Signal } from "../../store/contract.ts"
import { keyUse, newDraft, newFork, newThread, note, OPEN_TURN, opened, signalOf, turnId } from "./samples.ts"
import { waiterOf, type Held } from "./samples.ts"
import { refuses, type Cases, type Session } from "./session.ts"

const receiveOf = ({ id }: Held, fields: Partial<Waiter> = {}): Waiter =>
  waiterOf(id, { kind: "signal", name: "wait", topic: "parcel", ...fields } as Partial<Waiter>)

const answerOf = ({ id, atMs }: Signal): Resolution => ({
  status: "answered",
  answer: { signalId: id },
  by: null,
  reason: null,
  atMs,
})

async function sent(store: Session, { id }: Held, fields: Partial<Signal> = {}): Promise<Signal> {
  const signal = signalOf(fields)
  await store.signal(id, signal)
  return signal
}

/** Of the waiters that are not settled. */
const resolutions = async (store: Session, { id }: Held): Promise<(Resolution | null)[]> =>
  (await store.journal(id)).waiters.map(({ resolution }) => resolution)

export const signalCases: Cases = {
  async "a signal needs no lease, reaches a draft, and is unread until a commit consumes it"(store, open) {
    const draft = await newDraft(store)
    const signal = signalOf({ id: "a\0", topic: "\ud800", payload: { weight: "\0" } })
    assert.equal(await (await open()).signal(draft.id, signal), undefined)
    await draft.change({ openTurn: null, consumeSignals: ["another"] })
    assert.deepEqual(await store.signalPayload(draft.id, signal.id), signal.payload)
    await draft.change({ consumeSignals: [signal.id] })
    await draft.change({ events: [opened(receiveOf(draft, { topic: signal.topic }))] })
    assert.deepEqual(
      [await store.signalPayload(draft.id, signal.id), await resolutions(store, draft)],
      [undefined, [null]],
    )
  },

  async "a signal answers the oldest open waiter of its topic, which makes the thread due"(store, open) {
    const thread = await newDraft(store)
    const [other, oldest, newest] = [receiveOf(thread, { topic: "other" }), receiveOf(thread), receiveOf(thread)]
    await thread.change({ openTurn: OPEN_TURN, events: [other, oldest, newest].map(opened) })
    const { lastCommitId } = await store.activity(thread.id)
    const signal = signalOf()
    const resolved = await (await open()).signal(thread.id, signal)
    const [event] = await store.events(thread.id, { after: 3, limit: 9 })
    assert.deepEqual(resolved, { waiter: oldest, resolution: answerOf(signal), event })
    assert.deepEqual(await store.due({ nowMs: 0, limit: 9 }), [thread.id])
    await store.commit(thread.id, thread.epoch, { follows: lastCommitId, records: [], journal: {} })
    assert.deepEqual(await resolutions(store, thread), [null, answerOf(signal), null])
  },

  async "waiters that a commit opens get the unread signals in the order stored, after the batch's events"(store) {
    const thread = await newDraft(store)
    const signals = [await sent(store, thread, { atMs: 9 }), await sent(store, thread, { atMs: 8 })]
    const waiters = [receiveOf(thread), receiveOf(thread), receiveOf(thread)]
    const events = await thread.change({ events: [...waiters.map(opened), note("last")] })
    assert.deepEqual(
      events.slice(3).map((event) => ("waiter" in event ? event.waiter.id : event.type)),
      ["diff.updated", waiters[0]!.id, waiters[1]!.id],
    )
    assert.deepEqual(await resolutions(store, thread), [...signals.map(answerOf), null])
    assert.deepEqual((await store.waiters({ kind: "signal", limit: 9 })).data, [waiters[2]])
  },

  async "settling a waiter frees its signal for the next, unless the commit consumes it"(store) {
    const thread = await newDraft(store)
    const signal = await sent(store, thread)
    const waiters = [receiveOf(thread), receiveOf(thread), receiveOf(thread)]
    await thread.change({ events: waiters.map(opened) })
    await thread.change({ settleWaiters: [waiters[0]!.id] })
    assert.deepEqual(await resolutions(store, thread), [answerOf(signal), null])
    await thread.change({ settleWaiters: [waiters[1]!.id], consumeSignals: [signal.id] })
    assert.deepEqual(await resolutions(store, thread), [null])
  },

  async "a signal answers only if it came before the waiter's deadline, or not after its creation"(store) {
    const thread = await newDraft(store)
    const signals = [await sent(store, thread, { atMs: 2000 }), await sent(store, thread, { atMs: 2000 })]
    const times = [{ deadlineAtMs: 2000 }, { deadlineAtMs: 2001 }, { createdAtMs: 2000, deadlineAtMs: 2000 }]
    await thread.change({ events: times.map((fields) => opened(receiveOf(thread, fields))) })
    assert.deepEqual(await resolutions(store, thread), [null, ...signals.map(answerOf)])
  },

  async "a signal for a turn reaches only that turn, and goes when it ends"(store) {
    const thread = await newDraft(store)
    const [t1, t2] = [turnId("t1"), turnId("t2")]
    await thread.change({ openTurn: OPEN_TURN, queuedTurnIds: [t2] })
    const forQueued = await sent(store, thread, { turnId: t2 })
    const [forOpen, forAny] = [await sent(store, thread, { turnId: t1 }), await sent(store, thread)]
    await thread.change({ events: [opened(receiveOf(thread))] })
    assert.deepEqual(await resolutions(store, thread), [answerOf(forOpen)])
    await thread.change({ openTurn: { ...OPEN_TURN, id: t2 }, queuedTurnIds: [] })
    const payloads = [forOpen, forQueued, forAny].map(({ id }) => store.signalPayload(thread.id, id))
    assert.deepEqual(await Promise.all(payloads), [undefined, {}, {}])
    await refuses(store.signal(thread.id, signalOf({ turnId: t1 })), "TurnNotFound")
  },

  async "a signal whose key the thread has stores nothing, even where a new one is refused"(store, open) {
    const thread = await newThread(store)
    const key = keyUse("scan")
    const both = await Promise.all([store, await open()].map((writer) => sent(writer, thread, { key })))
    const payloads = await Promise.all(both.map(({ id }) => store.signalPayload(thread.id, id)))
    assert.deepEqual([payloads.filter(Boolean), await store.key(thread.id, "scan")], [[{}], key])
    await refuses(store.signal(thread.id, signalOf({ key: keyUse("scan", "second") })), "KeyConflict")
    await store.archive(thread.id)
    assert.equal(await store.signal(thread.id, signalOf({ key, turnId: turnId("t9") })), undefined)
    await refuses(store.signal(thread.id, signalOf({ key: keyUse("new") })), "ThreadArchived")
    assert.equal(await store.key(thread.id, "new"), undefined)
    await refuses(store.signal(newThreadId(), signalOf()), "ThreadNotFound")
  },

  async "a signal with more than 64 MiB of payload is refused"(store) {
    const thread = await newDraft(store)
    const payload = "語".repeat(Math.ceil(2 ** 26 / 3))
    await assert.rejects(store.signal(thread.id, signalOf({ payload })), { _tag: "QueueFull", limit: 2 ** 26 })
  },

  async "signals are not forked, and go with their thread"(store) {
    const thread = await newThread(store)
    const { id } = await sent(store, thread)
    const fork = await newFork(store, thread)
    await fork.change({ events: [opened(receiveOf(fork))] })
    assert.deepEqual([await store.signalPayload(fork.id, id), await resolutions(store, fork)], [undefined, [null]])
    await store.delete(thread.id)
    assert.equal(await store.signalPayload(thread.id, id), undefined)
  },
}
