// The built package as a host has it, who has installed none of the optional peers.
import { execFile } from "node:child_process"
import { cpSync, mkdirSync, symlinkSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import { promisify } from "node:util"
import { expect, it } from "vitest"
import lock from "../../package-lock.json" with { type: "json" }
import manifest from "../../package.json" with { type: "json" }
import { postgresStore } from "../../src/store/postgres-store.ts"
import { newThread, open, scratch } from "../store/support.ts"
import { usePostgres } from "./store-support.ts"

const { freshUrl } = usePostgres()
const PEERS = ["@effect/sql-pg", "@effect/platform-node-shared"]

const REQUIRED = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }).filter(
  (name) => !PEERS.includes(name),
)

function install(packages = REQUIRED) {
  const host = scratch()
  const own = join(host, "node_modules", "threadloom")
  for (const name of ["dist", "package.json"]) cpSync(name, join(own, name), { recursive: true })
  for (const name of packages) {
    const link = join(host, "node_modules", name)
    mkdirSync(dirname(link), { recursive: true })
    symlinkSync(resolve("node_modules", name), link)
  }
  const node = async (...args) =>
    (await promisify(execFile)(process.execPath, args, { cwd: host, env: { HOME: host } })).stdout.trim()
  return {
    program: (source) => node("--input-type=module", "--eval", source),
    command: (...args) => node(join(own, "dist", "cli.js"), ...args),
  }
}

const openingOf = (url) => `
  import { openRuntime } from "threadloom"
  import { postgresStore } from "threadloom/cluster"
  try {
    await (await openRuntime({ store: postgresStore(${JSON.stringify(url)}) })).close()
    console.log("opened")
  } catch (error) {
    console.log(error._tag, error.message)
  }`

it.each(PEERS)("installing Threadloom does not bring %s", (name) => {
  expect(manifest.peerDependenciesMeta[name]).toEqual({ optional: true })
  expect(lock.packages[`node_modules/${name}`].dev).toBe(true)
})

it("a host runs turns on SQLite without them, even if it imports the cluster's entry point", async () => {
  const source = `
    import { openRuntime, scriptedModel, sqliteStore } from "threadloom"
    import "threadloom/app-server"
    import "threadloom/cluster"
    const runtime = await openRuntime({ store: sqliteStore("threads.db"), model: scriptedModel(["Hello"]) })
    const turn = await (await runtime.start()).send("Hi")
    console.log((await turn.result()).text)
    await runtime.close()`
  expect(await install().program(source)).toBe("Hello")
})

it("the PostgreSQL store says what to install, and that is enough", async () => {
  const opening = openingOf(freshUrl())
  const advice = `npm install --save-exact @effect/sql-pg@${manifest.peerDependencies["@effect/sql-pg"]}`
  expect((await install().program(opening)).split(/ the store .* Run: /)).toEqual(["StoreFailed", advice])
  expect(await install([...REQUIRED, "@effect/sql-pg"]).program(opening)).toBe("opened")
})

it("so does a cluster", async () => {
  const opening = openingOf(freshUrl())
    .replace("{ postgresStore }", "{ openCluster, postgresStore }")
    .replace("await openRuntime", "await openCluster")
  expect(await install().program(opening)).toMatch(
    /npm install --save-exact @effect\/sql-pg@\S+ @effect\/platform-node-shared@/,
  )
  expect(await install([...REQUIRED, ...PEERS]).program(opening)).toBe("opened")
})

it("the command reaches PostgreSQL with no peer, and no effect but its own", async () => {
  const url = freshUrl()
  const { id } = await newThread(await open(postgresStore(url)))
  const { command } = install(REQUIRED.filter((name) => name !== "effect"))
  expect(await command("list", "--db", url)).toContain(id)
})
