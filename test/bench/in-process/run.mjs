// The same turn in Threadloom, in two other durable runtimes, and on bare SQLite. Prints medians and ratios of one run.
// usage: run.mjs [--runs 3] [--only one,one-flushed,disk-random,...] [--sides threadloom,pi-durable,langgraph,floor]
// The peers need Node 22 or later: set BENCH_NODE to such a program if this one is older.
import { execFileSync } from "node:child_process"
import { copyFileSync, existsSync, mkdirSync, writeFileSync } from "node:fs"
import { join, resolve } from "node:path"
import { parseArgs } from "node:util"
import { build } from "esbuild"

const { values: flags } = parseArgs({
  options: {
    runs: { type: "string", default: "3" },
    only: { type: "string", default: "one,one-flushed,hundred,hundred-flushed,long,disk,disk-random,idle" },
    sides: { type: "string", default: "threadloom,pi-durable,langgraph,floor" },
  },
})
const node = process.env.BENCH_NODE ?? process.execPath
const version = execFileSync(node, ["-p", "process.versions.node"], { encoding: "utf8" }).trim()
if (Number.parseInt(version) < 22) {
  console.error(`The peers need Node 22 or later, not ${version}. Set BENCH_NODE to such a program.`)
  process.exit(1)
}

// Every side that uses better-sqlite3 gets the same build of it.
const dependencies = {
  "@earendil-works/pi-durable": "1.6.1",
  "@langchain/core": "1.5.1",
  "@langchain/langgraph": "1.7.5",
  "@langchain/langgraph-checkpoint-sqlite": "1.0.4",
  "better-sqlite3": "13.2.0",
}
// Inside the checkout, where Threadloom's side finds its other dependencies.
const cache = resolve("node_modules/.cache/peers/in-process")
if (!existsSync(join(cache, "package-lock.json"))) {
  mkdirSync(cache, { recursive: true })
  writeFileSync(
    join(cache, "package.json"),
    JSON.stringify({ dependencies, overrides: { "better-sqlite3": "$better-sqlite3" } }),
  )
  execFileSync("npm", ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"], {
    cwd: cache,
    stdio: "inherit",
  })
}

const here = import.meta.dirname
for (const name of ["turn", "pi-durable", "langgraph", "floor"])
  copyFileSync(join(here, `${name}.mjs`), join(cache, `${name}.mjs`))
await build({
  entryPoints: [join(here, "threadloom.mjs")],
  outfile: join(cache, "threadloom.mjs"),
  bundle: true,
  packages: "external",
  platform: "node",
  format: "esm",
  target: "node22",
})

// LangGraph stores the whole conversation at each step: 1,010 turns take it minutes and gigabytes.
const skips = (side, workload) => side === "langgraph" && /^(long|disk)/.test(workload)
const samples = {}
for (const workload of flags.only.split(",")) {
  for (let run = 0; run < Number(flags.runs); run++) {
    for (const side of flags.sides.split(",").filter((name) => !skips(name, workload))) {
      const args = ["--expose-gc", "--no-warnings", join(here, "workloads.mjs"), join(cache, `${side}.mjs`), workload]
      const env = { ...process.env, BENCH_RANDOM_OUTPUT: workload.endsWith("-random") ? "1" : "" }
      for (const [figure, value] of Object.entries(JSON.parse(execFileSync(node, args, { encoding: "utf8", env })))) {
        ;((samples[figure] ??= {})[side] ??= []).push(value)
      }
    }
  }
}

const rounded = (value) => Number(value.toPrecision(3))
const table = {}
for (const [figure, bySide] of Object.entries(samples)) {
  const row = (table[figure] = {})
  for (const [side, list] of Object.entries(bySide))
    row[side] = rounded(list.toSorted((a, b) => a - b)[list.length >> 1])
  const better = Math.max(row["pi-durable"] ?? 0, row.langgraph ?? 0)
  if (figure.startsWith("turns a second") && better && row.threadloom)
    row["times the better peer"] = rounded(row.threadloom / better)
}
console.log(`In process, on Node ${version}`)
console.table(table)
