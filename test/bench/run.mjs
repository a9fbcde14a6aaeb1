// Runs the benchmarks that are named, or all of them, one after another. docs/performance.md says what each measures.
import { execFileSync } from "node:child_process"
import { join } from "node:path"

const BENCHMARKS = {
  wire: "wire.mjs",
  "in-process": "in-process/run.mjs",
  scale: "scale.mjs",
  threads: "threads.mjs",
  workflows: "workflows.mjs",
  postgres: "postgres.mjs",
  kit: "kit.mjs",
  cluster: "cluster.mjs",
  "cluster-events": "cluster-events.mjs",
}

const [name, ...flags] = process.argv.slice(2)
if (name !== undefined && !Object.hasOwn(BENCHMARKS, name)) {
  console.error(`usage: npm run bench -- [${Object.keys(BENCHMARKS).join(" | ")}] [its flags]`)
  process.exit(2)
}
for (const file of name ? [BENCHMARKS[name]] : Object.values(BENCHMARKS)) {
  // These share the helpers of the cluster's tests, which are TypeScript.
  const loader = /^(cluster|workflows|postgres)/.test(file) ? ["--import=tsx"] : []
  execFileSync(process.execPath, ["--expose-gc", ...loader, join(import.meta.dirname, file), ...flags], {
    stdio: "inherit",
  })
}
