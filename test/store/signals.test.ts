// What the store suite cannot show of signals, or only slowly.
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { BLANK_JOURNAL, planSignal } from "../../src/store/rules/journal.ts"
import { STORE_SCHEMA } from "../../src/store/sqlite/backend.ts"
import { openDestination } from "../../src/store/sqlite/move.ts"
import { openWholeStore } from "../../src/store/sqlite/whole-store.ts"
import { asStored, header, jsonl, logOf, newThread, open, opened, putRollout, rolloutStore } from "./support.ts"
import { onDisk, scratch, signalOf, sqliteStore, take, waiterOf } from "./support.ts"

const signalOnTopOf = (count, bytes) => () => {
  const unread_signals = JSON.stringify(Array.from({ length: count }, (_, id) => ({ id: `${id}`, bytes })))
  return planSignal(
    { ...BLANK_JOURNAL, id: header().id, parent: null, waiters: [], unread_signals },
    false,
    signalOf(),
    0,
  )
}

it("a thread holds 1,024 unread signals with 64 MiB of payloads, and no more", () => {
  expect(signalOnTopOf(1023, 2)).not.toThrow()
  expect(signalOnTopOf(1024, 2)).toThrow("at most 1024 unread signals")
  expect(signalOnTopOf(2, 2 ** 25 - 1)).not.toThrow()
  expect(signalOnTopOf(2, 2 ** 25)).toThrow("at most 67108864 bytes of unread signals")
})

it("a thread that only Codex has written can be signalled, unless Codex has archived it", async () => {
  const [home, meta, archived] = [scratch(), header(), header()]
  putRollout(home, meta.id, jsonl(asStored(meta, logOf(meta, "t1"))))
  putRollout(home, archived.id, jsonl(asStored(archived, logOf(archived, "t1"))), { folder: "archived_sessions" })
  const store = await open(rolloutStore(home))
  const signal = signalOf()
  await store.signal(meta.id, signal)
  const thread = await take(store, meta)
  const events = await thread.change({ events: [opened(waiterOf(meta.id, { kind: "signal", topic: "parcel" }))] })
  expect(events[1].resolution.answer).toEqual({ signalId: signal.id })
  await expect(store.signal(archived.id, signalOf())).rejects.toMatchObject({ _tag: "ThreadArchived" })
})

it("importing a thread again keeps a signal that it has got since", async () => {
  const [from, to] = [join(scratch(), "from.db"), join(scratch(), "to.db")]
  const writer = await open(sqliteStore(from))
  const { id } = await newThread(writer)
  await writer.close()
  const [source, store] = [await openWholeStore(from), await open(sqliteStore(to))]
  const destination = await openDestination(store.effects, to, STORE_SCHEMA)
  onTestFinished(() => destination.close().then(() => source.close()))
  const signal = signalOf()
  await destination.receive(source.thread(id))
  await store.signal(id, signal)
  expect(await destination.receive(source.thread(id))).toBeUndefined()
  expect(await store.signalPayload(id, signal.id)).toEqual(signal.payload)
})

it.each([
  ["SQLite", sqliteStore],
  ["rollout", rolloutStore],
])("a backup of the %s store has its signals and lines", async (kind, storeAt) => {
  const store = await open(onDisk[kind](scratch()))
  const [thread, signal, copy] = [await newThread(store), signalOf(), join(scratch(), "copy")]
  await thread.change({ line: "tickets" })
  await store.signal(thread.id, signal)
  await store.backup(copy)
  const restored = await open(storeAt(copy))
  expect(await restored.signalPayload(thread.id, signal.id)).toEqual(signal.payload)
  expect(await restored.admitted({ tickets: 1 })).toEqual([thread.id])
})
