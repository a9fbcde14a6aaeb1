// Every later release must open whole what an earlier one wrote.
import { cpSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import manifest from "../../package.json" with { type: "json" }
import { checkRelease } from "./release/check.ts"
import { RELEASES, releases } from "./release/files.ts"
import { rolloutStore, scratch, sqliteStore } from "./support.ts"

it("this version has its fixtures, from test/store/release/write.ts", () => {
  expect(releases()).toContain(manifest.version)
})

describe.each(releases())("release %s", (version) => {
  describe.each([
    ["sqlite", "threads.sqlite", sqliteStore],
    ["rollout", "home", rolloutStore],
  ])("its %s store", (kind, name, storeAt) => {
    checkRelease(version, kind, (options) => {
      const place = join(scratch(), name)
      cpSync(join(RELEASES, version, name), place, { recursive: true })
      return { store: storeAt(place, options), place }
    })
  })
})
