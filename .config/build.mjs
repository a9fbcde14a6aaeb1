// Bundles each entry point into dist/. Shared code goes to chunks, so that every class exists once.
import { build } from "esbuild"

await build({
  entryPoints: {
    index: "src/index.ts",
    machines: "machines/index.ts",
    testing: "src/testing/index.ts",
    "app-server": "src/app-server/index.ts",
    cli: "src/cli/main.ts",
    "index-worker": "src/store/rollout/index-worker.ts",
  },
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  packages: "external",
  platform: "node",
  format: "esm",
  target: "node20",
  logLevel: "warning",
})
