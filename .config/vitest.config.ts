import { mkdirSync } from "node:fs"
import { resolve } from "node:path"
import { defineConfig } from "vitest/config"

// Login shells and caches must not touch the home of whoever runs the tests.
const HOME = resolve("node_modules/.cache/test-home")
mkdirSync(HOME, { recursive: true })

export default defineConfig({
  test: { include: ["test/**/*.test.ts"], testTimeout: 30_000, hookTimeout: 30_000, env: { HOME } },
})
