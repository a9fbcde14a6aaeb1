import { execFile } from "node:child_process"
import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { promisify } from "node:util"
import { describe, expect, it, onTestFinished } from "vitest"
import { directory } from "../tools/builtin/support.ts"
import { change, contents, framed } from "../tools/patch/support.ts"
import { ALL_LIMITS, sample } from "./sample.ts"
import { serveHttp } from "./tools/mcp-server.mjs"

const program = (name) => join(import.meta.dirname, "tools", name)
const told = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern))

function folderWith(files = {}) {
  const folder = directory()
  mkdirSync(join(folder, "work"))
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, "work", name), content)
  return folder
}

/** Runs a turn in a process with a heap of 256 MB. The turn must complete, and its thread be readable. */
async function play(responses, options = {}) {
  const argument = JSON.stringify({ folder: folderWith(), responses, ...options })
  const args = ["--max-old-space-size=256", program("host.mjs"), argument]
  const result = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout)
  expect(result).toMatchObject({ status: "completed", isReadable: true })
  return result
}

describe("a host's tool", () => {
  const calls = (tool, names) => names.map((name) => ({ tool, input: { name } }))

  it("is not called with arguments that are past a limit", async () => {
    const { outputs } = await play(["deep", "wide", "long"].map((name) => ({ arguments: name })))
    expect(outputs).toEqual(told(/64 levels/, /250000 values/, /10000000 characters/))
  })

  it.each(sample(["escapes"], ["text", "escapes"]))("may return %s of any length", async (name) => {
    expect((await play(calls("give", [name]))).outputs).toEqual(told(/^(x{200}|[^x]{200})$/))
  })

  it.each(
    sample(
      ["give"],
      [
        ["give", /has run, but its result cannot be used/, []],
        ["emit", /invalid item/, ["deepish"]],
        ["ask", /invalid request/, ["deepish"]],
      ],
    ),
  )("fails only its own call when it tries to %s a value that cannot be stored", async (tool, cause, more) => {
    const names = ["deep", "cyclic", "repeated", "doubling", "bytes", ...more]
    expect((await play(calls(tool, names))).outputs).toEqual(told(...names.map(() => cause)))
  })
})

describe.each(sample(["stdio", "events"], ["stdio", "json", "events"]))("an MCP server over %s", (form) => {
  async function server(list = "fine") {
    if (form === "stdio") return { command: process.execPath, args: [program("mcp-server.mjs"), "stdio", list] }
    const http = await serveHttp()
    onTestFinished(() => http.close().closeAllConnections())
    return { url: `http://127.0.0.1:${http.address().port}/${form}/${list}` }
  }
  const call = (tool) => ({ tool, namespace: "mcp__far", input: {} })

  it("fails only the calls whose results are past a limit", async () => {
    const together = ["huge", "deep", "wide", "malformed", "deepish", "large", "fine"].map(call)
    const { outputs } = await play([together, call("endless"), call("fine")], { mcp: await server() })
    expect(outputs).toEqual(
      told(/10 MB/, /512 levels/, /\d values/, /^0\n0\n/, /^{"a":{"a"/, /^x+$/, /^fine$/, /\d MB/, /^fine$/),
    )
  })

  it.each(
    sample(
      ["deep"],
      [
        ["deep", /input schema is nested more than 64/],
        ["paged", /list of tools is larger than 10 MB/],
        ["malformed", /has no name/],
      ],
    ),
  )("has its tools left out if its list of tools is %s past a limit", async (list, cause) => {
    expect((await play([], { mcp: await server(list) })).warnings).toEqual(told(cause))
  })

  it.skipIf(form === "json")("is refused a question that is past a limit", async () => {
    const calls = ["deepQuestion", "deepishQuestion", "longQuestion", "malformedQuestion"].map(call)
    expect((await play(calls, { mcp: await server() })).outputs).toEqual(Array(4).fill("refused"))
  })
})

describe("a patch", () => {
  const patch = (parts) => ({ tool: "apply_patch", input: { input: framed(...parts) } })
  const filesOf = (count, content) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`f${n}`, content]))

  it.each(sample(["continue"], ["continue", "interrupt"]))(
    "that a kill cuts off is absent once the thread goes on under %s",
    async (recovery) => {
      const files = filesOf(30, "before\n")
      const folder = folderWith(files)
      const edit = patch(Object.keys(files).map((name) => change(name, "before", "after")))
      await expect(play([edit], { folder, recovery, dieWhenChanged: true })).rejects.toMatchObject({
        signal: "SIGKILL",
      })
      expect(contents(join(folder, "work"))).not.toEqual(files)
      await play([], { folder, recovery })
      expect(contents(join(folder, "work"))).toEqual(files)
    },
  )

  const largest = `${"x".repeat(1023)}\n`.repeat(2 ** 13 - 1) + "before\n"
  const deletion = (name) => `*** Delete File: ${name}`

  it.runIf(ALL_LIMITS)(
    "of the largest files is applied, however many a turn has, unless it changes too much",
    async () => {
      const files = filesOf(8, largest)
      const names = Object.keys(files)
      const patches = [
        patch(names.map(deletion)),
        patch(names.map((name) => change(name, "before", "after"))),
        ...names.slice(0, 3).map((name) => patch([deletion(name)])),
      ]
      const { outputs } = await play(patches, { folder: folderWith(files) })
      expect(outputs).toEqual(told(/more than 10000000 characters/, ...Array(4).fill(/was applied/)))
    },
  )

  it("of a file with too many lines is refused", async () => {
    const folder = folderWith({ many: "before\n" + "\n".repeat(8_000_000), most: "before\n" + "a\n".repeat(499_999) })
    const { outputs } = await play(
      ["many", "most"].map((name) => patch([change(name, "before", "after")])),
      { folder },
    )
    expect(outputs).toEqual(told(/more than 500000 lines/, /was applied/))
  })
})
