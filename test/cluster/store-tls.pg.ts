// Which connections are encrypted. The server that offers TLS takes nothing else.
import { cpSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { rootCertificates } from "node:tls"
import { afterAll, beforeAll, beforeEach, expect, it, onTestFinished, vi } from "vitest"
import { openCluster, postgresStore } from "../../src/cluster/index.ts"
import { scriptedModel } from "../../src/index.ts"
import { foundIds, newThread, open, scratch, turnRecords } from "../store/support.ts"
import { freePort, startServer } from "./postgres.ts"

const servers = {} as Record<string, Awaited<ReturnType<typeof startServer>>>
beforeAll(async () => {
  servers.with = await startServer({ tls: true })
  servers.without = await startServer()
})
afterAll(() => Promise.all(Object.values(servers).map((server) => server.stop())))

/** Files for `sslrootcert`, which the tables below name in angle brackets. */
let folder: string
beforeEach(() => {
  folder = scratch()
  const own = readFileSync(servers.with.certificate, "utf8")
  const bundle = `\ufeff${own}${rootCertificates[0]}\n`.replaceAll("\n", "\r\n")
  for (const [name, text] of Object.entries({ own, bundle, other: rootCertificates[0], empty: "" })) {
    writeFileSync(join(folder, name), text)
  }
  for (const name of ["PGSSLMODE", "PGSSLROOTCERT"]) vi.stubEnv(name, undefined)
  vi.stubEnv("HOME", folder)
  return () => void vi.unstubAllEnvs()
})

/** The certificate names localhost, and not 127.0.0.1. Settings in capitals go into the environment. */
function storeWith(settings: string, kind = "with") {
  const url = new URL(servers[kind].url)
  for (const [name, value] of new URLSearchParams(settings.replace(/<(\w+)>/g, (_, file) => join(folder, file)))) {
    if (name.startsWith("PG")) vi.stubEnv(name, value)
    else url.searchParams.append(name, value)
  }
  return postgresStore(url.href)
}

it.each([
  ["with", ""],
  ["with", "?sslmode=no-verify"],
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
  "sslmode=allow",
  "sslmode=prefer",
  "sslrootcert=<own>",
  "sslmode=require&sslrootcert=<own>",
  "sslmode=verify-ca&sslrootcert=<own>",
  "sslmode=verify-ca&sslrootcert=<bundle>",
  "sslmode=verify-full&sslrootcert=<own>&host=localhost",
  "PGSSLMODE=verify-full&PGSSLROOTCERT=<own>&host=localhost",
  "PGSSLMODE=disable&PGSSLROOTCERT=<other>&sslmode=verify-ca&sslrootcert=<own>",
  "PGSSLMODE=&PGSSLROOTCERT=",
])("a server with TLS is reached with %s", async (settings) => {
  const store = await open(storeWith(settings))
  const thread = await newThread(store)
  expect(await store.thread(thread.id)).toBeDefined()
})

it.each([
  ["sslmode=disable", "no encryption"],
  ["PGSSLMODE=disable", "no encryption"],
  ["sslmode=require", /self-signed certificate.*sslrootcert/],
  ["ssl=true", "self-signed certificate"],
  ["sslmode=verify-ca", "self-signed certificate"],
  ["PGSSLMODE=verify-full&host=localhost", "self-signed certificate"],
  ["sslrootcert=<other>", "self-signed certificate"],
  ["sslmode=require&PGSSLROOTCERT=<other>", "self-signed certificate"],
  ["sslmode=verify-ca&sslrootcert=<other>", "self-signed certificate"],
  ["sslmode=verify-full&sslrootcert=<own>", "does not match"],
  ["sslrootcert=system", "self-signed certificate"],
  ["sslmode=require&sslrootcert=system", "needs sslmode=verify-full"],
  ["sslmode=require&sslrootcert=<missing>", /missing as sslrootcert: ENOENT/],
  ["sslmode=verify-ca&sslrootcert=<empty>", "holds no certificate"],
  ["sslmode=verify_full", "sslmode must be one of"],
  ["PGSSLMODE=on", "PGSSLMODE must be one of"],
])("a server with TLS is not reached with %s", async (settings, reason) => {
  await expect(open(storeWith(settings))).rejects.toThrow(reason)
})

it.each([
  "sslmode=require",
  "sslmode=no-verify",
  "ssl=true",
  "PGSSLMODE=require",
  "PGSSLMODE=verify-ca&PGSSLROOTCERT=<own>",
])("a server without TLS is not reached with %s", (settings) =>
  expect(open(storeWith(settings, "without"))).rejects.toThrow("does not support TLS"),
)

it("the root certificate is ~/.postgresql/root.crt by default", async () => {
  cpSync(join(folder, "own"), join(folder, ".postgresql/root.crt"))
  await open(storeWith("sslmode=verify-ca"))
  cpSync(join(folder, "other"), join(folder, ".postgresql/root.crt"))
  await expect(open(storeWith("sslmode=require"))).rejects.toThrow("self-signed certificate")
})

it("an encrypted connection is made again after the server has restarted", async () => {
  const thread = await newThread(await open(postgresStore(servers.with.url)))
  await servers.with.restart({ crash: true })
  await expect(thread.append(turnRecords(thread.meta, "t2"))).resolves.toEqual([])
})

it("a cluster's own connections use TLS too", async () => {
  const store = storeWith("schema=cluster&sslmode=verify-full&host=localhost&PGSSLROOTCERT=<own>")
  const address = `127.0.0.1:${await freePort()}`
  const runtime = await openCluster({ store, address, model: scriptedModel(["Hello"]) })
  onTestFinished(() => runtime.close())
  const turn = await (await runtime.start()).send("Hi")
  expect((await turn.result()).text).toBe("Hello")
})
