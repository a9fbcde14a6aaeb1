import { execFileSync } from "node:child_process"
import { expect, it } from "vitest"

it("the example of docs/builtin-tools.md runs", () => {
  const printed = execFileSync(process.execPath, ["--import=tsx", "docs/examples/builtin-tools.ts"]).toString()
  expect(printed).toBe("Approving apply_patch\nApproving exec_command\nIt printed Hello\n")
})
