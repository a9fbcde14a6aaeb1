// Bundles each entry point into dist/. Shared code goes to chunks, so that every class exists once.
import { readFileSync, writeFileSync } from "node:fs"
import { build } from "esbuild"
import "./build-inspect.mjs"

const { dependencies, imports } = JSON.parse(readFileSync("package.json", "utf8"))

const shared = {
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  platform: "node",
  format: "esm",
  target: "node20",
  logLevel: "warning",
}

await build({
  ...shared,
  entryPoints: {
    index: "src/index.ts",
    machines: "machines/index.ts",
    testing: "src/testing/index.ts",
    inspect: "src/inspect/index.ts",
    "app-server": "src/app-server/index.ts",
    "index-worker": "src/store/rollout/index-worker.ts",
  },
  packages: "external",
  external: Object.keys(imports),
})

// The command shares no class with anyone, and starts in half the time with its many-file libraries inside it.
const inlined = ["effect", "zod", "xstate", "@xstate/store", "uuid"]
await build({
  ...shared,
  entryPoints: { cli: "src/cli/main.ts" },
  chunkNames: "cli/[name]-[hash]",
  external: [...Object.keys(imports), ...Object.keys(dependencies).filter((name) => !inlined.includes(name))],
})
const licenceOf = (name) => readFileSync(`node_modules/${name}/${name === "uuid" ? "LICENSE.md" : "LICENSE"}`, "utf8")
writeFileSync("dist/cli/LICENSES.txt", inlined.map((name) => `${name}\n\n${licenceOf(name)}`).join("\n\n"))
