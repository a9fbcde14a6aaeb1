import { defineConfig } from "vitest/config"

export default defineConfig({
  test: { include: ["test/providers/*.provider.ts"], reporters: "verbose", testTimeout: 600_000, hookTimeout: 120_000 },
})
