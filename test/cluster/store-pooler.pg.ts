// The store and the cluster behind PgBouncer.
import * as PgConnection from "@effect/sql-pg/PgConnection"
import * as Effect from "effect/Effect"
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest"
import { openCluster, postgresStore } from "../../src/cluster/index.ts"
import { scriptedModel } from "../../src/index.ts"
import { clientConfig } from "../../src/store/postgres/connection.ts"
import { Database } from "../../src/store/postgres/database.ts"
import { raw } from "../../src/store/postgres/sql.ts"
import { storeContract } from "../../src/testing/store-contract/index.ts"
import { foundIds, newThread, open, turnRecords } from "../store/support.ts"
import { collect, ended } from "../support/runtime.ts"
import { breakableCluster } from "./nodes.ts"
import { startPgBouncer } from "./pgbouncer.ts"
import { freePort } from "./postgres.ts"
import { usePostgres } from "./store-support.ts"

const { server } = usePostgres()
let pooler: Awaited<ReturnType<typeof startPgBouncer>>
beforeAll(async () => {
  // So that a connection's next transaction does get another server session.
  pooler = await startPgBouncer(server.url, ["server_round_robin = 1"])
})
afterAll(() => pooler.stop())

const storeAt = (url: string) => postgresStore(url, { schema: server.freshSchema() })

function databaseAt(url: string, readOnly = false) {
  const db = new Database({ url, schema: "ours" }, 1, readOnly)
  onTestFinished(() => db.close())
  return db
}

/** As another program that uses the same pooler. */
const queryAt = (url: string, sql: string) =>
  PgConnection.make(clientConfig(url)).pipe(
    Effect.flatMap((connection) => connection.query(sql, [], false)),
    Effect.map(({ rows }) => rows),
    Effect.scoped,
    Effect.runPromise,
  )

const STATE = `SELECT current_setting('search_path') AS path, current_setting('transaction_isolation') AS isolation,
  current_setting('transaction_read_only') AS "readOnly", current_setting('enable_seqscan') AS seqscan,
  (SELECT count(*)::int FROM pg_prepared_statements) AS prepared`

describe("in transaction mode", () => {
  const contract = storeContract({ store: () => storeAt(`${pooler.urlOf("transaction")}?sslmode=disable`) })
  // Every statement takes the same way through the pooler, so a third of the contract will do.
  const sample = contract.filter((_, index) => index % 3 === 0)
  it.each(sample.map(({ name, run }) => [name, run]))("%s", (_, run) => run())

  it("stores in different schemas share a server session, over verified TLS", async () => {
    const url = `${pooler.urlOf("single")}?host=localhost&sslmode=verify-full&sslrootcert=${pooler.certificate}`
    const stores = await Promise.all([open(storeAt(url)), open(storeAt(url))])
    const threads = await Promise.all(stores.map((store) => newThread(store)))
    await Promise.all(threads.map((thread) => thread.append(turnRecords(thread.meta, "t2", { answer: "needle" }))))
    expect(await Promise.all(stores.map((store) => foundIds(store, "needle")))).toEqual(threads.map(({ id }) => [id]))
  })

  it("the store's settings hold for its own statements only, whatever the session's are", async () => {
    const url = pooler.urlOf("single")
    await queryAt(url, "SET default_transaction_isolation = 'serializable'")
    const before = await queryAt(url, STATE)
    expect(await databaseAt(url, true).all(raw(STATE))).toEqual([
      { path: '"ours"', isolation: "read committed", readOnly: "on", seqscan: "off", prepared: 0 },
    ])
    expect(await queryAt(url, STATE)).toEqual(before)
  })

  it("the store goes on when the pooler has lost its server sessions", async () => {
    const thread = await newThread(await open(storeAt(`${pooler.urlOf("transaction")}?application_name=cut`)))
    const cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'cut'"
    expect(await server.query(cut)).not.toEqual([])
    await expect(thread.append(turnRecords(thread.meta, "t2"))).resolves.toEqual([])
  })

  it.each(["transaction", "single"] as const)("a cluster is refused by the pool %s", async (mode) => {
    const address = `127.0.0.1:${await freePort()}`
    const options = { store: storeAt(pooler.urlOf(mode)), address, model: scriptedModel([]) }
    await expect(openCluster(options)).rejects.toThrow("transaction mode")
  })
})

it("a direct connection has the same settings, and prepares its statements", async () => {
  expect(await databaseAt(server.url, true).all(raw(STATE))).toEqual([
    { path: '"ours"', isolation: "read committed", readOnly: "on", seqscan: "off", prepared: 1 },
  ])
})

it("a cluster runs through a pooler in session mode, and finds in the store what a cut link has missed", async () => {
  const { owner, client, relay } = await breakableCluster(storeAt(pooler.urlOf("session")), () => "Hello")
  const play = async (thread) => (await thread.send("Hi")).result()
  let ends = 0
  const heard = collect(client.events(), (event) => ended(event) && ++ends === 2)
  const told = await play(await client.start())
  relay.cut()
  const missed = await play(await owner.start())
  relay.mend()
  expect((await heard).filter(ended).map(({ turnId }) => turnId)).toEqual(expect.arrayContaining([told.id, missed.id]))
})
