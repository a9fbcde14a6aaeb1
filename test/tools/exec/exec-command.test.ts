import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import fc from "fast-check"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { execCommandTool } from "../../../src/index.ts"
import { ClippedText } from "../../../src/tools/exec/clipped-text.ts"
import { accept, decline, directory, isRunning, threadWith } from "../builtin/support.ts"

const exec = (cmd, more = {}) => ({ tool: "exec_command", input: { cmd, ...more } })
const shell = (responses, settings = {}, options = {}) =>
  threadWith({ exec_command: execCommandTool(options) }, responses, settings)
const gone = (pid) => expect.poll(() => isRunning(pid), { timeout: 10_000 }).toBe(false)

/** Prints the id of a grandchild that ignores SIGTERM, and waits for it. */
const STUBBORN = "trap '' TERM; sleep 600 & echo $!; wait"

describe("a command", () => {
  it("streams its output, and is shown as an item", async () => {
    const { cwd, run } = await shell([exec("pwd", { workdir: "a b" })])
    mkdirSync(join(cwd, "a b"))
    const { items, outputs, of } = await run()
    const printed = `${cwd}/a b\n`
    expect(of("item.started").at(1).item).toMatchObject({ source: "agent", status: "inProgress", processId: null })
    expect(of("item.delta").filter(({ kind }) => kind === "commandOutput")).toMatchObject([{ delta: printed }])
    expect(items).toMatchObject([
      {
        type: "commandExecution",
        command: expect.stringMatching(/sh -c pwd$/),
        cwd: `${cwd}/a b`,
        source: "unifiedExecStartup",
        status: "completed",
        aggregatedOutput: printed,
        exitCode: 0,
      },
    ])
    expect(outputs[0]).toContain(printed)
  })

  it.each([
    ["an exit code", exec("echo oops >&2; exit 3"), 3, /code 3.*oops/s],
    ["a signal", exec("kill -9 $$"), 137, /code 137/],
    ["a missing directory", exec("true", { workdir: "nowhere" }), -1, /there is no directory .*nowhere/],
    ["a null byte", exec("echo \0"), -1, /could not be started/],
    ["its own deadline", exec("sleep 600", { timeout_ms: 20 }), 124, /ran out of time/],
  ])("fails on %s, and the turn goes on", async (_, call, exitCode, told) => {
    const { status, items, outputs } = await (await shell([call])).run()
    expect({ status, items }).toMatchObject({ status: "completed", items: [{ status: "failed", exitCode }] })
    expect(outputs[0]).toMatch(told)
  })

  it("cannot ask for more time than the host allows", async () => {
    const { run } = await shell([exec("sleep 600", { timeout_ms: 1e12 })], {}, { timeoutMs: 20 })
    expect((await run()).items).toMatchObject([{ exitCode: 124 }])
  })

  it("runs beside the others of its response, without a warning from Node", async () => {
    const warned = vi.fn()
    process.on("warning", warned)
    onTestFinished(() => void process.off("warning", warned))
    const meet = (n) => exec(`touch ${n}; until [ $(ls | wc -l) -eq 12 ]; do sleep 0.05; done`)
    const { items } = await (await shell([Array.from({ length: 12 }, (_, n) => meet(n))])).run()
    expect(items.map(({ exitCode }) => exitCode)).toEqual(Array(12).fill(0))
    expect(warned).not.toHaveBeenCalled()
  })

  it("is not run on bad arguments", async () => {
    const { items, outputs } = await (await shell([{ tool: "exec_command", input: { cmd: 7 } }])).run()
    expect(items).toEqual([])
    expect(outputs[0]).toMatch(/cmd: .*expected string/)
  })

  it("gets no input, and may print bytes that are not text", async () => {
    const { run } = await shell([exec(String.raw`cat; printf "shown \377"`)])
    expect((await run()).items[0].aggregatedOutput).toBe("shown \ufffd")
  })

  it("may print a gigabyte without exhausting memory", async () => {
    const { run } = await shell([exec("echo first; yes | head -c 1073741824; echo last")])
    const peakBeforeKb = process.resourceUsage().maxRSS
    const [item] = (await run()).items
    expect(item.aggregatedOutput).toMatch(/^first\n[y\n]+\[1073701835 characters left out\][y\n]+last\n$/)
    expect(process.resourceUsage().maxRSS - peakBeforeKb).toBeLessThan(200_000)
  })

  it("refuses a bad option by name", () => {
    expect(() => execCommandTool({ timeoutMs: 2 ** 31 })).toThrow(/invalid timeoutMs/)
    expect(() => execCommandTool({ timeout: 5 })).toThrow(/"timeout"/)
  })
})

