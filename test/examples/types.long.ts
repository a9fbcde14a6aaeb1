// The programs in types/ are only compiled. Each `@ts-expect-error` in them marks a mistake that must be caught.
import { spawnSync } from "node:child_process"
import { expect, it } from "vitest"

it("workflows are typed from input to output with no cast, and programs for 0.1.0 still compile", () => {
  const args = ["node_modules/typescript/bin/tsc", "--pretty", "false", "-p", "test/examples/types"]

  expect(spawnSync(process.execPath, args, { encoding: "utf8" })).toMatchObject({ stdout: "", stderr: "", status: 0 })
})
