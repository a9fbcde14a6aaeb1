// A store with some of everything, and all that another must show of it after an import.
import { answeredBy, everything, header, keyUse, LIST, newDraft, newFork, newThread, note } from "./support.ts"
import { OPEN_TURN, opened, signalOf, turnRecords, waiterOf } from "./support.ts"

export async function whole(store, id) {
  const journal = await store.journal(id)
  delete journal.entries.access
  const { holder: _, ...activity } = await store.activity(id)
  const events = await store.events(id, { after: 0, limit: 10_000 })
  const waiters = await Promise.all(events.flatMap(({ waiter }) => (waiter ? [store.waiter(waiter.id)] : [])))
  const history = journal.materialized && [await store.records(id), await everything(store, id)]
  const payload = await store.signalPayload(id, "unread\0")
  return { journal, activity, events, waiters, history, payload, key: await store.key(id, "message\0") }
}

export async function longThread(store) {
  const turns = Array.from({ length: 120 }, (_, at) => `t${at}`)
  const thread = await newThread(store, header(), turns)
  await thread.change({
    events: Array.from({ length: 600 }, (_, at) => opened(waiterOf(thread.id, { createdAtMs: at }))),
  })
  return thread
}

/** Gives the ids of its six threads. */
export async function fill(from, lastThread = longThread) {
  const busy = await newThread(from, header(), ["t1", "t2", "t3"], { tenant: "a\0\ud83e" })
  const fork = await newFork(from, busy, "t2")
  const [pending, answered, settled] = [waiterOf(busy.id), waiterOf(busy.id), waiterOf(busy.id)]
  await from.commit(busy.id, busy.epoch, { revertFrom: "t2", records: turnRecords(busy.meta, "t4"), journal: {} })
  await busy.change({ events: [note("first"), ...[pending, answered, settled].map(opened)], key: keyUse("message\0") })
  for (const { id } of [answered, settled]) await from.resolveWaiter(id, answeredBy("someone"))
  await busy.change({
    settleWaiters: [settled.id],
    entries: { calls: [1] },
    openTurn: OPEN_TURN,
    queuedTurnIds: ["t9"],
  })
  await fork.change({ queuedTurnIds: ["t5"] })
  const archived = await newThread(from, header({ history_mode: "legacy" }))
  const legacyFork = await newFork(from, archived)
  await from.archive(archived.id)
  const draft = await newDraft(from, header(), { key: keyUse("ticket"), entries: { a: 1 } })
  for (const thread of [draft, legacyFork]) {
    await thread.change({ line: "tickets" })
    await from.signal(thread.id, signalOf({ id: "unread\0", payload: [thread.id] }))
  }
  for (const { id } of [draft, fork]) await from.rename(id, "名前")
  return [busy, fork, archived, legacyFork, draft, await lastThread(from)].map(({ id }) => id)
}

/** But for paths, which only a home has. */
export async function shown(store, ids) {
  const all = [
    await Promise.all(ids.map((id) => whole(store, id))),
    [await store.list(LIST), await store.list({ ...LIST, archived: true }), await store.search("answer t2", LIST)],
    [await store.key(null, "ticket"), await store.waiters({ limit: 1000 })],
    await store.due({ nowMs: 0, limit: 9 }),
    await store.admitted({ tickets: 9 }),
  ]
  return JSON.parse(JSON.stringify(all, (name, value) => (["path", "history_base"].includes(name) ? undefined : value)))
}
