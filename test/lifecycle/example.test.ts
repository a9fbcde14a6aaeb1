import { spawnSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { expect, it } from "vitest"

it("the example of docs/testing.md finds the tool that ignores cancellation", () => {
  const input = readFileSync("docs/examples/lifecycle.ts", "utf8")
  const { status, stdout } = spawnSync(process.execPath, ["--input-type=module"], { input, env: {}, encoding: "utf8" })

  expect(status).toBe(1)
  expect(stdout).toContain("the tool ignores cancellation: it was still running 50 ms after its turn was stopped")
  expect(readFileSync("docs/testing.md", "utf8")).toContain(input)
})
