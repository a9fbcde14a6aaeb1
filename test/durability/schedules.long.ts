import { join } from "node:path"
import { expect, it } from "vitest"
import { sqliteStore } from "../../src/index.ts"
import { folder } from "../support/runtime.ts"
import { fireEachOnce } from "./schedules.ts"

it(
  "three processes that are killed at random fire each of 1,000 due times once",
  { timeout: 300_000 },
  async ({ annotate }) => {
    const file = join(folder(), "threads.db")
    const kills = await fireEachOnce(sqliteStore(file), { file }, 1000)

    await annotate(`${kills} kills`)
    expect(kills).toBeGreaterThan(5)
  },
)
