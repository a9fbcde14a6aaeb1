// The import of a SQLite store or a home into PostgreSQL.
import { readdirSync, readFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { expect, it } from "vitest"
import { postgresStore } from "../../src/store/postgres-store.ts"
import { run, start } from "../cli/run.ts"
import { fill, longThread, shown, whole } from "../store/moved.ts"
import {
  header,
  keyUse,
  LIST,
  listedIds,
  newDraft,
  newThread,
  open,
  rolloutStore,
  withoutWriters,
} from "../store/support.ts"
import { scratch, sqliteStore, take, turnIds, turnRecords } from "../store/support.ts"
import * as runtimes from "../support/runtime.ts"
import { startProxy } from "./store-proxy.ts"
import { inSchema, usePostgres } from "./store-support.ts"

const { server } = usePostgres()

function places() {
  const [file, schema] = [join(scratch(), "threads.db"), server.freshSchema()]
  const urlAt = (base) => inSchema(base, schema)
  const url = urlAt(server.url)
  async function move() {
    const { stdout, stderr, code } = await run(["import", file, "--db", url, "--json"])
    return { code, stderr, ...(stdout && JSON.parse(stdout)) }
  }
  return { file, schema, urlAt, move, source: sqliteStore(file), target: postgresStore(url) }
}

it("everything in a SQLite store arrives, and the source stays as it was", async () => {
  const { file, source, target, move } = places()
  const from = await open(source)
  const ids = await fill(from)
  await from.close()

  const bytes = readFileSync(file)
  expect(await move()).toMatchObject({ code: 0, imported: 6, unchanged: 0, failed: [] })
  expect([readdirSync(dirname(file)), readFileSync(file).equals(bytes)]).toEqual([
    ["threads.db", "threads.db-reserve"],
    true,
  ])

  expect(await shown(await open(target), ids)).toEqual(await shown(await open(source), ids))
})

it("everything in a home arrives", async () => {
  const [home, { urlAt, target }] = [scratch(), places()]
  const from = await open(rolloutStore(home))
  const ids = await fill(from)
  await from.close()

  const { stdout } = await run(["import", home, "--db", urlAt(server.url), "--json"])
  expect(JSON.parse(stdout)).toMatchObject({ imported: 6, failed: [] })
  expect(await shown(await open(target), ids)).toEqual(await shown(await open(rolloutStore(home)), ids))
})

it("a turn that was parked on SQLite finishes on PostgreSQL, where keys and cursors hold", async () => {
  const { source, target, move } = places()
  const tools = { pay: runtimes.spyTool({ needsApproval: true }) }
  const script = [{ tool: "pay", input: { cents: 5 } }]
  const before = await runtimes.openThread(script, { store: source, tools }, { key: "ticket" })
  const turn = await before.thread.send("Pay", { key: "message" })
  const { waiter, cursor } = await runtimes.until(turn.events(), "waiter.opened")
  await before.runtime.close()
  expect(await move()).toMatchObject({ code: 0, imported: 1 })

  const { runtime } = await runtimes.open(["Paid"], { store: target, tools })
  const thread = await runtime.start({ key: "ticket" })
  const again = await thread.send("Pay", { key: "message" })
  expect([thread.id, again.id]).toEqual([before.thread.id, turn.id])
  await runtime.answer(waiter.id, { decision: "accept" })
  expect([(await again.result()).text, tools.pay.runs]).toEqual(["Paid", [{ cents: 5 }]])
  const later = await runtimes.collect(runtime.events(thread.id, { after: cursor }), runtimes.ended)
  expect([later[0].type, later.at(-1).type]).toEqual(["waiter.resolved", "turn.completed"])
})

it("a repeat brings only new threads, and touches none that has moved on in either store", async () => {
  const { source, target, move } = places()
  let from = await open(source)
  const [continued, deleted, diverged] = [await newThread(from), await newThread(from), await newThread(from)]
  await from.close()
  await move()
  const to = await open(target)
  await (await take(to, continued.meta)).append(turnRecords(continued.meta, "there"))
  await to.delete(deleted.id)

  from = await open(source)
  await (await take(from, diverged.meta)).append(turnRecords(diverged.meta, "here"))
  const [added, sameId] = [await newThread(from), await newThread(from)]
  await newThread(to, sameId.meta, ["theirs"])
  const sameKey = await newDraft(from, header(), { key: keyUse("ticket") })
  await newDraft(to, header(), { key: keyUse("ticket", "theirs") })
  await from.close()

  const failed = [
    { threadId: diverged.id, problem: "it was imported before, and has since changed in the source" },
    { threadId: sameId.id, problem: "the store has another thread with its id" },
    { threadId: sameKey.id, problem: "another thread has its key" },
  ]
  expect(await move()).toMatchObject({ code: 1, imported: 1, unchanged: 2, failed })
  expect(await listedIds(to)).toEqual([continued.id, diverged.id, added.id, sameId.id])
  const turns = await Promise.all([continued, diverged, sameId].map(({ id }) => turnIds(to, id)))
  expect(turns).toEqual([["t1", "there"], ["t1"], ["theirs"]])
})

/** An import that is held up at the write that would make a long thread appear, after a short one has come. */
async function heldImport() {
  const where = places()
  const from = await open(where.source)
  const [short, long] = [await newThread(from), await longThread(from)]
  await from.rename(long.id, "Only in the last write")
  await from.close()
  const to = await open(where.target)
  const proxy = await startProxy(server.url)
  const intercepted = proxy.intercept("Only in the last write")
  const command = start(["import", where.file, "--db", where.urlAt(proxy.url)])
  const lastWrite = await Promise.race([intercepted, command.exited.then((code) => expect.fail(`it ended: ${code}`))])
  async function expectArrivedOnce() {
    expect(await whole(to, long.id)).toEqual(await whole(await open(where.source), long.id))
    for (const [table, threads] of Object.entries({ records: 2, items: 2, events: 1, waiters: 1 })) {
      expect(await server.query(`SELECT DISTINCT thread FROM ${table}`, where.schema)).toHaveLength(threads)
    }
  }
  return { ...where, ...command, short, to, lastWrite, expectArrivedOnce }
}

it("an import that is killed shows no part of a thread, and the next one finishes it", async () => {
  const { schema, move, child, exited, short, to, lastWrite, expectArrivedOnce } = await heldImport()
  child.kill("SIGKILL")
  await exited
  expect((await server.query("SELECT FROM waiters", schema)).length).toBeGreaterThan(0)
  expect([await listedIds(to), (await to.waiters({ limit: 9 })).data]).toEqual([[short.id], []])

  expect(await move()).toMatchObject({ code: 0, imported: 1, unchanged: 1 })
  await lastWrite.deliver()
  await expectArrivedOnce()
})

it("an import that never hears that a thread has landed brings it once", async () => {
  const { move, exited, lastWrite, expectArrivedOnce } = await heldImport()
  await lastWrite.deliver()
  lastWrite.cutOff()
  expect(await exited).toBe(0)
  expect(await move()).toMatchObject({ code: 0, imported: 0, unchanged: 2 })
  await expectArrivedOnce()
})

it("a page's cursor from SQLite goes on in PostgreSQL", async () => {
  const { source, target, move } = places()
  const from = await open(source)
  const { id } = await newThread(from, header(), ["t1", "t2", "t3"])
  await newThread(from)
  const pages = (store, before = []) => {
    const query = (at) => ({ limit: 1, direction: "asc", cursor: before[at]?.nextCursor })
    return Promise.all([
      store.list({ ...LIST, ...query(0) }),
      store.turns(id, { ...query(1), itemsView: "summary" }),
      store.items(id, query(2)),
    ])
  }
  const first = await pages(from)
  const second = await pages(from, first)
  await from.close()
  await move()
  expect(first.map(({ nextCursor }) => typeof nextCursor)).toEqual(["string", "string", "string"])
  expect(withoutWriters(await pages(await open(target), first))).toEqual(withoutWriters(second))
})

it("a source that a live process has open is refused, even if that process is idle", async () => {
  const { source, move } = places()
  await (await open(source)).list(LIST)
  expect(await move()).toEqual({ code: 1, stderr: expect.stringContaining("another process has it open") })
})
