// The lines in which threads wait for a place to run.
import assert from "node:assert/strict"
import type { ThreadId } from "../../protocol/ids.ts"
import { newDraft, newThread, OPEN_TURN, type Held } from "./samples.ts"
import type { Cases, Session } from "./session.ts"

async function joined(store: Session, line: string): Promise<Held> {
  const thread = await newDraft(store)
  await thread.change({ line })
  return thread
}

export const lineCases: Cases = {
  async "of the first so many threads of each line, those with no open turn are admitted"(store) {
    const [running, next, last] = [await joined(store, "a"), await joined(store, "a"), await joined(store, "a")]
    const other = await joined(store, "b\0")
    await running.change({ openTurn: OPEN_TURN })
    assert.deepEqual(await store.admitted({}), [])
    assert.deepEqual(await store.admitted({ a: 1, empty: 1 }), [])
    assert.deepEqual(await store.admitted({ "b\0": 1, a: 2 }), [other.id, next.id])
    assert.deepEqual(await store.admitted({ a: 2 ** 31 - 1 }), [next.id, last.id])
  },

  async "a thread joins a line at the end, keeps its position, and stands in one line at most"(store) {
    const [first, second] = [await joined(store, "a"), await joined(store, "a")]
    await first.change({ line: "a" })
    await first.change({})
    assert.deepEqual(await store.admitted({ a: 9 }), [first.id, second.id])
    await first.change({ line: "b" })
    assert.deepEqual([await store.admitted({ a: 9 }), (await store.activity(first.id)).line], [[second.id], "b"])
    await first.change({ line: "a" })
    assert.deepEqual(await store.admitted({ a: 9, b: 9 }), [second.id, first.id])
    await second.change({ line: null })
    assert.deepEqual([await store.admitted({ a: 1 }), (await store.activity(second.id)).line], [[first.id], null])
  },

  async "archiving or deleting a thread takes it out of its line"(store) {
    const archived = await newThread(store)
    await archived.change({ line: "a" })
    const [deleted, last] = [await joined(store, "a"), await joined(store, "a")]
    await store.archive(archived.id)
    await store.delete(deleted.id)
    assert.deepEqual([await store.admitted({ a: 1 }), (await store.activity(archived.id)).line], [[last.id], null])
  },

  async "of threads that join a line together, none appears ahead of one that was seen before"(store, open) {
    const writers = [store, await open()]
    const threads = await Promise.all(Array.from({ length: 12 }, (_, at) => newDraft(writers[at % 2]!)))
    const seen: ThreadId[][] = await Promise.all(
      threads.map((thread) => thread.change({ line: "a" }).then(() => store.admitted({ a: 99 }))),
    )
    const line = await store.admitted({ a: 99 })
    assert.equal(line.length, threads.length)
    for (const front of seen) assert.deepEqual(front, line.slice(0, front.length))
  },
}
