// Runners as real child processes, on loopback.
import { fork } from "node:child_process"
import { EventEmitter, once } from "node:events"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { build } from "esbuild"
import { SHARDS } from "../../src/cluster/sharding.ts"
import { freePort, type Postgres } from "./postgres.ts"

export const freeAddress = async () => `127.0.0.1:${await freePort()}`

/** Until the shards lie evenly on this many runners. Only one cluster may be running. */
export async function untilBalanced(postgres: Postgres, runners: number) {
  const locks =
    "SELECT count(*)::int AS held FROM pg_locks WHERE locktype = 'advisory' AND objid > 1000000 GROUP BY pid"
  for (;;) {
    const held = (await postgres.query(locks)).map((row) => Number(row.held))
    const total = held.reduce((sum, count) => sum + count, 0)
    const isEven = held.every((count) => count <= Math.ceil(SHARDS / runners))
    if (total === SHARDS && held.length === runners && isEven) return
    await setTimeout(50)
  }
}

/** Bundled, so that each of many starts is quick. The bundle lies where it finds the packages. */
async function bundle(entry: string) {
  const name = entry
    .split("/")
    .at(-1)!
    .replace(/\.\w+$/, "")
  const outdir = join(import.meta.dirname, "../../node_modules/.cache/threadloom", name)
  const how = { bundle: true, splitting: true, platform: "node", format: "esm", packages: "external" } as const
  await build({ ...how, entryPoints: { main: entry }, outdir, outExtension: { ".js": ".mjs" } })
  return join(outdir, "main.mjs")
}

export type Runner = Awaited<ReturnType<Awaited<ReturnType<typeof runnersOf>>["start"]>>

/** `entry` is a program that calls `obey`. */
export async function runnersOf(entry: string, input: object) {
  const file = await bundle(entry)
  const children = new Set<ReturnType<typeof fork>>()

  async function start(more: object = {}) {
    const address = await freeAddress()
    const child = fork(file, [JSON.stringify({ address, ...input, ...more })], { execArgv: ["--expose-gc"] })
    const exited = once(child, "exit")
    const answers = new EventEmitter()
    let asked = 0
    children.add(child)
    child.on("message", ([id, answer]: [number, unknown]) => answers.emit(String(id), answer))
    child.on("exit", (code, signal) => {
      children.delete(child)
      if (answers.listenerCount("error") > 0) answers.emit("error", new Error(`a runner ended: ${signal ?? code}`))
    })
    await once(answers, "0")
    return {
      address,
      async ask(order: string, ...args: unknown[]): Promise<never> {
        child.send([++asked, order, args])
        return (await once(answers, String(asked)))[0] as never
      },
      signal: (name: NodeJS.Signals) => void child.kill(name),
      async kill() {
        child.kill("SIGKILL")
        await exited
      },
    }
  }

  async function stop() {
    await Promise.all([...children].filter((child) => child.kill("SIGKILL")).map((child) => once(child, "exit")))
  }
  return { start, stop }
}
