// What a read costs does not grow with the history, or with the other threads. Work is counted, never time.
import { appendFileSync, closeSync, existsSync, openSync, readFileSync, statSync, writeSync } from "node:fs"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { IndexWorkers } from "../../src/store/rollout/index-workers.ts"
import { Connection } from "../../src/store/sqlite/connection.ts"
import { openSession } from "../../src/testing/store-contract/session.ts"
import { asStored, header, headerRecord, importOf, jsonl, LIST, logOf, onDisk } from "../store/support.ts"
import { putRollout, record, timeAt, turnRecords } from "../store/support.ts"
import { folder, gate, open } from "../support/runtime.ts"

const MB = 1024 * 1024
/** Linux counts the bytes that this thread reads, those of SQLite included and those of a worker not. */
const IO_COUNTERS = "/proc/thread-self/io"
const bytesRead = () => Number(/rchar: (\d+)/.exec(readFileSync(IO_COUNTERS, "utf8"))[1])

async function workOf(act) {
  const spy = vi.spyOn(Connection.prototype, "statement")
  const before = bytesRead()
  const result = await act()
  const work = { result, bytes: bytesRead() - before, statements: spy.mock.calls.length }
  spy.mockRestore()
  return work
}

/** The B-trees may be a level deeper. */
function expectNoMoreWork(large, small) {
  expect(small.bytes).toBeGreaterThan(0)
  expect(large.bytes).toBeLessThan(small.bytes * 1.25 + 100_000)
  expect(large.statements).toBeLessThanOrEqual(small.statements)
}

const quietRuntime = (store, script = []) => open(script, { store, pollMs: 3_600_000 })

const compaction = (part) =>
  record("compacted", { message: "", replacement_history: [{ type: "message", role: "user", content: [part] }] })

/** Filled, projected and closed again, so that no cache is warm. */
async function storeWith(kind, logs) {
  const home = folder()
  const store = onDisk[kind](home)
  const session = await openSession(store)
  if (kind === "SQLite") await Promise.all(logs.map((log) => session.import(importOf(log))))
  else for (const log of logs) putRollout(home, log[0].payload.id, jsonl(asStored(log[0].payload, log)))
  await session.thread(logs[0][0].payload.id)
  await session.list(LIST)
  await session.close()
  return store
}

