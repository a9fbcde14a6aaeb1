// What a large rollout answers before its index is built is what the index answers.
import { appendFileSync, writeFileSync } from "node:fs"
import fc from "fast-check"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { readChain } from "../../src/store/rollout-file/chain.ts"
import { IndexWorkers } from "../../src/store/rollout/index-workers.ts"
import { runIndexJob } from "../../src/store/rollout/indexer.ts"
import { interimItems, interimSummary, interimTurn, interimTurns } from "../../src/store/rollout/interim-reads.ts"
import { InterimProjection, NeedsIndex } from "../../src/store/rollout/interim.ts"
import { skippedLinesOf } from "../../src/store/rollout/progress.ts"
import { connectToIndex } from "../../src/store/rollout/index-file.ts"
import { WORKER_BYTES } from "../../src/store/rollout/projections.ts"
import { Database } from "../../src/store/sqlite/database.ts"
import { logBody } from "../history/random-log.ts"
import { gate } from "../support/runtime.ts"
import { SEEDED } from "./random-log.ts"
import { asStored, header, headerRecord, jsonl, logOf, newFork, newThread, open, putRollout } from "./support.ts"
import { record, rolloutStore, scratch, take, turnIds, turnRecords } from "./support.ts"

vi.setConfig({ testTimeout: 30_000 + SEEDED.numRuns * 500 })

const NEWEST = { limit: 2, direction: "desc", itemsView: "summary" }
const MODES = ["legacy", "paginated"]

/** Compares every read that the interim projection answers with the store's. Gives how many it answered. */
async function compare(interim, store, limit) {
  const { id } = interim
  let answered = 0
  function check(read, expected) {
    const early = read.answer(interim)
    if (early) expect(early.value).toStrictEqual(expected)
    answered += Number(early !== undefined)
  }
  async function checkPages(read, early, query) {
    const page = await read(id, query)
    check(early(query), page)
    const turned = { ...query, direction: query.direction === "asc" ? "desc" : "asc", cursor: page.backwardsCursor }
    if (page.backwardsCursor) check(early(turned), await read(id, turned))
    const rest = page.nextCursor ? await checkPages(read, early, { ...query, cursor: page.nextCursor }) : []
    return [page, ...rest]
  }

  const {
    activity: _,
    path: _path,
    archived: _archived,
    metadata: _metadata,
    skipped,
    ...summary
  } = await store.thread(id)
  check(
    interimSummary((summary, progress) => [summary, skippedLinesOf(progress)]),
    [summary, skipped],
  )
  await checkPages(store.items, interimItems, { limit, direction: "desc" })
  for (const { data, turnKeys } of await checkPages(store.turns, interimTurns, { ...NEWEST, limit })) {
    for (const [at, { id: turnId }] of data.entries()) {
      check(interimTurn(turnId, "summary"), await store.turn(id, turnId, "summary"))
      const turnKey = at % 2 === 0 ? turnKeys[at] : undefined
      await checkPages(store.items, interimItems, { limit, direction: "asc", turnId, turnKey })
    }
  }
  check(interimTurn("no such turn", "notLoaded"), undefined)
  return answered
}

const MODEL_ITEM = '{"timestamp":"2026-01-02T03:04:05.000Z","type":"response_item","payload":{"type":"reasoning"'
const damage = fc.constantFrom(
  ...Array(16).fill((line) => `${line}\n`),
  (line) => `\ufeff${line}\r\n \n`,
  (line) => line,
  (line) => `${line.slice(0, -9)}\n`,
  (line) => `${line.slice(0, -9)}}\n`,
  (line) => `${line.slice(0, -1)},"half":"\\ud800"}\n`,
  (line) => `${MODEL_ITEM},"summary":7}}\n${line}\n`,
  (line) => `${MODEL_ITEM}},${line.slice(1)}\n`,
)

describe.each(MODES)("an interim projection of a %s log", (history_mode) => {
  it("gives the index's answer or none, however the file is damaged and whenever it grows", async () => {
    const home = scratch()
    const store = await open(rolloutStore(home))
    const damages = fc.array(damage, { minLength: 1, maxLength: 20, size: "max" })
    const sizes = fc.record({
      cut: fc.nat(),
      contentBytes: fc.constantFrom(0, 2000, 1e6),
      limit: fc.integer({ min: 2, max: 6 }),
    })
    let answered = 0
    const property = fc.asyncProperty(logBody(history_mode), damages, sizes, async (records, damages, sizes) => {
      const meta = header({ history_mode })
      const log = [headerRecord(meta), ...records.map(({ type, payload }, at) => record(type, payload, at))]
      const [first, ...lines] = asStored(meta, log).map((each) => JSON.stringify(each))
      const body = Buffer.from(lines.map((line, at) => damages[at % damages.length](line)).join(""))
      const cut = sizes.cut % (body.length + 1)
      const path = putRollout(home, meta.id, Buffer.concat([Buffer.from(`${first}\n`), body.subarray(0, cut)]))
      const chain = readChain(path, () => undefined)
      const interim = new InterimProjection(meta.id, chain, sizes.contentBytes)
      try {
        await interim.catchUp(chain)
        appendFileSync(path, body.subarray(cut))
        await interim.catchUp(chain)
      } catch (error) {
        if (error instanceof NeedsIndex) return
        throw error
      }
      answered += await compare(interim, store, sizes.limit)
    })
    await fc.assert(property, SEEDED)
    expect(answered).toBeGreaterThan(SEEDED.numRuns * 3)
  })
})

