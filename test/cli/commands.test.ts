import { execFileSync } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs"
import { basename, dirname, join } from "node:path"
import { text } from "node:stream/consumers"
import { describe, expect, it } from "vitest"
import {
  header,
  idOf,
  jsonl,
  legacyTurn,
  numbered,
  paginatedTurn,
  pathIn,
  put,
  record,
  resaved,
  scratchFile,
  scratchFolder,
  zstdFrame,
} from "../store/rollout-file/files.ts"
import { run, start } from "./run.ts"

const LEGACY = [
  header(1),
  record("from_the_future", { a: 1 }),
  ...legacyTurn("t1", "Why is it slow?", "The pool is full."),
]
const PARENT = numbered([header(2, { history_mode: "paginated" }), ...paginatedTurn(2, "t1", "First", "One")])
const history_base = { thread_id: idOf(2), end_ordinal_exclusive: 5, end_byte_offset: jsonl(PARENT).length }
const FORK = numbered(
  [header(3, { history_mode: "paginated", history_base }), ...paginatedTurn(3, "t2", "Second", "Two")],
  5,
)

function sampleHome() {
  const home = scratchFolder()
  for (const [index, records] of [LEGACY, PARENT, FORK].entries()) put(pathIn(home, index + 1), jsonl(records))
  put(join(home, "session_index.jsonl"), jsonl([{ id: idOf(2), thread_name: "The parent" }]))
  return home
}

const filesIn = (folder) => readdirSync(folder, { recursive: true }).map(String).sort()
const textsOf = (json) =>
  JSON.parse(json).turns.flatMap(({ items }) => items.map((item) => item.text ?? item.content[0].text))

describe("the reading commands", () => {
  it("list, search and read a home without changing it", async () => {
    const home = sampleHome()
    const before = filesIn(home)

    const [listed, found, read] = await Promise.all([
      run(["list"], { THREADLOOM_HOME: home }),
      run(["search", "POOL", "is", "--home", home]),
      run(["read", idOf(1), "--home", home]),
    ])

    expect(listed.stdout.split("\n")).toEqual([
      `${idOf(3)}  2026-01-02 03:06  First`,
      `${idOf(2)}  2026-01-02 03:05  The parent`,
      `${idOf(1)}  2026-01-02 03:04  Why is it slow?`,
      "",
    ])
    expect(found.stdout).toBe(`${idOf(1)}  2026-01-02 03:04  Why is it slow?\n    The pool is full.\n`)
    expect(read.stdout).toMatch(/^Why is it slow\?\n[^]*Turn 1[^]*\n\n› Why is it slow\?\n\n● The pool is full\.\n$/)
    expect(filesIn(home)).toEqual(before)
  })

  it("read a file under any name, however it was saved, and a fork with its parent's turns", async () => {
    const files = [
      scratchFile(resaved(jsonl(LEGACY)), "my copy.txt"),
      scratchFile(zstdFrame(jsonl(LEGACY)), "a.jsonl.zst"),
    ]
    const [saved, compressed, fork] = await Promise.all(
      [...files, pathIn(sampleHome(), 3)].map((file) => run(["read", file, "--json"])),
    )

    expect(JSON.parse(saved.stdout)).toMatchObject({ id: idOf(1), path: files[0] })
    expect(textsOf(saved.stdout)).toEqual(["Why is it slow?", "The pool is full."])
    expect(textsOf(compressed.stdout)).toEqual(textsOf(saved.stdout))
    expect(textsOf(fork.stdout)).toEqual(["First", "One", "Second", "Two"])
  })

  it("name the flag that shows the tool calls of a legacy thread, if it has any", async () => {
    const [start, ...rest] = legacyTurn("t", "List them", "Done")
    const call = record("response_item", { type: "function_call", call_id: "c", name: "look", arguments: "{}" })
    const file = scratchFile(jsonl([header(1), start, rest[0], call, ...rest.slice(1)]))

    const [hidden, shown, none] = await Promise.all([
      run(["read", file]),
      run(["read", file, "--recover-tool-calls"]),
      run(["read", scratchFile(jsonl(LEGACY))]),
    ])

    expect(hidden.stderr).toContain("--recover-tool-calls")
    expect(shown).toMatchObject({ stdout: expect.stringContaining("Called look"), stderr: "" })
    expect(none.stderr).toBe("")
  })

  it("name the lines that they skip, and let no stored text steer the terminal", async () => {
    const hostile = "a\x1b]0;title\x07b\x1b[31mc\x9b2Jd\re\u202ef"
    const file = scratchFile(
      `${jsonl([header(1, { cwd: `/${hostile}` })])}{oops\n${jsonl(legacyTurn("t", hostile, hostile))}`,
    )

    const { stdout, stderr, code } = await run(["read", file])

    expect(stdout).toContain("● a\\u001b]0;title\\u0007bc\\u009b2Jd\\u000de\\u202ef\n")
    expect(stdout).not.toMatch(/(?!\n)[\p{Cc}\u202e]/u)
    expect([stderr, code]).toEqual([`${file}:2: skipped, as it is not valid JSON\n`, 0])
  })

  it("stop quietly when their reader goes away", async () => {
    const turns = Array.from({ length: 20 }, (_, n) => legacyTurn(`t${n}`, "More", "word ".repeat(20_000)))
    const { child, exited } = start(["read", scratchFile(jsonl([header(1), ...turns.flat()]))])
    await once(child.stdout, "data")
    child.stdout.destroy()

    expect([await text(child.stderr), await exited]).toEqual(["", 0])
  })
})

