// What a command can and cannot do under the real bubblewrap. `BWRAP` names another build of it.
import { execFileSync, spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import * as fs from "node:fs"
import { createServer } from "node:net"
import { dirname, join } from "node:path"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import * as loom from "../../src/index.ts"
import { accept, decline, directory, threadWith } from "../tools/builtin/support.ts"

const tools = {
  exec_command: loom.execCommandTool(),
  write_stdin: loom.writeStdinTool(),
  apply_patch: loom.applyPatchTool(),
  request_permissions: loom.requestPermissionsTool(),
}
const exec = (cmd, more = {}) => ({ tool: "exec_command", input: { cmd, yield_time_ms: 30_000, tty: false, ...more } })
const node = (code) => `node -e '${code}'`
const sandboxWith = (options = {}) => loom.bubblewrapSandbox({ program: process.env.BWRAP, ...options })
const read = (...parts) => fs.readFileSync(join(...parts), "utf8")
const git = (cwd, ...args) =>
  execFileSync("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], { cwd, stdio: "pipe" })

function put(root, files) {
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(root, name)), { recursive: true })
    fs.writeFileSync(join(root, name), text)
  }
  return root
}

/** A workspace with a neighbour. It is not under /tmp, where a command has a writable folder of its own. */
function place(files = {}) {
  const base = fs.realpathSync(fs.mkdtempSync("/var/tmp/threadloom-"))
  onTestFinished(() => fs.rmSync(base, { recursive: true, force: true }))
  put(base, { "other/secret": "the secret\n", "work/kept": "kept\n" })
  return { base, cwd: put(join(base, "work"), files), other: join(base, "other") }
}

/** Runs each command in a response of its own, and gives their items. Nobody is asked anything. */
async function run(cwd, commands, settings = {}, options = {}) {
  const thread = await threadWith(
    tools,
    commands.map((each) => exec(each)),
    { cwd, sandbox: "workspace-write", approvalPolicy: "on-request", ...settings },
    { sandbox: sandboxWith(), ...options },
  )
  const { items, waiters, of } = await thread.run(decline)
  expect([waiters, of("warning")]).toEqual([[], []])
  return items.map(({ exitCode, aggregatedOutput }) => ({ ok: exitCode === 0, output: aggregatedOutput ?? "" }))
}

const succeeds = (results) => results.map(({ ok }) => ok)

function repository(root) {
  git(root, "init", "-q")
  git(root, "add", ".")
  git(root, "commit", "-qm", "first")
  return root
}

async function listening(address) {
  const server = createServer((socket) => socket.end("reached")).listen(address)
  onTestFinished(() => void server.close())
  await once(server, "listening")
  return server.address()
}

const connect = (to) => node(`net.connect(${JSON.stringify(to)}).pipe(process.stdout)`)
const LOOPBACK = { host: "127.0.0.1", port: 0 }