it.runIf(process.platform === "linux")("a command gets no descriptor that the host has inherited", () => {
  const program = `import * as loom from "threadloom"
    const runtime = await loom.openRuntime({ store: loom.memoryStore() })
    const thread = await runtime.start()
    const turn = await thread.shell("readlink /proc/self/fd/200")
    console.log((await turn.result()).items[0].aggregatedOutput.trim())`
  const script = 'exec "$0" --input-type=module -e "$1" 200<package.json'
  expect(execFileSync("bash", ["-c", script, process.execPath, program], { encoding: "utf8" })).toBe("/dev/null\n")
})

describe("a command's variables", () => {
  const PRINT = 'echo "$QUEUE_URL|$REGION|$TZ|$LANG"'
  const commandEnv = { REGION: "north", LANG: undefined }
  /** The host has a secret, and so has each file in its home that a shell may read. */
  function hostWithSecret(files = []) {
    const home = directory()
    for (const name of files) writeFileSync(join(home, name), "export QUEUE_URL=from-a-file\n")
    vi.stubEnv("HOME", home).stubEnv("QUEUE_URL", "from-the-host").stubEnv("TZ", "UTC").stubEnv("LANG", "C")
    onTestFinished(() => void vi.unstubAllEnvs())
    return home
  }
  const printed = async ({ run }) => (await run()).items[0].aggregatedOutput

  it("are the allowed ones and those that the host names, for the model and for the user", async () => {
    hostWithSecret()
    const world = await threadWith({ exec_command: execCommandTool() }, [exec(PRINT)], {}, { commandEnv })
    expect(await printed(world)).toBe("|north|UTC|\n")
    const { items } = await (await world.thread.shell(PRINT)).result()
    expect(items.at(-1).aggregatedOutput).toBe("|north|UTC|\n")
  })

  it("are only those of the tool's env, if it has one", async () => {
    hostWithSecret([".bashrc"])
    const tool = execCommandTool({ env: { HOME: process.env.HOME, LANG: "POSIX", SSH_CLIENT: "127.0.0.1 1 22" } })
    expect(await printed(await threadWith({ exec_command: tool }, [exec(PRINT)], {}, { commandEnv }))).toBe(
      "|||POSIX\n",
    )
  })

  it.for([
    ["/bin/bash", PRINT],
    ["/bin/sh", `bash -c '${PRINT}'`],
    ["/bin/zsh", PRINT],
  ])("come from no startup file of %s, though the model asks for a login", async ([program, cmd], { skip }) => {
    skip(!existsSync(program))
    const home = hostWithSecret([".profile", ".bash_profile", ".bashrc", ".zshenv", ".zprofile", "startup"])
    vi.stubEnv("BASH_ENV", join(home, "startup")).stubEnv("ENV", join(home, "startup"))
    expect(await printed(await shell([exec(cmd, { login: true })], {}, { shell: program }))).toBe("||UTC|C\n")
  })
})

