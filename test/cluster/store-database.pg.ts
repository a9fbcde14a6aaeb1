// What the contract leaves to each database: opening, versions, odd text, and the same answers as SQLite.
import { randomBytes } from "node:crypto"
import { inspect } from "node:util"
import fc from "fast-check"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { locationOfStore, postgresStore } from "../../src/store/postgres-store.ts"
import { Database } from "../../src/store/postgres/database.ts"
import { Owner } from "../../src/store/postgres/owner.ts"
import { THREAD_TABLES } from "../../src/store/postgres/schema.ts"
import { sql } from "../../src/store/postgres/sql.ts"
import { systemClock } from "../../src/time/clock.ts"
import { checkLaggingReads } from "../store/lagging.ts"
import { checkUpgrade, POSTGRES_TO_0_1 } from "../store/older.ts"
import { logFrom, randomLog, SEEDED } from "../store/random-log.ts"
import { allPages, draftOf, everything, foundIds, header, headerRecord, importOf, keyUse } from "../store/support.ts"
import { LIST, listedIds, logOf, memoryStore, newDraft, newThread, note, open, opened } from "../store/support.ts"
import {
  answeredBy,
  rolloutStore,
  signalOf,
  sqliteStore,
  turnIds,
  turnRecords,
  waiterOf,
  withoutWriters,
} from "../store/support.ts"
import { failureOf } from "../support/runtime.ts"
import { freePort } from "./postgres.ts"
import { usePostgres } from "./store-support.ts"

const { server, freshStore, urlWith } = usePostgres()
const inside = (store, sql) => server.query(sql, locationOfStore(store).schema)
const readerOf = (store) => postgresStore(server.url, { schema: locationOfStore(store).schema, readOnly: true })
const allRows = (store) =>
  Promise.all(
    ["threads", "owners", "receipts", ...THREAD_TABLES].map((table) =>
      inside(store, `SELECT t::text FROM ${table} t ORDER BY 1`),
    ),
  )

describe("opening", () => {
  it("makes the tables once when many nodes start together", async () => {
    const place = freshStore()
    const stores = await Promise.all(Array.from({ length: 12 }, () => open(place)))
    const { id } = await newThread(stores[0])
    for (const store of stores) expect(await listedIds(store)).toEqual([id])
    expect(await inside(place, "SELECT version FROM threadloom_versions")).toEqual([
      { version: 1 },
      { version: 2 },
      { version: 3 },
    ])
  })

  it("refuses a newer schema", async () => {
    const place = freshStore()
    await open(place)
    await inside(place, "INSERT INTO threadloom_versions VALUES (99, now())")
    await expect(open(place)).rejects.toThrow("a newer Threadloom wrote it (schema version 99;")
  })

  it("read-only refuses a schema that it would have to migrate, and leaves it", async () => {
    const place = freshStore()
    await open(place)
    await inside(place, "DELETE FROM threadloom_versions WHERE version > 1")
    await expect(open(readerOf(place))).rejects.toThrow("its schema version 1 must first be migrated")
    expect(await inside(place, "SELECT version FROM threadloom_versions")).toEqual([{ version: 1 }])
  })

  it("leaves a schema with another program's tables as it is", async () => {
    const schema = server.freshSchema()
    await server.query(`CREATE SCHEMA ${schema} CREATE TABLE events (id integer)`)
    await expect(open(postgresStore(server.url, { schema }))).rejects.toThrow('"events" already exists')
    const tables = await server.query(`SELECT tablename::text FROM pg_tables WHERE schemaname = '${schema}'`)
    expect(tables).toEqual([{ tablename: "events" }])
  })

  it("read-only needs a store that exists, and refuses writes", async () => {
    const schema = server.freshSchema()
    const readOnly = postgresStore(server.url, { schema, readOnly: true })
    await expect(open(readOnly)).rejects.toThrow("there is no store in that schema")
    const { id } = await newThread(await open(postgresStore(server.url, { schema })))
    const reader = await open(readOnly)
    expect(await foundIds(reader, "answer t1")).toEqual([id])
    await expect(reader.rename(id, "No")).rejects.toMatchObject({ _tag: "StoreReadOnly" })
  })

  it("says why it fails, and never the password", async () => {
    const unreachable = `postgres://app:s3cret@127.0.0.1:${await freePort()}/agents?password=s3cret`
    const cases = [[unreachable, "ECONNREFUSED"]]
    if (server.restart) cases.push([urlWith({ password: "s3cret" }), "password authentication failed"])
    for (const [url, reason] of cases) {
      const error = await failureOf(open(postgresStore(url)))
      expect([error._tag, error.message]).toEqual(["StoreFailed", expect.stringContaining(reason)])
      expect(inspect(error, { depth: null, showHidden: true })).not.toContain("s3cret")
    }
  })

  it.each([
    ["url", "mysql://app:s3cret@127.0.0.1/agents", {}],
    ["url", "postgres://app:s3cret@127.0.0.1:port/agents", {}],
    ["url", "postgres://app:12/s3cret@127.0.0.1/agents", {}],
    ["schema", "postgres://127.0.0.1/agents?schema=Two Words", {}],
    ["schema", "postgres://127.0.0.1/agents", { schema: "pg_mine" }],
    ["poolSize", "postgres://127.0.0.1/agents", { poolSize: 0 }],
  ])("refuses a bad %s at once: %s", (field, url, options) => {
    const refusal = { _tag: "InvalidInput", field, message: expect.not.stringContaining("s3cret") }
    expect(() => postgresStore(url, options)).toThrow(expect.objectContaining(refusal))
  })

  it.each([sqliteStore, rolloutStore])("refuses a URL that is given to %o", (store) => {
    expect(() => store("postgres://app:s3cret@127.0.0.1/agents")).toThrow(/^invalid \w+: expected a path$/)
  })
})