describe("import and export", () => {
  it("copy a home once, and give back every record", async () => {
    const [home, db, target] = [sampleHome(), join(scratchFolder(), "threads.db"), scratchFolder()]
    const broken = put(pathIn(home, 4), "no rollout\n")
    const first = await run(["import", home, "--db", db, "--json"])
    put(pathIn(home, 1), jsonl([...LEGACY, ...legacyTurn("t2", "And now?", "Fine.")]))
    const second = await run(["import", home, "--db", db])

    expect(JSON.parse(first.stdout)).toMatchObject({ imported: 3, records: 20, failed: [{ file: broken }] })
    expect(second).toEqual({
      stdout: `Imported 1 thread (4 records) into ${db}. Already there: 2 threads. Failed: 1 file.\n`,
      stderr: expect.stringContaining(`${broken}: not imported: it does not begin with a rollout header`),
      code: 1,
    })

    const [printed, placed] = await Promise.all([
      run(["export", idOf(1), "--db", db]),
      run(["export", idOf(2), "--db", db, "--into", target]),
    ])
    expect(printed.stdout).toBe(readFileSync(pathIn(home, 1), "utf8"))
    expect(readFileSync(placed.stdout.trim(), "utf8")).toBe(jsonl(PARENT))
    expect(readFileSync(join(target, "session_index.jsonl"), "utf8")).toContain("The parent")
  })

  it("overwrite no file", async () => {
    const output = scratchFile("precious")
    const { stderr, code } = await run(["export", idOf(1), "--home", sampleHome(), "-o", output])
    expect([stderr, code, readFileSync(output, "utf8")]).toEqual([
      `threadloom: ${output} already exists\n`,
      1,
      "precious",
    ])
  })
})

it("doctor tells what cannot be read from what is only damaged", async () => {
  const home = sampleHome()
  put(pathIn(home, 2), "")
  put(pathIn(home, 1), `${jsonl(LEGACY)}{oops\n`)

  const { stdout, code } = await run(["doctor", "--home", home, "--json"])

  expect(JSON.parse(stdout)).toMatchObject({
    threads: 1,
    findings: [
      { level: "warning", threadId: idOf(1), message: `${pathIn(home, 1)}:7: skipped, as it is not valid JSON` },
      { level: "error", threadId: idOf(2), message: expect.stringContaining("the file is empty") },
      { level: "error", threadId: idOf(3), message: expect.stringContaining(pathIn(home, 2)) },
    ],
  })
  expect(code).toBe(1)
})

it("no odd file in a home keeps the commands from its threads", async () => {
  const home = scratchFolder()
  const file = put(pathIn(home, 1), jsonl(LEGACY))
  put(join(dirname(file), `._${basename(file)}`), "\0\x05\x16\x07")
  put(join(home, "threadloom"), "")
  mkdirSync(join(home, "session_index.jsonl"))
  execFileSync("mkfifo", [pathIn(home, 2)])
  symlinkSync("nowhere", pathIn(home, 3))

  const [listed, checked, imported] = await Promise.all([
    run(["list", "--home", home]),
    run(["doctor", "--home", home, "--json"]),
    run(["import", home, "--db", join(scratchFolder(), "threads.db"), "--json"]),
  ])

  expect(listed).toEqual({ stdout: expect.stringContaining("Why is it slow?"), stderr: "", code: 0 })
  expect(JSON.parse(checked.stdout)).toMatchObject({
    threads: 1,
    findings: [
      { level: "warning", message: expect.stringContaining("session_index.jsonl: the threads' names cannot be read") },
      { level: "error", message: `${pathIn(home, 3)}: this name leads to no file` },
    ],
  })
  expect(JSON.parse(imported.stdout)).toMatchObject({ imported: 1, failed: [{ file: pathIn(home, 3) }] })
  expect(imported.stderr).toContain("names cannot be read")
})
