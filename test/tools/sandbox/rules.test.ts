// When a runtime with a sandbox asks, and what it has the sandbox enforce. test/sandbox has the real one.
import * as fs from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import * as loom from "../../../src/index.ts"
import { withinAccess } from "../../../src/history/context/access.ts"
import { parsePatch } from "../../../src/tools/patch/parse.ts"
import { planPatch } from "../../../src/tools/patch/plan.ts"
import { writePlan } from "../../../src/tools/patch/write.ts"
import { putRollout, jsonl } from "../../store/support.ts"
import { accept, decline, directory, threadWith } from "../builtin/support.ts"

const tools = {
  exec_command: loom.execCommandTool(),
  apply_patch: loom.applyPatchTool(),
  request_permissions: loom.requestPermissionsTool(),
}
const exec = (more = {}) => ({ tool: "exec_command", input: { cmd: 'echo "${CONFINED:-free}"', ...more } })
const ESCALATED = { sandbox_permissions: "require_escalated", justification: "It needs the network." }
const framed = (text) => `*** Begin Patch\n${text}\n*** End Patch`
const patch = (text) => ({ tool: "apply_patch", input: { input: framed(text) } })
const add = (path) => patch(`*** Add File: ${path}\n+x`)

/** It enforces nothing, and marks the commands that it was given. */
function marking(own = {}) {
  const policies = []
  const wrap = (command, policy) => (
    policies.push(policy),
    { ...command, env: { ...command.env, CONFINED: "confined" } }
  )
  return { ...own, policies, check: () => Promise.resolve(), wrap }
}

const confined = (calls, settings = {}, options = {}) =>
  threadWith(
    tools,
    calls,
    { sandbox: "workspace-write", approvalPolicy: "on-request", ...settings },
    { sandbox: marking(), ...options },
  )

describe("a command", () => {
  it.each([
    ["read-only", "on-request", {}, [], "confined\n"],
    ["workspace-write", "never", {}, [], "confined\n"],
    ["workspace-write", "untrusted", {}, [null], "confined\n"],
    ["workspace-write", "on-request", ESCALATED, ["It needs the network."], "free\n"],
    ["read-only", "on-request", { ...ESCALATED, justification: null }, ["It would run outside the sandbox."], "free\n"],
    ["read-only", "untrusted", ESCALATED, ["It needs the network. It would run outside the sandbox."], "free\n"],
    ["workspace-write", "never", ESCALATED, [], null],
    ["danger-full-access", "on-request", ESCALATED, [], "free\n"],
  ])("under %s and %s, with %j, asks %j and prints %j", async (sandbox, approvalPolicy, more, reasons, printed) => {
    const { waiters, items } = await (await confined([exec(more)], { sandbox, approvalPolicy })).run(accept)
    expect([waiters.map(({ reason }) => reason), items[0].aggregatedOutput]).toEqual([reasons, printed])
  })

  it("that was accepted for the session in the sandbox asks again to leave it", async () => {
    const { run } = await confined([exec(), exec(), exec(ESCALATED)], { approvalPolicy: "untrusted" })
    const { waiters } = await run(() => ({ decision: "acceptForSession" }))
    expect(waiters.map(({ input }) => input.sandbox_permissions)).toEqual([undefined, "require_escalated"])
  })

  it("asks while only a log from elsewhere names its folder", async () => {
    const [home, cwd, id] = [directory(), directory(), "01990000-0000-7000-8000-000000000001"]
    const timestamp = "2026-01-02T03:04:05.000Z"
    const payload = { id, timestamp, cwd, originator: "other", cli_version: "1", source: "cli" }
    const said = { timestamp, type: "event_msg", payload: { type: "user_message", message: "Hello" } }
    putRollout(home, id, jsonl([{ timestamp, type: "session_meta", payload }, said]))
    const { runtime } = await confined([exec(), "Done", exec()], {}, { store: loom.rolloutStore(home) })
    const thread = await runtime.resume(id)
    const asks = async () => {
      for await (const event of (await thread.send("Go")).events()) {
        if (event.type === "waiter.opened") return runtime.answer(event.waiter.id, decline()).then(() => true)
      }
      return false
    }
    expect(await asks()).toBe(true)
    await expect.poll(async () => (await runtime.read(id)).status.type).toBe("idle")
    await thread.configure({ cwd })
    expect(await asks()).toBe(false)
  })

  it("gets no path and no network from a log alone", () => {
    const most = { sandbox: "workspace-write", approvalPolicy: "never", tools: null, cwd: "/a", readable: ["/given"] }
    const wish = { ...most, readable: ["/", "/given"], writable: ["/"], network: true, projectDocs: true }
    expect(withinAccess(wish, most)).toEqual({ ...most, writable: [], network: false, projectDocs: false })
  })
})