it("an interim projection follows a fork into its base", async () => {
  const store = await open(rolloutStore(scratch()))
  const source = await newThread(store, header(), ["t1", "t2", "t3"])
  const fork = await newFork(store, source, "t2")
  await fork.append(turnRecords(fork.meta, "f1"))
  const [base, { path }] = [await store.thread(source.id), await store.thread(fork.id)]
  const chain = readChain(path, () => base.path)
  const interim = new InterimProjection(fork.id, chain)
  await interim.catchUp(chain)
  expect(interimTurns(NEWEST).answer(interim).value.data).toMatchObject([{ id: "f1" }, { id: "t2" }])
  await compare(interim, store, 2)
})

describe("a large rollout that has no index", () => {
  const output = { type: "function_call_output", call_id: "c", output: "x".repeat(WORKER_BYTES / 16) }

  /** Its index is built only once `indexing` is opened, and on this thread, since a worker is slow to start. */
  async function unseen(history_mode, last = []) {
    const [home, meta, indexing] = [scratch(), header({ history_mode }), gate()]
    const padding = Array(16).fill(record("response_item", output))
    const log = [...logOf(meta, "t1"), ...padding, ...turnRecords(meta, "t2"), ...turnRecords(meta, "t3"), ...last]
    const path = putRollout(home, meta.id, jsonl(asStored(meta, log)))
    const spy = vi.spyOn(IndexWorkers.prototype, "run").mockImplementation(async (index, job) => {
      await indexing.opened
      const connection = await connectToIndex(index)
      return runIndexJob(new Database(connection), job).finally(() => connection.handle.close())
    })
    onTestFinished(() => spy.mockRestore())
    return { home, meta, path, indexing, spy, store: await open(rolloutStore(home)) }
  }

  it.each(MODES)(
    "gives its newest page, with what is committed meanwhile, and is indexed by close (%s)",
    async (mode) => {
      const { home, meta, indexing, spy, store } = await unseen(mode)
      expect((await store.turns(meta.id, NEWEST)).data).toMatchObject([{ id: "t3" }, { id: "t2" }])
      await (await take(store, meta)).append(turnRecords(meta, "t4"))
      const early = await store.turns(meta.id, NEWEST)
      const closed = store.close()
      indexing.open()
      await closed

      const again = await open(rolloutStore(home))
      expect(await again.turns(meta.id, NEWEST)).toStrictEqual(early)
      expect(await turnIds(again, meta.id)).toEqual(["t1", "t2", "t3", "t4"])
      expect(spy).toHaveBeenCalledTimes(1)
    },
  )

  it("waits for the index if an id counts its records", async () => {
    const { meta, indexing, store } = await unseen("legacy", [
      record("event_msg", { type: "user_message", message: "?" }),
    ])
    const page = store.turns(meta.id, NEWEST)
    indexing.open()
    expect((await page).data[0].id).toBe("rollout-35")
  })

  it("is not indexed for a fork that has been deleted meanwhile", async () => {
    const { meta, indexing, spy, store } = await unseen("paginated")
    const fork = await newFork(store, { id: meta.id, meta })
    await store.turns(fork.id, NEWEST)
    await expect.poll(() => spy.mock.calls).toHaveLength(1)
    await store.delete(fork.id)
    indexing.open()
    await spy.mock.results[0].value.catch(() => {})
    const { handle } = await connectToIndex(spy.mock.calls[0][0])
    onTestFinished(() => void handle.close())
    expect(handle.prepare("SELECT count(*) FROM items").pluck().get()).toBe(0)
  })

  it("shows nothing of what it held before it was rewritten", async () => {
    const { meta, path, indexing, store } = await unseen("legacy")
    await store.turns(meta.id, NEWEST)
    writeFileSync(path, jsonl(logOf(meta, "u1")))
    const page = store.turns(meta.id, NEWEST)
    indexing.open()
    expect((await page).data).toMatchObject([{ id: "u1" }])
  })
})