describe("a command may", () => {
  it("build and test a small project, and leaves nothing else in it", async () => {
    const { cwd } = place({
      "package.json": JSON.stringify({ scripts: { build: "node build.js", test: "node --test" } }),
      "build.js": `require("fs").writeFileSync("sum.js", "module.exports = (a, b) => a + b")`,
      "sum.test.js": `require("node:test")("adds", () => require("assert").equal(require("./sum.js")(1, 2), 3))`,
    })
    const before = fs.readdirSync(cwd)
    const [built] = await run(cwd, [
      "npm cache verify && npm run build && npm test && echo x > $(mktemp) && awk 'BEGIN {}' && whoami",
    ])
    expect(built).toEqual({ ok: true, output: expect.stringContaining("pass 1") })
    expect(fs.readdirSync(cwd).sort()).toEqual([...before, "sum.js"].sort())
  })

  it("use git, but not change .git", async () => {
    const cwd = repository(place().cwd)
    const commands = [
      "echo more >> kept; git status --short",
      "echo x > .git/hooks/pre-commit",
      "mv .git old",
      "git add .",
    ]
    const results = await run(cwd, commands)
    expect(succeeds(results)).toEqual([true, false, false, false])
    expect(results[0].output).toBe(" M kept\n")
  })

  it("use git in a linked worktree and in a submodule, and sees no file of the main one", async () => {
    const { base, cwd, other } = place()
    git(repository(other), "worktree", "add", "-q", "../linked")
    git(other, "-c", "protocol.file.allow=always", "submodule", "add", "-q", repository(cwd), "module")
    for (const workTree of [join(base, "linked"), join(other, "module")]) {
      const commands = [
        "touch new; git status --short; git log --format=%s",
        `cat ${other}/secret`,
        "git add .",
        ": > .git",
      ]
      const results = await run(workTree, commands)
      expect(succeeds(results)).toEqual([true, false, false, false])
      expect(results[0].output).toBe("?? new\nfirst\n")
    }
  })

  it("work in a folder that is named through a link, or lies in /tmp", async () => {
    const { base, cwd } = place()
    fs.symlinkSync(cwd, join(base, "link"))
    expect(await run(join(base, "link"), [`cat kept ${base}/link/kept`])).toEqual([
      { ok: true, output: "kept\nkept\n" },
    ])
    const inTmp = directory()
    await run(inTmp, ["touch made"])
    expect(fs.readdirSync(inTmp)).toEqual(["made"])
  })

  it.each(["options", "settings"])("reach the paths that the %s name, and under read-only write none", async (from) => {
    const { base, cwd, other } = place()
    const paths = { readable: [other], writable: [put(join(base, "cache"), { old: "" })] }
    const [settings, options] = from === "options" ? [{}, { sandbox: sandboxWith(paths) }] : [paths, {}]
    const commands = ["cat ../other/secret ../cache/old", "touch ../other/new", "touch ../cache/new", "touch new"]
    expect(succeeds(await run(cwd, commands, settings, options))).toEqual([true, false, true, true])
    const readOnly = await run(cwd, commands, { ...settings, sandbox: "read-only" }, options)
    expect(succeeds(readOnly)).toEqual([true, false, false, false])
  })

  it("be fed and stopped in the sandbox, unasked", async () => {
    const last = ({ input }) => ({ session_id: Number(/session ID (\d+)/.exec(JSON.stringify(input))[1]) })
    const script = [
      () => exec("read line; echo got $line; exec sleep 600", { yield_time_ms: 0, tty: true }),
      (request) => ({ tool: "write_stdin", input: { ...last(request), chars: "it\n", yield_time_ms: 1000 } }),
      (request) => ({ tool: "write_stdin", input: { ...last(request), chars: "\u0003" } }),
    ]
    const model = loom.scriptedModel((request) => script.shift()?.(request) ?? "Done")
    const settings = { sandbox: "read-only", approvalPolicy: "never" }
    const { thread } = await threadWith(tools, [], settings, { model, sandbox: sandboxWith() })
    await (await thread.send("Go")).result()
    expect(JSON.stringify(model.requests.at(-1).input)).toMatch(/still running.*got it/)
    expect((await thread.state()).commands).toEqual([])
  })
})