describe("a patch", () => {
  function beside() {
    const base = directory()
    for (const folder of ["work/.git", "work/nested", "other"]) fs.mkdirSync(join(base, folder), { recursive: true })
    fs.writeFileSync(join(base, "other/secret"), "the secret\n")
    fs.writeFileSync(join(base, "work/kept"), "kept\n")
    fs.symlinkSync("../other", join(base, "work/link"))
    return { cwd: join(base, "work"), other: join(base, "other") }
  }

  it("in a writable folder is applied unasked", async () => {
    const { cwd, other } = beside()
    const { waiters } = await (await confined([add("a/b"), add("link/c")], { cwd, writable: [other] })).run(decline)
    expect([waiters, fs.existsSync(join(cwd, "a/b")), fs.existsSync(join(other, "c"))]).toEqual([[], true, true])
  })

  it.each([
    ["beside the folder", add("../other/new"), {}],
    ["through a link", add("link/new"), {}],
    ["that moves a file out", patch("*** Update File: kept\n*** Move to: ../other/new"), {}],
    ["that moves a file in", patch("*** Update File: link/secret\n*** Move to: new"), {}],
    ["of .git", add(".git/hooks/pre-commit"), {}],
    ["that makes a .git", add("nested/.git/config"), {}],
    ["under read-only", add("new"), { sandbox: "read-only" }],
  ])("%s asks, and is refused under never", async (_, call, settings) => {
    const { cwd, other } = beside()
    const asked = await (await confined([call], { cwd, ...settings })).run(decline)
    expect(asked.waiters).toMatchObject([{ reason: expect.stringContaining("The sandbox does not let it write") }])
    const refused = await (await confined([call], { cwd, ...settings, approvalPolicy: "never" })).run(accept)
    expect(refused).toMatchObject({ waiters: [], outputs: [expect.stringContaining("was refused")] })
    expect([fs.readdirSync(other), fs.existsSync(join(cwd, "new"))]).toEqual([["secret"], false])
  })

  it.each(["never", "on-request"])(
    "that fails under %s does not tell what is in a file outside",
    async (approvalPolicy) => {
      const guess = (line) => patch(`*** Update File: link/secret\n@@\n-${line}\n+x\n*** Delete File: missing`)
      const { outputs } = await (
        await confined([guess("the secret"), guess("none")], { cwd: beside().cwd, approvalPolicy })
      ).run()
      expect(outputs).toEqual([expect.stringContaining("lies outside the sandbox"), outputs[0]])
    },
  )

  it("of the store's own folder asks", async () => {
    const { cwd } = beside()
    const store = loom.rolloutStore(join(cwd, "threads"))
    expect((await (await confined([add("threads/x")], { cwd }, { store })).run(decline)).waiters).toHaveLength(1)
  })

  it("may write what was granted, which is shown with its links resolved", async () => {
    const { cwd, other } = beside()
    const request = { tool: "request_permissions", input: { permissions: { file_system: { write: ["link"] } } } }
    const { run } = await confined([request, add("link/new")], { cwd, sandbox: "read-only" })
    const { waiters } = await run(({ permissions }) => ({ permissions }))
    expect(waiters).toMatchObject([{ permissions: { fileSystem: { write: [other] } } }])
    expect(fs.readdirSync(other)).toEqual(["new", "secret"])
  })

  it.runIf(process.platform === "linux")(
    "does not follow a link that a command makes while it is written",
    async () => {
      const { cwd, other } = beside()
      const plan = await planPatch(parsePatch(framed("*** Add File: nested/new\n+x")), cwd)
      fs.rmdirSync(join(cwd, "nested"))
      fs.symlinkSync(other, join(cwd, "nested"))
      const call = { signal: new AbortController().signal, recordPatch: () => Promise.resolve() }
      await expect(writePlan(plan, call)).rejects.toThrow(/replaced by a link; no file was changed/)
      expect(fs.readdirSync(other)).toEqual(["secret"])
    },
  )
})

describe("a sandbox that does not work", () => {
  const broken = (errors) => ({
    sandbox: loom.bubblewrapSandbox({ program: "/nowhere/bwrap" }),
    onError: (error) => errors.push(error.message),
  })

  it("is reported once, and each command and patch asks", async () => {
    const errors = []
    const { waiters, of } = await (await confined([exec(), add("new"), exec()], {}, broken(errors))).run(decline)
    expect(waiters).toHaveLength(3)
    expect(errors).toEqual([
      expect.stringMatching(/^the sandbox does not work, so commands and patches need approval: ./),
    ])
    expect(of("warning").map(({ message }) => message)).toEqual(errors)
  })

  it("fails a workflow's exec, which cannot ask", async () => {
    const tasks = { build: loom.workflow({ run: (_, { exec }) => exec("make", "touch made") }) }
    const { thread, cwd } = await confined([], {}, { ...broken([]), tasks })
    const { error } = await (await thread.run("build")).result()
    expect([error.message, fs.readdirSync(cwd)]).toEqual([expect.stringContaining("the sandbox does not work"), []])
  })
})

it("a mode in the place of the sandbox is refused with advice", () =>
  expect(confined([], {}, { sandbox: "read-only" })).rejects.toThrow(/invalid sandbox: .*defaults\.sandbox/))

it("a sandbox is given the thread's paths, the outermost first, and a sub-agent's are its parent's", async () => {
  const [cwd, shared] = [directory(), directory()]
  const sandbox = marking({ readable: [shared], hidden: [join(cwd, "etc/keys"), "/elsewhere"] })
  const model = loom.scriptedModel(({ input }) => (input.some(({ output }) => output) ? "Done" : exec()))
  const tasks = { delegate: loom.workflow({ run: (_, { agent }) => agent("child", "Go") }) }
  const { thread } = await confined([], { cwd, network: true }, { sandbox, model, tasks })
  await (await thread.run("delegate")).result()
  const entries = { [cwd]: "write", [shared]: "read", [`${cwd}/.git`]: "read", [`${cwd}/etc`]: "write" }
  const paths = Object.entries({ ...entries, [`${cwd}/etc/keys`]: "none" }).map(([path, access]) => ({ path, access }))
  const [{ paths: given, network }] = sandbox.policies
  expect([given.filter(({ path }) => path !== fs.realpathSync(homedir())), network]).toEqual([
    [{ path: "/elsewhere", access: "none" }, ...paths],
    true,
  ])
})

it("a path that begins with ~ is refused", () => {
  expect(() => loom.bubblewrapSandbox({ hidden: ["~/.ssh"] })).toThrow(/only a shell expands/)
})
