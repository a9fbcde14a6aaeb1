// Leases between real processes.
import { fork } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import Sqlite from "better-sqlite3"
import { expect, it, onTestFinished, vi } from "vitest"
import { newThread, onDisk, open, OPEN_TURN, scratch, take, turnIds, turnRecords } from "./support.ts"

const HOUR_MS = 3_600_000

async function heldElsewhere() {
  const folder = scratch()
  const child = fork(new URL("holder-process.ts", import.meta.url), [folder, `${HOUR_MS}`], {
    execArgv: ["--import", "tsx"],
  })
  onTestFinished(() => void child.kill("SIGKILL"))
  const [metas] = await once(child, "message")
  const stores = await Promise.all(Object.values(onDisk).map((storeIn) => open(storeIn(folder))))
  const threads = stores.map((store, at) => ({ store, meta: metas[at] }))
  for (const { store, meta } of threads) {
    const refusal = { _tag: "ThreadLeased", holder: expect.stringContaining(`process ${child.pid} `) }
    await expect(store.acquire(meta.id)).rejects.toMatchObject(refusal)
  }
  return { child, threads }
}

function useFakeClock(toFake) {
  vi.useFakeTimers({ toFake })
  onTestFinished(() => vi.useRealTimers())
}

it("a killed process's threads are taken over at once, however long its lease", async () => {
  const { child, threads } = await heldElsewhere()
  child.kill("SIGKILL")
  await once(child, "exit")
  for (const { store, meta } of threads) {
    expect(await store.due({ nowMs: 0, limit: 9 })).toEqual([meta.id])
    await (await take(store, meta)).append(turnRecords(meta, "t2"))
    expect(await turnIds(store, meta.id)).toEqual(["t1", "t2"])
  }
})

it.skipIf(process.platform === "win32")(
  "a frozen process loses its threads with its lease, and cannot write when it wakes",
  async () => {
    const { child, threads } = await heldElsewhere()
    child.kill("SIGSTOP")
    useFakeClock(["Date"])
    vi.setSystemTime(Date.now() + HOUR_MS + 1)
    for (const { store, meta } of threads) await (await take(store, meta)).append(turnRecords(meta, "t2"))
    child.kill("SIGCONT")
    child.send("commit")
    expect((await once(child, "message"))[0]).toEqual(["Fenced", "Fenced"])
    for (const { store, meta } of threads) expect(await turnIds(store, meta.id)).toEqual(["t1", "t2"])
  },
)

it.each(Object.entries(onDisk))("a holder that is awake keeps its lease on the %s store", async (_, storeIn) => {
  useFakeClock(["Date", "setInterval", "clearInterval"])
  const folder = scratch()
  const [holder, other] = [await open(storeIn(folder, { leaseMs: 900 })), await open(storeIn(folder))]
  const thread = await newThread(holder)
  for (let beat = 0; beat < 5; beat++) {
    vi.advanceTimersByTime(300)
    await thread.change({ openTurn: OPEN_TURN })
  }
  await expect(other.acquire(thread.id)).rejects.toMatchObject({ _tag: "ThreadLeased" })
})

it("a write waits for another process's lock without blocking reads or the event loop", async () => {
  const folder = scratch()
  const store = await open(onDisk.SQLite(folder))
  const thread = await newThread(store)
  const rival = new Sqlite(join(folder, "threads.db")).exec("BEGIN IMMEDIATE")
  const waiting = thread.append(turnRecords(thread.meta, "t2"))
  await new Promise((resolve) => setImmediate(resolve))
  expect(await turnIds(store, thread.id)).toEqual(["t1"])
  rival.close()
  await waiting
  expect(await turnIds(store, thread.id)).toEqual(["t1", "t2"])
})