describe("a command's process group", () => {
  it("ends with the command", async () => {
    const [item] = (await (await shell([exec("sleep 600 & echo $!")])).run()).items
    expect(item.status).toBe("completed")
    await gone(Number(item.aggregatedOutput))
  })

  it.each([
    ["an interrupt", ({ thread }) => thread.interrupt()],
    ["closing the thread", ({ thread }) => thread.close()],
    ["closing the runtime", ({ runtime }) => runtime.close({ drainMs: 0 })],
  ])("ends on %s", async (_, end) => {
    const world = await shell([exec(`{ ${STUBBORN}; } > pid`)])
    await world.thread.send("Go")
    const pid = await vi.waitUntil(
      () => existsSync(join(world.cwd, "pid")) && Number(readFileSync(join(world.cwd, "pid"), "utf8")),
      10_000,
    )
    expect(isRunning(pid)).toBe(true)
    await end(world)
    await gone(pid)
  })

  it("leaves what it printed before an interrupt", async () => {
    const { thread, run } = await shell([exec("echo begun; sleep 600")])
    const { status, items } = await run(undefined, ({ kind }) => kind === "commandOutput" && void thread.interrupt())
    expect(status).toBe("interrupted")
    expect(items).toMatchObject([{ status: "failed", aggregatedOutput: "begun\n" }])
  })

  it("ends when the host is killed", async () => {
    const program = `
      import { runCommand, shellCommand } from "./src/tools/exec/run-command.ts"
      const options = { signal: new AbortController().signal, env: process.env, onOutput: console.log }
      await runCommand(shellCommand(process.argv[1], ".", { login: false }), options)`
    const host = spawn(process.execPath, ["--import=tsx", "--input-type=module", "-e", program, STUBBORN])
    const pid = Number(await once(host.stdout, "data"))
    expect(isRunning(pid)).toBe(true)
    host.kill("SIGKILL")
    await gone(pid)
  })
})

describe("the approval of a command", () => {
  const restricted = { sandbox: "workspace-write", approvalPolicy: "on-request" }

  it("shows the command and the model's reason", async () => {
    const { run } = await shell([exec("echo made", { justification: "To see" })], restricted)
    const { waiters, items } = await run(accept)
    expect(waiters).toMatchObject([{ kind: "approval", reason: "To see", item: { type: "commandExecution" } }])
    expect(items).toMatchObject([{ status: "completed", aggregatedOutput: "made\n" }])
  })

  it("for the session covers that command in that directory, and no other", async () => {
    const calls = [
      exec("true"),
      exec("true"),
      exec("true; true"),
      exec("true", { workdir: ".." }),
      "Done",
      exec("true"),
    ]
    const { run } = await shell(calls, restricted)
    const answers = [{ decision: "acceptForSession" }, decline(), decline()]
    const first = await run(() => answers.shift())
    expect(first.items.map(({ status }) => status)).toEqual(["completed", "completed", "declined", "declined"])
    expect(await run(decline)).toMatchObject({ waiters: [], items: [{ status: "completed" }] })
  })

  it("does not follow a link to another directory than the one that was asked about", async () => {
    const { cwd, run } = await shell([exec("touch made", { workdir: "here" })], restricted)
    const [link, other] = [join(cwd, "here"), directory()]
    symlinkSync(directory(), link)
    const { outputs } = await run(() => (rmSync(link), symlinkSync(other, link), accept()))
    expect(outputs[0]).toMatch(/not run: what it would do has changed/)
    expect(existsSync(join(other, "made"))).toBe(false)
  })

  it.each([
    ["cancelled", "interrupted", {}, () => ({ decision: "cancel" })],
    ["interrupted", "interrupted", {}, (thread) => void thread.interrupt()],
    ["not given in time", "completed", { approvalTimeoutMs: 10 }, () => undefined],
  ])("that is %s runs nothing", async (_, status, options, react) => {
    const { cwd, thread, run } = await shell([exec("touch made")], restricted, options)
    expect(await run(() => react(thread))).toMatchObject({ status, items: [{ status: "declined" }] })
    expect(existsSync(join(cwd, "made"))).toBe(false)
  })
})

it("clipped text is the same however it arrives, and never splits a character", () => {
  const chunks = fc.array(fc.string({ unit: fc.constantFrom("a", "b", "😀") }))
  const property = fc.property(chunks, fc.integer({ min: 1, max: 20 }), (parts, half) => {
    const whole = parts.join("")
    const text = parts.reduce((clipped, part) => clipped.append(part), new ClippedText(2 * half)).toString()
    expect(text).toBe(new ClippedText(2 * half).append(whole).toString())
    expect(text.isWellFormed()).toBe(true)
    expect(text === whole).toBe(whole.length <= 2 * half)
  })
  fc.assert(property, { seed: 5 })
})
