// Bundles each entry point into dist/. Shared code goes to chunks, so that every class exists once.
import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { build } from "esbuild"
import "./build-inspect.mjs"

const { dependencies, peerDependencies, imports } = JSON.parse(readFileSync("package.json", "utf8"))

const shared = {
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  platform: "node",
  format: "esm",
  target: "node20",
  logLevel: "warning",
  metafile: true,
  // Only its `traceparent` parser is used, so that is bundled. As a dependency it takes 11 MB, and 30 ms to load.
  alias: { "@opentelemetry/core": "./node_modules/@opentelemetry/core/build/esm/index.js" },
}

const library = await build({
  ...shared,
  entryPoints: {
    index: "src/index.ts",
    machines: "machines/index.ts",
    testing: "src/testing/index.ts",
    inspect: "src/inspect/index.ts",
    "app-server": "src/app-server/index.ts",
    chat: "src/chat/index.ts",
    cluster: "src/cluster/index.ts",
    effect: "src/effect/index.ts",
  },
  packages: "external",
  external: Object.keys(imports),
})

// The command and the index worker share no class with anyone, and start in half the time with the libraries that they
// always need inside them.
const inlined = [
  "effect",
  "zod",
  "xstate",
  "@xstate/store",
  "@opentelemetry/api",
  "uuid",
  "async-lock",
  "commander",
  "smol-toml",
  "env-paths",
  "fzstd",
  "diff",
  "@cfworker/json-schema",
  "eventsource-parser",
  "sql-template-tag",
  // Left outside, these would load a second effect. Only a postgres:// URL has them evaluated.
  "@effect/sql-pg",
  "@effect/platform-node-shared",
]
const packages = Object.keys({ ...dependencies, ...peerDependencies })
const standalone = {
  ...shared,
  external: [...Object.keys(imports), ...packages.filter((name) => !inlined.includes(name))],
  minifyWhitespace: true,
  lineLimit: 200,
}

/** An `import` of a built-in module reads all its exports, and so loads the parts that Node would leave until needed. */
const lazyBuiltins = {
  name: "lazy-builtins",
  setup(build) {
    build.onResolve({ filter: /^node:/ }, ({ path }) => ({ path, namespace: "builtin" }))
    build.onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule("${path}")`,
    }))
  },
}

const built = await Promise.all([
  build({ ...standalone, entryPoints: { cli: "src/cli/launcher.ts" }, splitting: false, plugins: [lazyBuiltins] }),
  // One script, which the launcher runs with a code cache. A module behind `import()` is still evaluated only when it is
  // needed. A cached script cannot import, so packages are required: inline an ES module that has a default export.
  build({
    ...standalone,
    entryPoints: { "cli/main": "src/cli/main.ts" },
    outExtension: { ".js": ".cjs" },
    format: "cjs",
    splitting: false,
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "importMetaUrl" },
  }),
  build({
    ...standalone,
    entryPoints: ["src/store/rollout/index-worker.ts"],
    // For the inlined packages that are CommonJS.
    banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
  }),
])

const outputs = [library, ...built].flatMap(({ metafile }) => Object.values(metafile.outputs))
const inputs = outputs.flatMap((output) => Object.keys(output.inputs))
const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []))
const licences = [...folders].sort().map((folder) => {
  const { name, license, author } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"))
  const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry))
  return `${name}\n\n${file ? readFileSync(`${folder}/${file}`, "utf8") : `${license}, by ${author.name ?? author}`}`
})
writeFileSync("dist/cli/LICENSES.txt", licences.join("\n\n"))
