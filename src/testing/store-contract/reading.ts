// The log and its turns and items.
import assert from "node:assert/strict"
import * as Stream from "effect/Stream"
import type { TurnId } from "../../protocol/ids.ts"
import type { RolloutRecord } from "../../protocol/rollout.ts"
import { asStored, header, inBothModes, LIST, logOf, newThread, record, turnId, turnRecords } from "./samples.ts"
import { allPages, refuses, type Cases } from "./session.ts"

const FIVE = ["t1", "t2", "t3", "t4", "t5"]
const PAGE = { limit: 2, direction: "asc", itemsView: "notLoaded" } as const

export const readingCases: Cases = inBothModes((history_mode) => ({
  async "records come in either direction"(store) {
    const { id, meta } = await newThread(store, header({ history_mode }), FIVE)
    const unnumbered = (await store.records(id, "desc")).map(({ ordinal: _unreliable, ...rest }) => rest)
    assert.deepEqual(await store.records(id, "asc"), asStored(meta, logOf(meta, ...FIVE)))
    assert.deepEqual(unnumbered, logOf(meta, ...FIVE).reverse())
  },

  async "a stream of records leaves out what is committed after it has started"(store) {
    const ids = Array.from({ length: 100 }, (_, at) => `t${at}`)
    const thread = await newThread(store, header({ history_mode }), ids)
    const seen: RolloutRecord[] = []
    for await (const each of Stream.toAsyncIterable(store.effects.records(thread.id, "asc"))) {
      if (seen.push(each) === 1) await thread.append(turnRecords(thread.meta, "late"))
    }
    assert.deepEqual(seen, asStored(thread.meta, logOf(thread.meta, ...ids)))
  },

  async "a summary follows from the log, and a listing shows the same"(store) {
    const thread = await newThread(store, header({ history_mode, cwd: "/a b/é" }), ["t1", "t2"], { tenant: "a" })
    const summary = await store.thread(thread.id)
    const { id, preview, historyMode, cwd, modelProvider, name, archived, metadata } = summary
    assert.deepEqual(
      [id, preview, historyMode, cwd, modelProvider, name, archived, metadata],
      [thread.id, "question t1", history_mode, "/a b/é", "openai", null, false, { tenant: "a" }],
    )
    assert.deepEqual((await store.list(LIST)).data, [summary])
  },

  async "a turn is read as a shell or a summary, and changes as its records arrive"(store) {
    const thread = await newThread(store, header({ history_mode }))
    const records = turnRecords(thread.meta, "t2")
    const read = async (view: "summary" | "notLoaded"): Promise<unknown> => {
      const turn = await store.turn(thread.id, turnId("t2"), view)
      return turn && [turn.status, turn.itemsView, ...turn.items.map(({ type }) => type)]
    }
    assert.equal(await read("summary"), undefined)
    await thread.append(records.slice(0, 3))
    assert.deepEqual(await read("summary"), ["inProgress", "summary", "userMessage"])
    await thread.append(records.slice(3))
    assert.deepEqual(await read("summary"), ["completed", "summary", "userMessage", "agentMessage"])
    assert.deepEqual(await read("notLoaded"), ["completed", "notLoaded"])
  },

  async "pages of turns and items visit each once, in either direction"(store) {
    const { id } = await newThread(store, header({ history_mode }), FIVE)
    for (const direction of ["asc", "desc"] as const) {
      const inOrder = (list: string[]): string[] => (direction === "asc" ? list : list.toReversed())
      const turns = await allPages((cursor) => store.turns(id, { ...PAGE, direction, cursor }))
      assert.deepEqual(
        turns.map((turn) => turn.id),
        inOrder(FIVE),
      )
      const items = await allPages((cursor) => store.items(id, { limit: 3, direction, cursor }))
      const expected = FIVE.flatMap((turn) => [`${turn} userMessage`, `${turn} agentMessage`])
      assert.deepEqual(
        items.map((entry) => `${entry.turnId} ${entry.item.type}`),
        inOrder(expected),
      )
      const ofOne = await allPages((cursor) => store.items(id, { limit: 1, direction, cursor, turnId: turnId("t3") }))
      assert.deepEqual(
        ofOne,
        items.filter((entry) => entry.turnId === "t3"),
      )
    }
    const none = await store.items(id, { ...PAGE, turnId: turnId("unknown") })
    assert.deepEqual(none, { data: [], nextCursor: null, backwardsCursor: null })
  },

  async "a turn's items as JSON are those that the store pages"(store) {
    const thread = await newThread(store, header({ history_mode }), FIVE)
    await thread.append(turnRecords(thread.meta, "empty").slice(0, 1))
    const { data, itemsJson = [] } = await store.turns(thread.id, { ...PAGE, limit: 9, withItemsJson: true })
    assert.deepEqual([data[0]?.id, itemsJson.length], ["t1", data.length])
    for (const [at, json] of itemsJson.entries()) {
      const paged = await store.items(thread.id, { ...PAGE, limit: 9, turnId: data[at]!.id })
      if (json !== null)
        assert.deepEqual(
          JSON.parse(json),
          paged.data.map(({ item }) => item),
        )
    }
  },

  async "a turn's key selects its items, even if its id was started twice"(store) {
    const thread = await newThread(store, header({ history_mode }), ["t1", "t2"])
    if (history_mode === "legacy") await thread.append(turnRecords(thread.meta, "t1", { answer: "again" }))
    const { data, turnKeys } = await store.turns(thread.id, { ...PAGE, limit: 9 })
    const answersOf = async (id: TurnId, turnKey?: number): Promise<string[]> => {
      const page = await store.items(thread.id, { ...PAGE, turnId: id, turnKey })
      return page.data.flatMap(({ item }) => (item.type === "agentMessage" ? [item.text] : []))
    }
    const answers = await Promise.all(data.map(({ id }, at) => answersOf(id, turnKeys[at])))
    assert.deepEqual(answers, [["answer t1"], ["answer t2"], ...(history_mode === "legacy" ? [["again"]] : [])])
    assert.deepEqual(await answersOf(turnId("t1")), ["answer t1"])
    assert.deepEqual(await answersOf(turnId("t1"), turnKeys[1]), [])
  },

  async "a cursor suits either direction, and outlasts appends and restarts"(store, open) {
    const thread = await newThread(store, header({ history_mode }), FIVE)
    const first = await store.turns(thread.id, PAGE)
    const second = await store.turns(thread.id, { ...PAGE, cursor: first.nextCursor! })
    await thread.append(turnRecords(thread.meta, "t6"))
    await store.close()
    const again = await open()
    const from = async (cursor: string | null, direction: "asc" | "desc"): Promise<string[]> =>
      (await again.turns(thread.id, { ...PAGE, limit: 9, direction, cursor: cursor! })).data.map(({ id }) => id)
    assert.deepEqual(await from(second.nextCursor, "asc"), ["t5", "t6"])
    assert.deepEqual(await from(second.backwardsCursor, "desc"), ["t3", "t2", "t1"])
  },

  async "a cursor is bound to its thread and its kind of listing"(store) {
    const { id } = await newThread(store, header({ history_mode }), FIVE)
    const other = await newThread(store, header({ history_mode }), FIVE)
    const cursor = (await store.turns(id, PAGE)).nextCursor!
    await refuses(store.turns(other.id, { ...PAGE, cursor }), "InvalidCursor")
    await refuses(store.items(id, { ...PAGE, cursor }), "InvalidCursor")
    await refuses(store.list({ ...LIST, cursor }), "InvalidCursor")
    await refuses(store.turns(id, { ...PAGE, cursor: "nonsense" }), "InvalidCursor")
  },

  async "a rollback record removes turns from a legacy history only"(store) {
    const thread = await newThread(store, header({ history_mode }), ["t1", "t2", "t3"])
    await thread.append([record("event_msg", { type: "thread_rolled_back", num_turns: 2 })])
    await thread.append(turnRecords(thread.meta, "t4"))
    const { data } = await store.items(thread.id, { limit: 100, direction: "asc" })
    const expected = history_mode === "legacy" ? ["t1", "t4"] : ["t1", "t2", "t3", "t4"]
    assert.deepEqual([...new Set(data.map((entry) => entry.turnId))], expected)
    assert.equal((await store.search("answer t2", LIST)).data.length, history_mode === "legacy" ? 0 : 1)
  },
}))