describe("a command may not", () => {
  it("write outside its folder, directly or through a link", async () => {
    const { base, cwd, other } = place()
    fs.symlinkSync(other, join(cwd, "link"))
    const commands = ["touch ../new", `echo x > ${other}/secret`, "echo x > link/secret", "ln ../other/secret hard"]
    expect(succeeds(await run(cwd, [...commands, "touch /usr/bin/new", "touch ~/new"]))).not.toContain(true)
    expect([fs.readdirSync(base), read(other, "secret")]).toEqual([["other", "work"], "the secret\n"])
  })

  it("read a file beside its folder, the host's /tmp, or the secrets in /etc", async () => {
    const { cwd, other } = place()
    fs.symlinkSync(other, join(cwd, "link"))
    const inTmp = put(directory(), { secret: "" })
    const commands = ["cat ../other/secret", "cat link/secret", `ls ${inTmp}`, "ls /etc/shadow", "ls /usr/src"]
    expect(succeeds(await run(cwd, commands))).not.toContain(true)
  })

  it("read the home folder or the store, even inside its own folder", async () => {
    const { cwd } = place({ "home/key": "the key", "data/notes": "" })
    vi.stubEnv("HOME", join(cwd, "home"))
    onTestFinished(vi.unstubAllEnvs)
    const commands = [
      "cat home/key",
      "cat data/threads.db",
      "cat data/threads.db-wal",
      "rm data/threads.db",
      "mv data away",
    ]
    const store = loom.sqliteStore(join(cwd, "data/threads.db"))
    expect(succeeds(await run(cwd, [...commands, "rm data/notes"], {}, { store }))).toEqual([
      ...Array(5).fill(false),
      true,
    ])
    const home = loom.rolloutStore(join(cwd, "threads"))
    expect(succeeds(await run(cwd, ["ls threads/sessions", "touch threads/x"], {}, { store: home }))).toEqual([
      false,
      false,
    ])
  })

  it("read a hidden path among the system's, or uncover one by changing a mode", async () => {
    const { cwd } = place({ "data/key": "the key" })
    const sandbox = sandboxWith({ hidden: ["/etc/passwd", join(cwd, "data/key")] })
    const commands = ["cat /etc/passwd", "chmod 0 data", "chmod 755 data; cat data/key"]
    expect(succeeds(await run(cwd, commands, {}, { sandbox }))).toEqual([false, true, false])
    fs.chmodSync(join(cwd, "data"), 0o755)
  })

  it("change a git folder that .git leads to, or that of a folder named through a link", async () => {
    const { base, other } = place({ ".bare/config": "", ".git": "gitdir: ./.bare" })
    put(other, { "deep/git/config": "" })
    fs.symlinkSync("deep/git", join(other, ".git"))
    fs.symlinkSync("work", join(base, "current"))
    const change = ["echo x > .bare/config", "touch made"]
    expect(succeeds(await run(join(base, "current"), change, { writable: [base] }))).toEqual([false, true])
    expect(succeeds(await run(other, ["echo x > .git/config", "mv deep away", "touch made"]))).toEqual([
      false,
      false,
      true,
    ])
  })

  it("have bubblewrap itself obey its variables", async () => {
    const [{ output }] = await run(place().cwd, ["echo $OWN"], {}, { commandEnv: { LD_DEBUG: "libs", OWN: "a b" } })
    expect(output).toMatch(/^a b$/m)
    expect(output).not.toContain("bwrap")
  })

  it("write anything but /tmp if the whole machine is readable", async () => {
    const results = await run(place().cwd, ["cat ../other/secret && mktemp && touch made", "touch ../new"], {
      readable: ["/"],
    })
    expect(succeeds(results)).toEqual([true, false])
  })

  it("widen the next one's sandbox with a link or a .git file of its own", async () => {
    const { cwd, other } = place({ "cache/old": "" })
    git(repository(other), "worktree", "add", "-q", "../linked")
    const peek = `cat ${other}/secret || cat ${other}/.git/HEAD || cat .git/secret`
    const commands = [`ln -s ${other} docs`, peek, `ln -s ${other} .git`, peek, "rm .git"]
    const forged = [`echo gitdir: ${other}/.git/worktrees/linked > .git`, peek]
    const results = await run(cwd, [...commands, ...forged], { readable: [join(cwd, "docs")] })
    expect(succeeds(results)).toEqual([true, false, true, false, true, true, false])
  })

  it("reach a server on the host's loopback, unless it was given the network", async () => {
    const { cwd } = place()
    const command = connect({ ...LOOPBACK, port: (await listening(LOOPBACK)).port })
    const refused = [{ ok: false, output: expect.stringContaining("ECONNREFUSED") }]
    expect(await run(cwd, [command])).toEqual(refused)
    expect(await run(cwd, [command], { network: true, sandbox: "read-only" })).toEqual(refused)
    expect(await run(cwd, [command], { network: true })).toEqual([{ ok: true, output: "reached" }])
  })

  it("reach a Unix socket, even one in its folder or with the network", async () => {
    const { cwd } = place()
    const commands = [await listening(join(cwd, "socket")), await listening(`\0${cwd}`)].map(connect)
    expect(succeeds(await run(cwd, commands, { sandbox: "danger-full-access" }))).toEqual([true, true])
    const refused = { ok: false, output: expect.stringContaining("EPERM") }
    expect(await run(cwd, commands, { network: true })).toEqual([refused, refused])
    const pair = (kind) => `perl -MSocket -e 'socketpair(my $a, my $b, AF_UNIX, ${kind}, 0) or die $!'`
    expect(succeeds(await run(cwd, [pair("SOCK_STREAM"), pair("SOCK_DGRAM")]))).toEqual([true, false])
  })

  it("have a capability, see the host's processes, or keep a descriptor of the host's", async () => {
    const commands = [
      "grep ^Cap /proc/self/status",
      `kill -0 ${process.pid}`,
      "unshare -U true",
      "readlink /proc/$$/fd/* | grep -v -e ^socket: -e ^/dev/null -e /fd$",
    ]
    const [capabilities, signal, nested, descriptors] = await run(repository(place().cwd), commands)
    expect(capabilities.output).toMatch(/^(Cap\w+:\t0+\n){5}$/)
    expect([signal.ok, nested.ok, descriptors.output]).toEqual([false, false, ""])
  })

  const count = (mark) => spawnSync("pgrep", ["-cfx", `sleep ${mark}`], { encoding: "utf8" }).stdout.trim()
  const daemon = (mark) =>
    `(setsid sh -c 'touch up; exec sleep ${mark}' >/dev/null 2>&1 &); until [ -e up ]; do :; done`

  it("leave a process behind, even a daemon", async () => {
    const mark = `600.${process.pid}1`
    expect(succeeds(await run(place().cwd, [daemon(mark)]))).toEqual([true])
    await expect.poll(() => count(mark)).toBe("0")
  })

  it("outlive a host that is killed", async () => {
    const [{ cwd }, mark] = [place(), `600.${process.pid}2`]
    const program = `import * as loom from "threadloom"
      const model = loom.scriptedModel([${JSON.stringify(exec(`${daemon(mark)}; sleep 600`))}])
      const sandbox = loom.bubblewrapSandbox({ program: process.env.BWRAP })
      const tools = { exec_command: loom.execCommandTool() }
      const runtime = await loom.openRuntime({ store: loom.memoryStore(), model, tools, sandbox })
      await (await runtime.start({ cwd: ${JSON.stringify(cwd)}, sandbox: "workspace-write" })).send("Go")`
    const host = spawn(process.execPath, ["--input-type=module", "-e", program], { stdio: "inherit" })
    onTestFinished(() => void host.kill("SIGKILL"))
    await expect.poll(() => count(mark), { timeout: 30_000 }).toBe("1")
    host.kill("SIGKILL")
    await expect.poll(() => count(mark), { timeout: 30_000 }).toBe("0")
  })
})