it.each([
  ["NUL and half a surrogate pair", "a\0b \ud83e c \udc00"],
  ["what SQL and its arrays quote", `NULL, {"'\\u0000$1}`],
  ["more than an index entry holds", randomBytes(6000).toString("hex")],
])("text with %s comes back unharmed everywhere", async (_, text) => {
  const store = await open(freshStore())
  await newThread(store, header({ cwd: `${text}.` }), ["t1"], { [text]: `${text}.` })
  const meta = header({ cwd: text, model_provider: text })
  const [metadata, entries] = [{ [text]: text }, { [text]: text }]
  const thread = await newDraft(store, meta, { metadata, entries, key: keyUse(text) })
  const waiter = waiterOf(thread.id, { id: text, turnId: text })
  const records = [headerRecord(meta), ...turnRecords(meta, text, { question: text })]
  const events = await thread.append(records, { key: keyUse(text, "own"), events: [note(text, text), opened(waiter)] })
  await store.rename(thread.id, text)

  expect(await store.thread(thread.id)).toMatchObject({ name: text, cwd: text, metadata })
  expect(await store.journal(thread.id)).toMatchObject({ metadata, entries, waiters: [{ waiter }] })
  expect([await store.key(null, text), await store.key(thread.id, text)]).toEqual([keyUse(text), keyUse(text, "own")])
  expect(await store.key(null, `${text}.`)).toBeUndefined()
  expect(await store.events(thread.id, { after: 0, limit: 9, turnId: text })).toEqual(events)
  expect((await store.waiters({ limit: 9, metadata })).data).toEqual([waiter])
  expect((await store.waiters({ limit: 9, metadata: { [text]: `${text}.` } })).data).toEqual([])
  expect((await store.turn(thread.id, text, "summary")).items[0].content[0].text).toBe(text)
  for (const filter of [
    { metadata },
    { cwds: [text] },
    { cwds: [text, ""] },
    { modelProviders: [text] },
    { title: text },
  ])
    expect(await listedIds(store, filter)).toEqual([thread.id])
  expect(await foundIds(store, `answer ${text}`)).toEqual([thread.id])
})

it("orders by bytes in a database whose collation does not", async ({ skip }) => {
  const name = server.freshSchema()
  const english = `CREATE DATABASE ${name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'`
  await server.query(english).catch(() => skip("the server cannot make a database with an ICU collation"))
  onTestFinished(async () => {
    await server.query(`DROP DATABASE ${name} WITH (FORCE)`)
  })
  const store = await open(postgresStore(urlWith({ pathname: name })))
  const thread = await newThread(store)
  await thread.change({ events: ["a", "B", "_", "é", "Z"].map((id) => opened(waiterOf(thread.id, { id }))) })
  const waiters = await allPages((cursor) => store.waiters({ limit: 2, cursor }))
  expect(waiters.map(({ id }) => id)).toEqual(["B", "Z", "_", "a", "é"])
})

