// The pool of connections under a PostgreSQL store.
import { expect, it, onTestFinished, vi } from "vitest"
import { Database } from "../../src/store/postgres/database.ts"
import { raw } from "../../src/store/postgres/sql.ts"
import { failureOf } from "../support/runtime.ts"
import { startProxy } from "./store-proxy.ts"
import { usePostgres } from "./store-support.ts"

const { server } = usePostgres()
const SLOW_PID = raw("SELECT pg_backend_pid() AS pid, pg_sleep(0.05)::text")
const UNANSWERED = raw("SELECT 'unanswered'")

async function poolOf(size: number) {
  const proxy = await startProxy(server.url)
  const db = new Database({ url: proxy.url, schema: "public" }, size)
  onTestFinished(() => db.close())
  const pids = async (statements: number) => {
    const rows = await Promise.all(Array.from({ length: statements }, () => db.get<{ pid: number }>(SLOW_PID)))
    return new Set(rows.map(({ pid }) => pid))
  }
  return { proxy, db, pids }
}

it("opens no more connections than its size, and uses them again", async () => {
  const { pids } = await poolOf(2)
  expect(new Set([...(await pids(8)), ...(await pids(8))]).size).toBeLessThanOrEqual(2)
})

it("gives up a connection that is silent for 30 seconds, and the idle ones with it", async () => {
  const { proxy, db, pids } = await poolOf(3)
  const before = await pids(9)
  const intercepted = proxy.intercept("unanswered")
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] })
  onTestFinished(() => void vi.useRealTimers())
  const failure = failureOf(db.all(UNANSWERED))
  await intercepted
  vi.advanceTimersByTime(30_000)
  vi.useRealTimers()
  expect(await failure).toMatchObject({ isLost: true })
  expect([...(await pids(9))].filter((pid) => before.has(pid))).toEqual([])
})

it("fails running, waiting and later statements when it closes", async () => {
  const { proxy, db } = await poolOf(1)
  const intercepted = proxy.intercept("unanswered")
  const failures = [failureOf(db.all(UNANSWERED)), failureOf(db.all(SLOW_PID))]
  await intercepted
  db.close()
  expect(await Promise.all([...failures, failureOf(db.all(SLOW_PID))])).toMatchObject([
    { isLost: true },
    { message: "it is closed" },
    { message: "it is closed" },
  ])
})
