// In a SQLite store, a commit's records and events share one pack. Each has a life of its own all the same.
import { createHash, randomBytes } from "node:crypto"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import Sqlite from "better-sqlite3"
import fc from "fast-check"
import { expect, it, onTestFinished } from "vitest"
import { storeOf } from "../../src/store/rules/backend.ts"
import { sqliteBackend, STORE_SCHEMA } from "../../src/store/sqlite/backend.ts"
import { openInMemory } from "../../src/store/sqlite/connection.ts"
import { PACK_DICTIONARY } from "../../src/store/sqlite/pack-dictionary.ts"
import { fromStored } from "../../src/store/sqlite/pack.ts"
import { newFork, newThread, note, onDisk, open, scratch, turnIds, turnRecords } from "./support.ts"

const packsIn = (handle) => handle.prepare("SELECT body FROM records").pluck().all()
const notesOf = async (store, id, query = {}) =>
  (await store.events(id, { after: 0, limit: 1000, ...query })).map(({ diff }) => diff)

async function onFile() {
  const folder = scratch()
  const store = await open(onDisk.SQLite(folder))
  const handle = new Sqlite(join(folder, "threads.db"))
  onTestFinished(() => void handle.close())
  return { folder, store, handle }
}

it("the dictionary is the one that stored packs were made with", () => {
  expect(createHash("sha256").update(PACK_DICTIONARY).digest("hex")).toBe(
    "477f27ed444c4a9000cec8f419804ffb59eb0242c85dad96d5ce2cc95dbb8e58",
  )
})

it("a text that a commit's records and events repeat takes room once, and is erased with its thread", async () => {
  const { folder, store, handle } = await onFile()
  const thread = await newThread(store)
  const answer = randomBytes(9000).toString("base64")
  await thread.append(turnRecords(thread.meta, "t2", { answer }), { events: [note(answer, "t2")] })
  const pack = packsIn(handle).at(-1)
  expect(JSON.stringify(fromStored(pack)).split(answer).length - 1).toBeGreaterThanOrEqual(3)
  expect(pack.length + handle.prepare("SELECT total(length(body)) FROM events").pluck().get()).toBeLessThan(11_000)

  const holdsPack = () =>
    readdirSync(folder).some((name) => readFileSync(join(folder, name)).includes(pack.subarray(-200)))
  expect(holdsPack()).toBe(true)
  await store.delete(thread.id)
  expect(holdsPack()).toBe(false)
})

it("a damaged pack fails the reads of its records and events", async () => {
  const { store, handle } = await onFile()
  const thread = await newThread(store)
  await thread.append(turnRecords(thread.meta, "t2"), { events: [note("said", "t2")] })
  const pack = packsIn(handle).at(-1)
  pack[pack.length - 1] ^= 1
  handle.prepare("UPDATE records SET body = ? WHERE number = (SELECT max(number) FROM records)").run(pack)
  await expect(notesOf(store, thread.id)).rejects.toMatchObject({ _tag: "StoreFailed" })
  await expect(store.records(thread.id, "asc")).rejects.toMatchObject({ _tag: "StoreFailed" })
})

it("through commits, reverts, forks and deletions, each thread keeps its events, and no pack keeps another's", async () => {
  const step = fc.record({
    act: fc.constantFrom("commit", "commit", "commit", "revert", "fork", "delete"),
    who: fc.nat(),
    where: fc.nat(),
    size: fc.oneof(
      { weight: 9, arbitrary: fc.constant(1) },
      { weight: 1, arbitrary: fc.constantFrom(100_000, 300_000) },
    ),
  })
  const property = fc.asyncProperty(fc.array(step, { minLength: 6, maxLength: 14 }), async (steps) => {
    const connection = await openInMemory(STORE_SCHEMA)
    const store = await open(storeOf({ location: "memory", open: async () => sqliteBackend(connection, 3_600_000) }))
    const threads = [{ held: await newThread(store), turns: ["t1"], notes: [] }]
    let count = 1
    for (const { act, who, where, size } of steps) {
      const thread = threads[who % threads.length]
      const { held, turns, notes } = thread
      const at = where % turns.length
      if (act === "commit") {
        // Two turns in one commit, so that a cut can fall inside a pack.
        const ids = [`t${++count}`, `t${++count}`].slice(where % 2)
        const events = ids.flatMap((id) => [note(`${id} first`, id), note(`${id} ${"x".repeat(size)}`, id)])
        const answer = "y".repeat(where % 3 === 0 ? size : 1)
        await held.append(
          ids.flatMap((id) => turnRecords(held.meta, id, { answer })),
          { events },
        )
        turns.push(...ids)
        notes.push(...events)
      } else if (act === "revert" && at > 0) {
        await store.commit(held.id, held.epoch, { revertFrom: turns.splice(at)[0], records: [], journal: {} })
      } else if (act === "fork") {
        threads.push({ held: await newFork(store, held, turns[at]), turns: turns.slice(0, at + 1), notes: [] })
      } else if (act === "delete" && threads.length > 1) {
        await store.delete(threads.splice(threads.indexOf(thread), 1)[0].held.id)
      }
    }

    for (const { held, turns, notes } of threads) {
      const [diffs, turnId] = [notes.map(({ diff }) => diff), notes.at(-1)?.turnId]
      const records = await store.records(held.id, "asc")
      expect(
        records.filter(({ payload }) => payload.type === "task_started").map(({ payload }) => payload.turn_id),
      ).toEqual(turns)
      expect([await turnIds(store, held.id), await store.records(held.id, "desc")]).toEqual([
        turns,
        records.toReversed(),
      ])
      expect(await notesOf(store, held.id)).toEqual(diffs)
      if (!turnId) continue
      expect(await notesOf(store, held.id, { after: 1, limit: 2 })).toEqual(diffs.slice(1, 3))
      expect(await notesOf(store, held.id, { turnId })).toEqual(diffs.slice(-2))
    }
    const packs = packsIn(connection.handle).map(fromStored)
    const living = threads.flatMap(({ notes }) => notes.map(({ diff }) => diff))
    expect(living).toEqual(
      expect.arrayContaining(packs.flatMap(({ events }) => events.map((text) => JSON.parse(text).diff))),
    )
    const kept = packs.flatMap(({ records }) => records.flatMap((text) => JSON.parse(text).payload.turn_id ?? []))
    expect(new Set(kept)).toEqual(new Set(threads.flatMap(({ turns }) => turns)))
    await store.close()
  })
  await fc.assert(property, { seed: 24, numRuns: 60 })
})