it("refuses a forged cursor whose place no row could have", async () => {
  const store = await open(freshStore())
  const { id } = await newThread(store)
  const query = (...fields) => ({
    ...LIST,
    cursor: Buffer.from(JSON.stringify([...fields, true])).toString("base64url"),
  })
  await expect(store.list(query("threads createdAt", 1, "\0"))).rejects.toMatchObject({ _tag: "InvalidCursor" })
  await expect(store.items(id, query(`items ${id}`, 0.5, "x"))).rejects.toMatchObject({ _tag: "InvalidCursor" })
})

it("builds a projection of another version again, with what was committed meanwhile", async () => {
  const place = freshStore()
  const store = await open(place)
  const turns = Array.from({ length: 400 }, (_, at) => `t${at}`)
  const thread = await newThread(store, header(), turns)
  const before = await everything(store, thread.id)
  const outdate = async () => {
    await inside(place, "UPDATE threads SET version = version + 1, projection_version = 0, projection_state = 'old'")
    await inside(place, "UPDATE items SET body = 'old', folded = 'old', key = key || ' old'")
  }
  await outdate()
  expect(await everything(store, thread.id)).toEqual(before)
  await outdate()
  await thread.append(turnRecords(thread.meta, "last"))
  expect(await foundIds(store, "answer last")).toEqual([thread.id])
  expect(await turnIds(store, thread.id)).toEqual([...turns, "last"])
})

it("read-only gives the right answers from projections that lag, and stores nothing", async () => {
  const place = freshStore()
  await checkLaggingReads(await open(place), await open(readerOf(place)), {
    outdate: (id) =>
      inside(
        place,
        `WITH t AS (UPDATE threads SET version = version + 1, projection_version = 0 WHERE id = '${id}' RETURNING thread)
         UPDATE items SET body = '{}', folded = 'old', trigrams = NULL WHERE thread IN (SELECT thread FROM t)`,
      ),
    stored: () => allRows(place),
  })
})

it("a store of release 0.1.0 is read before and after another process migrates it", () => {
  const place = freshStore()
  return checkUpgrade(
    ({ readOnly }) => (readOnly ? readerOf(place) : place),
    async () => {
      await inside(place, POSTGRES_TO_0_1)
      return async () => (await inside(place, "SELECT FROM threadloom_versions")).length
    },
  )
})

it("a step of the server's clock neither ends a live lease nor prolongs a dead one", async () => {
  const place = freshStore({ leaseMs: 3_600_000 })
  const thread = await newThread(await open(place))
  let elapsedMs = 0
  const other = await open(place, { ...systemClock, monotonicMs: () => elapsedMs })
  const holderAfter = async (expiry) => {
    await inside(place, `UPDATE owners SET expires_at = ${expiry}`)
    return (await other.activity(thread.id)).holder
  }
  // To the reader, the server's clock is a day behind this lease.
  expect(await holderAfter("now() + interval '1 day'")).toBe("other")
  elapsedMs += 3_600_001
  expect(await holderAfter("expires_at")).toBe("lapsed")
  // And here it is a day ahead of a lease that has just been renewed.
  expect(await holderAfter("now() - interval '1 day'")).toBe("lapsed")
  expect(await holderAfter("expires_at + interval '1 second'")).toBe("other")
})

