import { defineConfig } from "vitest/config"
import base from "./vitest.config.ts"

export default defineConfig({
  test: {
    ...base.test,
    include: ["test/lifecycle/*.long.ts", "test/lifecycle/interleavings.test.ts"],
    maxWorkers: 2,
    env: { ...base.test?.env, SCHEDULES: process.env.SCHEDULES ?? "1000" },
  },
})
