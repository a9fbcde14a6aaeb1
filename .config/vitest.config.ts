import { mkdirSync, readdirSync, readFileSync } from "node:fs"
import { resolve } from "node:path"
import { defineConfig } from "vitest/config"

// Login shells and caches must not touch the home of whoever runs the tests.
const HOME = resolve("node_modules/.cache/test-home")
mkdirSync(HOME, { recursive: true })

export const common = { root: resolve("."), testTimeout: 60_000, hookTimeout: 60_000, env: { HOME } }

// Files share their modules, to save loading them, unless they replace modules, timers or variables through `vi`.
const patching = readdirSync("test", { recursive: true, encoding: "utf8" })
  .map((name) => `test/${name}`)
  .filter((path) => path.endsWith(".test.ts") && /\bvi\./.test(readFileSync(path, "utf8")))

export default defineConfig({
  test: {
    maxWorkers: "100%",
    projects: [
      { test: { ...common, name: "shared", include: ["test/**/*.test.ts"], exclude: patching, isolate: false } },
      { test: { ...common, name: "isolated", include: patching } },
    ],
  },
})
