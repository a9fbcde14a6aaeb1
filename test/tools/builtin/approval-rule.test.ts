import { readdirSync } from "node:fs"
import { describe, expect, it } from "vitest"
import { applyPatchTool, execCommandTool, requestPermissionsTool } from "../../../src/index.ts"
import { accept, decline, threadWith } from "./support.ts"

const tools = { exec_command: execCommandTool(), apply_patch: applyPatchTool(), ask: requestPermissionsTool() }

describe.each([
  ["command", { tool: "exec_command", input: { cmd: "touch made", login: false } }],
  ["patch", { tool: "apply_patch", input: { input: "*** Begin Patch\n*** Add File: made\n+x\n*** End Patch" } }],
])("a %s", (_, call) => {
  it.each([
    ["read-only", "untrusted"],
    ["read-only", "on-request"],
    ["workspace-write", "untrusted"],
    ["workspace-write", "on-request"],
    ["danger-full-access", "untrusted"],
  ])("under %s and %s runs only once it is accepted", async (sandbox, approvalPolicy) => {
    const { cwd, run } = await threadWith(tools, [call, call], { sandbox, approvalPolicy })
    const answers = [decline(), accept()]
    const { items } = await run(() => {
      expect(readdirSync(cwd)).toEqual([])
      return answers.shift()
    })
    expect(items.map(({ status }) => status)).toEqual(["declined", "completed"])
    expect(readdirSync(cwd)).toEqual(["made"])
  })

  it.each(["read-only", "workspace-write"])("under %s and never is refused", async (sandbox) => {
    const { cwd, run } = await threadWith(tools, [call], { sandbox, approvalPolicy: "never" })
    expect(await run(accept)).toMatchObject({
      waiters: [],
      items: [{ status: "declined" }],
      outputs: [expect.stringContaining(`refused: under the ${sandbox} policy`)],
    })
    expect(readdirSync(cwd)).toEqual([])
  })

  it.each(["on-request", "never"])("under danger-full-access and %s runs unasked", async (approvalPolicy) => {
    const { cwd, run } = await threadWith(tools, [call], { approvalPolicy })
    expect((await run(decline)).waiters).toEqual([])
    expect(readdirSync(cwd)).toEqual(["made"])
  })

  it("is asked about under the default settings", async () => {
    const { cwd, run } = await threadWith(tools, [call], { sandbox: undefined, approvalPolicy: undefined })
    expect((await run(decline)).waiters).toHaveLength(1)
    expect(readdirSync(cwd)).toEqual([])
  })

  it("is still asked about after a grant of permissions", async () => {
    const request = { tool: "ask", input: { permissions: { file_system: { write: ["."] } } } }
    const { cwd, run } = await threadWith(tools, [request, call], {
      sandbox: "read-only",
      approvalPolicy: "on-request",
    })
    const { waiters } = await run(({ permissions }) => (permissions ? { permissions } : decline()))
    expect(waiters.map(({ kind }) => kind)).toEqual(["permissions", "approval"])
    expect(readdirSync(cwd)).toEqual([])
  })
})
