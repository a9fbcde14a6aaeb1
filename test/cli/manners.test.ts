// What every command owes a shell: help, exit codes, colour only where wanted, and calm when a pipe closes.
import { execFileSync } from "node:child_process"
import { text } from "node:stream/consumers"
import { describe, expect, it } from "vitest"
import manifest from "../../package.json" with { type: "json" }
import { header, idOf, jsonl, legacyTurn, pathIn, put, scratchFolder } from "../store/rollout-file/files.ts"
import { CLI, run, start } from "./run.ts"

/** Arguments with which each command has something to print. */
const USES = {
  list: "",
  read: idOf(1),
  search: "slow",
  turns: "",
  usage: "",
  import: "<home> --db threads.db",
  export: idOf(1),
  doctor: "",
  backup: "copy",
  prune: "--older-than 1d --dry-run --json",
  "app-server": "",
  console: "",
  machines: "diagrams",
}
const COMMANDS = Object.keys(USES)

function sampleHome() {
  const home = scratchFolder()
  put(pathIn(home, 1), jsonl([header(1), ...legacyTurn("t1", "Why is it slow?", "The pool is full.")]))
  return home
}

describe("help", () => {
  it("names every command, and gives examples", async () => {
    const { stdout, code } = await run(["--help"])
    const [, commands, examples] = stdout.split(/^(?:Commands|Examples):$/m)

    expect(commands.match(/(?<=^ {2})[a-z-]+/gm)).toEqual([...COMMANDS, "help"])
    expect([examples, code]).toEqual([expect.stringContaining("  threadloom list"), 0])
  })

  it.each(COMMANDS)("for %s has examples, which use only options that it describes", async (command) => {
    const { stdout, stderr, code } = await run([command, "--help"])
    const [usage, examples] = stdout.split("\nExamples:\n")
    const optionsIn = (part: string) => part.match(/(?<= )--?[a-z][a-z-]*/g) ?? []

    expect({ stderr, code }).toEqual({ stderr: "", code: 0 })
    expect(examples).toMatch(new RegExp(`^(  threadloom ${command}\\b.*\\n)+$`))
    expect(optionsIn(usage)).toEqual(expect.arrayContaining(optionsIn(examples)))
  })
})

it("--version prints the package's version and nothing else", async () => {
  expect(await run(["--version"])).toEqual({ stdout: `${manifest.version}\n`, stderr: "", code: 0 })
})

it.each([
  [1, "read nothing.jsonl", '"nothing.jsonl" is neither a thread id nor a file'],
  [2, "", "Usage: threadloom"],
  [2, "lsit", "Did you mean list?"],
  [2, "read", "missing required argument"],
  [2, "list --colour", "unknown option"],
  [2, "list --limit 0", "a whole number from 1"],
  [2, "app-server --failover-ms soon", "a whole number of milliseconds"],
  [2, "app-server --listen 4500", "ws://"],
])("exits with %i for `threadloom %s`, and says why on standard error", async (code, line, reason) => {
  expect(await run(line.split(" ").filter(Boolean))).toEqual({
    stdout: "",
    stderr: expect.stringContaining(reason),
    code,
  })
})

it.each([
  ["--home", ["prune", "--older-than", "0h", "--home", ""], {}],
  ["--db", ["import", ".", "--db="], {}],
  ["THREADLOOM_HOME", ["list"], { THREADLOOM_HOME: "" }],
])("an empty %s is wrong usage, and means no store", async (name, args, env) => {
  expect(await run(args, env)).toEqual({ stdout: "", stderr: `threadloom: ${name} must not be empty\n`, code: 2 })
})

describe("colour", () => {
  const isColoured = (output: string) => output.includes("\u001b[")

  it.each([
    [{}, false],
    [{ FORCE_COLOR: "1" }, true],
  ])("in a pipe, with %o: %s", async (env, expected) => {
    const { stdout } = await run(["read", pathIn(sampleHome(), 1)], env)

    expect([stdout.includes("The pool is full."), isColoured(stdout)]).toEqual([true, expected])
  })

  // The terminal comes from util-linux's `script`.
  it.runIf(process.platform === "linux").each([
    [{}, true],
    [{ NO_COLOR: "1" }, false],
    [{ FORCE_COLOR: "0" }, false],
    [{ TERM: "dumb" }, false],
  ])("on a terminal, with %o: %s", (env, expected) => {
    const HOME = sampleHome()
    const given = { NODE: process.execPath, CLI, FILE: pathIn(HOME, 1) }
    const shown = execFileSync("script", ["-qec", '"$NODE" "$CLI" read "$FILE"', "/dev/null"], {
      env: { PATH: process.env.PATH, HOME, TERM: "xterm", ...given, ...env },
      encoding: "utf8",
    })

    expect([shown.includes("The pool is full."), isColoured(shown)]).toEqual([true, expected])
  })
})

describe("with nobody reading its output", () => {
  const INITIALIZE = { id: 1, method: "initialize", params: { clientInfo: { name: "test", version: "1" } } }

  const lines = ["--help", "--version", "read --help", ...Object.entries(USES).map((use) => use.join(" ").trim())]

  it.each(lines)("`threadloom %s` ends quietly", async (line) => {
    const home = sampleHome()
    const args = line.split(" ").map((arg) => (arg === "<home>" ? home : arg))
    const { child, exited } = start(args, { THREADLOOM_HOME: home })
    child.stdout.destroy()
    if (line === "app-server") child.stdin.write(jsonl([INITIALIZE]))

    const complaints = (await text(child.stderr)).replace(/^(The console for|No such turns) .*\n/, "")
    expect([complaints, await exited]).toEqual(["", 0])
  })

  it("a failure keeps its exit code, also when nobody reads the errors", async () => {
    const { child, exited } = start(["list", "--limit", "0"])
    child.stdout.destroy()
    child.stderr.destroy()

    expect(await exited).toBe(2)
  })

  it("doctor and import still exit with 1 for what they found", async () => {
    const home = sampleHome()
    put(pathIn(home, 2), "not a rollout\n")
    const started = [start(["doctor", "--home", home]), start(["import", home, "--db", "threads.db"])]
    for (const { child } of started) child.stdout.destroy()

    expect(await Promise.all(started.map(({ exited }) => exited))).toEqual([1, 1])
  })
})
