import { defineConfig } from "vitest/config"

export default defineConfig({
  test: {
    include: ["test/browser/*.browser.ts"],
    fileParallelism: false,
    testTimeout: 90_000,
    hookTimeout: 90_000,
    expect: { poll: { timeout: 20_000, interval: 50 } },
  },
})