describe("once a newer release has migrated the store", () => {
  const NEWER = "a newer Threadloom wrote it (schema version 99;"

  it("no commit, answer, index, heartbeat or farewell is stored", async () => {
    const place = freshStore()
    const store = await open(place)
    const thread = await newThread(store)
    const waiter = waiterOf(thread.id)
    await thread.change({ events: [opened(waiter)] })
    await inside(place, "INSERT INTO threadloom_versions VALUES (99, now())")
    const other = new Database(locationOfStore(place), 1)
    onTestFinished(() => other.close())
    const before = await allRows(place)

    await expect(thread.append(turnRecords(thread.meta, "t2"))).rejects.toThrow(NEWER)
    await expect(store.resolveWaiter(waiter.id, answeredBy("someone"))).rejects.toThrow(NEWER)
    await expect(store.delete(thread.id)).rejects.toThrow(NEWER)
    await expect(store.search("answer", LIST)).rejects.toThrow(NEWER)
    await expect(new Owner("other", other, 3_600_000).announce()).rejects.toThrow(NEWER)
    await store.close()
    expect(await allRows(place)).toEqual(before)
  })

  it("a commit that meets the migration waits for it, and is refused", async () => {
    const place = freshStore()
    const thread = await newThread(await open(place))
    await thread.append(turnRecords(thread.meta, "t2"))
    const locks = (granted) =>
      `SELECT FROM pg_locks WHERE relation = 'threadloom_versions'::regclass AND granted = ${granted}`
    const migration = inside(
      place,
      `DO $$ BEGIN
         LOCK TABLE threadloom_versions;
         WHILE NOT EXISTS (${locks(false)}) LOOP PERFORM pg_sleep(0.01); END LOOP;
         ALTER TABLE threads ADD COLUMN newer text;
         INSERT INTO threadloom_versions VALUES (99, now());
       END $$`,
    )
    await expect.poll(() => inside(place, `${locks(true)} AND mode = 'AccessExclusiveLock'`)).toHaveLength(1)
    await expect(thread.append(turnRecords(thread.meta, "t3"))).rejects.toThrow(NEWER)
    await migration
  })
})

it("reads none of the other parked threads for one tenant's waiters, one kind's, or the due or admitted threads", async () => {
  const place = freshStore()
  const writer = await open(place)
  async function park(tenant, fields, line?) {
    const thread = await newDraft(writer, header(), { metadata: { plan: "gold", tenant } })
    const waiter = waiterOf(thread.id, { deadlineAtMs: 9000, ...fields })
    await thread.change({ openTurn: { id: "t1", continues: true }, line, events: [opened(waiter)] })
    return waiter
  }
  await Promise.all(Array.from({ length: 400 }, () => park("large", { createdAtMs: 1 })))
  await Promise.all(Array.from({ length: 400 }, () => park("small", { createdAtMs: 0, kind: "timer" }, "tickets")))
  const ours = await park("small", { createdAtMs: 2, kind: "agents", agentIds: [] })

  const statements = vi.spyOn(Database.prototype, "all")
  onTestFinished(() => statements.mockRestore())
  for (const query of [
    { metadata: { plan: "gold", tenant: "small" } },
    { kind: "agents" },
    { threadId: ours.threadId },
  ])
    expect((await writer.waiters({ limit: 9, ...query })).data).toEqual([ours])
  expect((await writer.waiters({ limit: 9 })).data).toHaveLength(9)
  expect(await writer.due({ nowMs: 0, limit: 9 })).toEqual([])
  expect(await writer.admitted({ tickets: 9 })).toEqual([])

  const rowsIn = (plan) => [
    (plan["Actual Rows"] + (plan["Rows Removed by Filter"] ?? 0)) * plan["Actual Loops"],
    ...(plan.Plans ?? []).flatMap(rowsIn),
  ]
  const db = statements.mock.contexts.at(-1)
  for (const [statement] of statements.mock.calls.splice(0)) {
    const [explained] = await db.all(sql`EXPLAIN (ANALYZE, FORMAT JSON) ${statement}`)
    expect(Math.max(...rowsIn(explained["QUERY PLAN"][0].Plan))).toBeLessThan(400)
  }
})

it("a thread that joins a line waits until the one before it can be seen", async () => {
  const place = freshStore()
  const store = await open(place)
  const [slow, quick] = [await newDraft(store), await newDraft(store)]
  await inside(
    place,
    `CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END'`,
  )
  await inside(
    place,
    `CREATE TRIGGER linger AFTER INSERT ON lines FOR EACH ROW WHEN (NEW.position = 1) EXECUTE FUNCTION linger()`,
  )
  const joining = slow.change({ line: "tickets" })
  await vi.waitFor(
    async () =>
      expect(await inside(place, "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'")).toHaveLength(1),
    5000,
  )
  await quick.change({ line: "tickets" })
  expect(await store.admitted({ tickets: 1 })).toEqual([slow.id])
  await joining
})

