import { defineConfig } from "vitest/config"

export default defineConfig({
  test: {
    include: ["test/package/*.package.ts"],
    globalSetup: "test/package/sources.ts",
    fileParallelism: false,
    testTimeout: 180_000,
    // Long enough to compile better-sqlite3 twice, should the registry have a newer one than the lock file.
    hookTimeout: 900_000,
  },
})