describe.skipIf(!existsSync(IO_COUNTERS))("the work of reading", () => {
  it.each([
    ["SQLite", "legacy"],
    ["SQLite", "paginated"],
    ["rollout", "legacy"],
    ["rollout", "paginated"],
  ])("a page or a resume is the same in a log ten times as long (%s, %s)", async (kind, history_mode) => {
    async function workIn(turns) {
      const meta = header({ history_mode })
      const body = Array.from({ length: turns }, (_, at) => [
        ...turnRecords(meta, `t${at}`, { answer: "word ".repeat(200) }),
        ...(at % 20 === 15 ? [compaction({ type: "input_text", text: `after t${at}` })] : []),
      ])
      const { runtime } = await quietRuntime(await storeWith(kind, [[headerRecord(meta), ...body.flat()]]))
      const newest = await workOf(() => runtime.turns(meta.id))
      const oldest = await workOf(() => runtime.items(meta.id))
      const resume = await workOf(() => runtime.resume(meta.id))
      const whole = await workOf(() => runtime.read(meta.id, { includeTurns: true }))
      expect([newest.result.data[0].id, oldest.result.data[0].turnId]).toEqual([`t${turns - 1}`, "t0"])
      expect(whole.result.turns.length).toBeGreaterThanOrEqual(turns)
      return { newest, oldest, resume, whole }
    }
    const [short, long] = [await workIn(100), await workIn(1000)]

    for (const name of ["newest", "oldest", "resume"]) expectNoMoreWork(long[name], short[name])
    expect(long.whole.statements).toBeLessThan(300)
  })

  it.each(["SQLite", "rollout"])("a listing is the same among more threads (%s)", async (kind) => {
    async function workAmong(count) {
      const logs = Array.from({ length: count }, (_, at) => logOf(header({ timestamp: timeAt(at) }), "t1"))
      const { runtime } = await quietRuntime(await storeWith(kind, logs))
      // A home is compared with its index once. After that, how many files are checked depends on the time that passed.
      if (kind === "rollout") await runtime.list({ limit: 1 })
      const listing = await workOf(() => runtime.list({ limit: 25 }))
      expect(listing.result.data[0].id).toBe(logs.at(-1)[0].payload.id)
      await runtime.close()
      return listing
    }
    vi.useFakeTimers({ toFake: ["performance"] })
    onTestFinished(() => vi.useRealTimers())

    expectNoMoreWork(await workAmong(600), await workAmong(120))
  })

  it.each(["SQLite", "rollout"])(
    "a resume is the last of the compactions that repeat 43 MB of images (%s)",
    async (kind) => {
      const meta = header()
      const imageOf = (letter) => ({
        type: "input_image",
        image_url: `data:image/png;base64,${letter.repeat(43 * MB)}`,
      })
      const turns = (...ids) => ids.flatMap((id) => turnRecords(meta, id))
      const earlier = [...logOf(meta, "t1"), compaction(imageOf("A")), ...turns("t2", "t3", "t4", "t5", "t6")]
      const store = await storeWith(kind, [[...earlier, compaction(imageOf("B")), ...turns("t7")]])
      const { runtime, model } = await quietRuntime(store, ["Seen"])

      const { result: thread, bytes } = await workOf(() => runtime.resume(meta.id))
      await (await thread.send("Look")).result()

      expect(bytes).toBeLessThan(50 * MB)
      expect(model.requests[0].input[0].content[0].image_url === imageOf("B").image_url).toBe(true)
      const { turns: read, skipped } = await runtime.read(meta.id, { includeTurns: true })
      expect([read.length, skipped]).toEqual([8, undefined])
    },
  )

  it("a thread of 3 GB falls to a worker, and neither the listing nor another thread waits for it", async () => {
    const [huge, other, home] = [header({ timestamp: timeAt(1) }), header(), folder()]
    putRollout(home, other.id, jsonl(asStored(other, logOf(other, "t1"))))
    const path = putRollout(home, huge.id, jsonl(logOf(huge, "t1")))
    // A sparse file, which takes next to no room on disk.
    const fd = openSync(path, "r+")
    for (let offset = 3 * MB; offset <= 3072 * MB; offset += 3 * MB) writeSync(fd, "\n", offset)
    closeSync(fd)
    appendFileSync(path, jsonl(turnRecords(huge, "t2", { second: 60 })))
    const { runtime } = await quietRuntime(onDisk.rollout(home), ["Done"])

    // The worker runs, but is not heard until the end.
    const [started, heard] = [gate(), gate()]
    const spy = vi.spyOn(IndexWorkers.prototype, "run").mockImplementation(function (...job) {
      spy.mockRestore()
      const outcome = Promise.allSettled([this.run(...job)])
      started.open()
      return heard.opened.then(() => outcome).then(() => Promise.reject(new Error("stopped")))
    })
    const hugeRead = runtime.turns(huge.id).catch((error) => error)
    const { result, bytes } = await workOf(async () => {
      await started.opened
      const { data } = await runtime.list({ sortKey: "updatedAt" })
      const turn = await (await runtime.resume(other.id)).send("Go on")
      return [data.map(({ id }) => id), (await turn.result()).status, (await runtime.turns(other.id)).data.length]
    })
    await runtime.close()
    heard.open()

    expect(result).toEqual([[huge.id, other.id], "completed", 2])
    expect([statSync(path).size > 3072 * MB, bytes < 10 * MB]).toEqual([true, true])
    expect(await hugeRead).toMatchObject({ _tag: "RuntimeClosed" })
  })
})
