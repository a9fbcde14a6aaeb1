// Which connections are encrypted. The server that offers TLS takes nothing else.
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest"
import { openCluster, postgresStore } from "../../src/cluster/index.ts"
import { scriptedModel } from "../../src/index.ts"
import { foundIds, newThread, open, turnRecords } from "../store/support.ts"
import { freePort, startServer } from "./postgres.ts"

const servers = {} as Record<string, Awaited<ReturnType<typeof startServer>>>
beforeAll(async () => {
  servers.with = await startServer({ tls: true })
  servers.without = await startServer()
})
afterAll(() => Promise.all(Object.values(servers).map((server) => server.stop())))

it.each([
  ["with", ""],
  ["without", ""],
  ["without", "?sslmode=prefer"],
  ["without", "?sslmode=disable"],
])("a server %s TLS is reached by a URL that ends in '%s'", async (kind, query) => {
  const store = await open(postgresStore(servers[kind].url + query))
  const thread = await newThread(store)
  await thread.append(turnRecords(thread.meta, "long", { answer: `${"hay ".repeat(500_000)}${thread.id}` }))
  expect(await foundIds(store, thread.id)).toEqual([thread.id])
})

it.each([
  ["with", "disable", "no encryption"],
  ["with", "prefer", "self-signed certificate"],
  ["with", "require", "self-signed certificate"],
  ["with", "verify-ca", "self-signed certificate"],
  ["with", "verify-full", "self-signed certificate"],
  ["without", "require", "does not support TLS"],
])("a server %s TLS is not reached with sslmode=%s", async (kind, mode, reason) => {
  await expect(open(postgresStore(`${servers[kind].url}?sslmode=${mode}`))).rejects.toThrow(reason)
})

it("an encrypted connection is made again after the server has restarted", async () => {
  const thread = await newThread(await open(postgresStore(servers.with.url)))
  await servers.with.restart({ crash: true })
  await expect(thread.append(turnRecords(thread.meta, "t2"))).resolves.toEqual([])
})

it("a cluster's own connections use TLS too", async () => {
  const store = postgresStore(servers.with.url, { schema: "cluster" })
  const address = `127.0.0.1:${await freePort()}`
  const runtime = await openCluster({ store, address, model: scriptedModel(["Hello"]) })
  onTestFinished(() => runtime.close())
  const turn = await (await runtime.start()).send("Hi")
  expect((await turn.result()).text).toBe("Hello")
})