it("keeps no row of a deleted thread", async () => {
  const place = freshStore()
  const store = await open(place)
  const thread = await newThread(store)
  await thread.change({ entries: { a: 1 }, key: keyUse("k"), line: "a", events: [opened(waiterOf(thread.id))] })
  await store.signal(thread.id, signalOf())
  await store.putSchedule({ id: "s", version: "1", threadId: thread.id, metadata: {}, dueAtMs: 1, state: {} }, null)
  await store.spend(thread.id, { turnId: "t", spender: "t", tokens: 1, toolCalls: 1 })
  const tables = [...THREAD_TABLES, "schedules", "spending"]
  const withRows = `SELECT table_name::text FROM information_schema.columns
    WHERE table_schema = current_schema() AND column_name = 'thread' AND table_name NOT IN ('threads', 'moves')`
  expect(new Set((await inside(place, withRows)).map(({ table_name }) => table_name))).toEqual(new Set(tables))
  await store.delete(thread.id)
  for (const table of tables) expect([table, await inside(place, `SELECT FROM ${table}`)]).toEqual([table, []])
})

it("has another revision after a writer has come, committed and gone", async () => {
  const place = freshStore()
  const watcher = await open(place)
  const revisions = [await watcher.revision()]
  for (let count = 0; count < 3; count++) {
    const writer = await open(place)
    await newThread(writer)
    await writer.close()
    revisions.push(await watcher.revision())
  }
  expect(new Set(revisions).size).toBe(4)
})

it("stores and finds a message of 20 MB", async () => {
  const store = await open(freshStore())
  const thread = await newDraft(store)
  const answer = `${"hay ".repeat(5_000_000)}needle`
  await thread.append([...logOf(thread.meta), ...turnRecords(thread.meta, "t1", { answer }).slice(0, 4)])
  expect((await store.records(thread.id)).at(-1).payload.item.content[0].text === answer).toBe(true)
  expect(await foundIds(store, "needle")).toEqual([thread.id])
})

it("gives the same answers as SQLite for any log, however it is committed, forked and reverted", async () => {
  const stores = [await open(freshStore()), await open(memoryStore())]
  const size = fc.integer({ min: 1, max: 7 })
  const turn = fc.constantFrom("a", "b", "c")
  const property = fc.asyncProperty(
    randomLog,
    size,
    size,
    turn,
    turn,
    async (sample, limit, commits, through, from) => {
      const { meta, log } = logFrom(sample)
      const [fork, copy] = [header({ cwd: meta.id }), logFrom(sample)]
      const outcomeOf = (attempt) => attempt.catch(({ _tag }) => _tag)

      async function shown(store, id) {
        const pages = (read, query) =>
          Promise.all(
            ["asc", "desc"].map((direction) => allPages((cursor) => read(id, { ...query, limit, direction, cursor }))),
          )
        return [
          await store.thread(id),
          await store.records(id),
          await store.records(id, "desc"),
          await pages(store.turns, { itemsView: "summary" }),
          await store.turns(id, { limit, direction: "desc", itemsView: "notLoaded", withItemsJson: true }),
          await pages(store.items, {}),
          await pages(store.items, { turnId: through }),
          await store.turn(id, from, "summary"),
        ]
      }

      async function story(store) {
        const thread = await newDraft(store, meta)
        const step = Math.ceil(log.length / commits)
        for (let at = 0; at < log.length; at += step) await thread.append(log.slice(at, at + step))
        const told = [await shown(store, meta.id)]
        told.push(await outcomeOf(store.fork(meta.id, draftOf(fork), through)))
        const revert = { revertFrom: from, records: log.slice(1, limit), journal: {} }
        told.push(await outcomeOf(store.commit(meta.id, thread.epoch, revert)))
        told.push(await store.import(importOf(copy.log.slice(0, step))), await store.import(importOf(copy.log)))
        for (const { id } of [meta, fork, copy.meta]) told.push(await outcomeOf(shown(store, id)))
        const newest = { ...LIST, limit, direction: "desc" }
        told.push(await store.list(newest))
        for (const text of ["", "中", "É\u2028中", '"b"\n\\', "a"]) told.push(await store.search(text, newest))
        return told
      }
      const [ours, sqlite] = await Promise.all(stores.map(story))
      expect(withoutWriters(ours)).toEqual(withoutWriters(sqlite))
    },
  )
  await fc.assert(property, SEEDED)
})