describe("more than the sandbox allows", () => {
  const asking = (cwd) => [{ cwd, sandbox: "read-only", approvalPolicy: "on-request" }, { sandbox: sandboxWith() }]

  it("is had by one command, once that is approved", async () => {
    const { cwd } = place()
    const calls = [{ sandbox_permissions: "require_escalated" }, {}].map((more) => exec("cat ../other/secret", more))
    const { items } = await (await threadWith(tools, calls, ...asking(cwd))).run(accept)
    expect(items).toMatchObject([{ aggregatedOutput: "the secret\n" }, { exitCode: 1 }])
  })

  it("is had for the turn by a grant", async () => {
    const { cwd, other } = place()
    const reach = exec(`${connect({ ...LOOPBACK, port: (await listening(LOOPBACK)).port })} > ../other/got`)
    const permissions = { network: { enabled: true }, file_system: { write: ["../other"] } }
    const calls = [reach, { tool: "request_permissions", input: { permissions } }, reach, "Done", reach]
    const thread = await threadWith(tools, calls, ...asking(cwd))
    const first = await thread.run((waiter) => ({ permissions: waiter.permissions }))
    const second = await thread.run()
    expect([...first.items, ...second.items].map(({ exitCode }) => exitCode)).toEqual([1, 0, 1])
    expect(read(other, "got")).toBe("reached")
  })

  it("is not had by a workflow's exec", async () => {
    const { cwd } = place()
    const build = loom.workflow({
      run: async (_, { exec }) => [await exec("in", ["touch", "made"]), await exec("out", "cat ../other/secret")],
    })
    const options = { sandbox: sandboxWith(), tasks: { build } }
    const { thread } = await threadWith({}, [], { cwd, sandbox: "workspace-write" }, options)
    expect((await (await thread.run("build")).result()).output).toMatchObject([{ exitCode: 0 }, { exitCode: 1 }])
  })
})
