// The turn of the in-process benchmark on PostgreSQL, beside release 0.1.0, which is taken from the git history.
import assert from "node:assert/strict"
import { execFileSync } from "node:child_process"
import { mkdirSync } from "node:fs"
import { join, resolve } from "node:path"
import { build } from "esbuild"
import { startPostgres } from "../cluster/postgres.ts"
import { Figures, timed } from "./harness.mjs"
import { ANSWER, OUTPUT } from "./in-process/turn.mjs"

const RELEASE = "13da05b"
const ROUNDS = 3
// Inside the checkout, where both sides find their dependencies.
const cache = resolve("node_modules/.cache/peers/release")
mkdirSync(cache, { recursive: true })
execFileSync("tar", ["-x", "-C", cache], {
  input: execFileSync("git", ["archive", RELEASE, "src", "machines", "package.json"], { maxBuffer: 2 ** 28 }),
})

async function runtimeOf(name, resolveDir, postgres) {
  const outfile = join(cache, `${name}.mjs`)
  const contents = 'export * from "./src/index.ts"; export { postgresStore } from "./src/store/postgres-store.ts"'
  const alias = { "@opentelemetry/core": "./node_modules/@opentelemetry/core/build/esm/index.js" }
  await build({
    stdin: { contents, resolveDir },
    outfile,
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    alias,
  })
  const { openRuntime, postgresStore, scriptedModel, tool } = await import(outfile)
  const script = ({ input }) => (input.at(-1).type === "message" ? { tool: "look" } : ANSWER)
  return openRuntime({
    store: postgresStore(postgres.url, { schema: postgres.freshSchema() }),
    model: scriptedModel(script, { keepRequests: false }),
    tools: { look: tool({ description: "Looks", run: () => OUTPUT }) },
  })
}

async function turnsASecond(runtime, threads, turns) {
  const started = await Promise.all(Array.from({ length: threads }, () => runtime.start()))
  async function converse(thread) {
    for (let turn = 0; turn < turns; turn++)
      assert.equal((await (await thread.send(`question ${turn}`)).result()).text, ANSWER)
  }
  return (1000 * threads * turns) / (await timed(() => Promise.all(started.map(converse))))
}

const postgres = await startPostgres()
try {
  const sides = {
    released: await runtimeOf("released", cache, postgres),
    now: await runtimeOf("now", resolve("."), postgres),
  }
  const figures = new Figures()
  for (const runtime of Object.values(sides)) await turnsASecond(runtime, 30, 10)
  for (let round = 0; round < ROUNDS; round++) {
    for (const [side, runtime] of Object.entries(sides)) {
      figures.note("1 thread", side, await turnsASecond(runtime, 1, 100))
      figures.note("100 threads", side, await turnsASecond(runtime, 100, 10))
    }
  }
  figures.print("Turns a second on PostgreSQL", ({ released, now }) => ({ "now / released": now / released }))
  await Promise.all(Object.values(sides).map((runtime) => runtime.close()))
} finally {
  await postgres.stop()
}
