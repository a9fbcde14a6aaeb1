import { defineConfig } from "vitest/config"
import { common } from "./vitest.config.ts"

export default defineConfig({
  test: {
    ...common,
    include: ["test/cluster/*.pg.ts"],
    fileParallelism: false,
    testTimeout: 180_000,
  },
})
