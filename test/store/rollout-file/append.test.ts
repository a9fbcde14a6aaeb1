import { readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { appendLines, finishAppend } from "../../../src/store/rollout-file/append.ts"
import { encodeLines } from "../../../src/store/rollout-file/json-line.ts"
import { openSegment, readEntries } from "../../../src/store/rollout-file/records.ts"
import { appendThreadName, readThreadNames } from "../../../src/store/rollout-file/thread-names.ts"
import { event, header, idOf, jsonl, put, resaved, scratchFile, scratchFolder } from "./files.ts"

const fast = { fsync: false }

describe("appending", () => {
  it("makes the file and its folders", () => {
    const file = join(scratchFolder(), "sessions/2026/a.jsonl")
    appendLines(file, Buffer.from("a\n"))
    appendLines(file, Buffer.from("b\n"))
    expect(readFileSync(file, "utf8")).toBe("a\nb\n")
  })

  it("to a rollout cut at any byte keeps every whole record, and starts on a clean line", () => {
    const log = [header(1), event("user_message", { message: "é😀" }), event("agent_message", { message: "a" })]
    const ends = log.map((_, index) => Buffer.byteLength(jsonl(log.slice(0, index + 1))) - 1)
    const added = event("user_message", { message: "next" })
    const file = scratchFile("")
    for (let cut = ends[0]; cut <= ends[2] + 1; cut += 1) {
      put(file, encodeLines(log).subarray(0, cut))
      appendLines(file, encodeLines([added]), fast)
      const records = [...readEntries(openSegment(file))].flatMap((entry) => entry.records)
      expect(records).toEqual([...log.filter((_, index) => ends[index] <= cut), added])
    }
  })
})

describe("finishing an append", () => {
  it.each(["", "old\n", "torn"])("after %j gives the same file wherever the crash came", (before) => {
    const lines = Buffer.from("first\nsecond\n")
    const file = scratchFile(before)
    appendLines(file, lines, fast)
    const whole = readFileSync(file)
    for (let cut = before.length; cut <= whole.length; cut += 1) {
      put(file, whole.subarray(0, cut))
      finishAppend(file, before.length, lines, fast)
      expect(readFileSync(file)).toEqual(whole)
    }
  })

  it("keeps what another program wrote meanwhile, and repeats no line", () => {
    const file = scratchFile("old\nfirst\nsec\nforeign\n")
    finishAppend(file, 4, Buffer.from("first\nsecond\n"), fast)
    expect(readFileSync(file, "utf8")).toBe("old\nfirst\nsec\nforeign\nsecond\n")
  })
})

describe("thread names", () => {
  it("are the last that was given, whatever else the file holds", () => {
    const home = scratchFolder()
    expect(readThreadNames(home)).toEqual(new Map())
    const earlier = [1, 2, 3].map((n) => ({ id: idOf(n), thread_name: "old" }))
    put(join(home, "session_index.jsonl"), `${resaved(jsonl([...earlier, { id: 5 }]))}{"id":"torn`)

    appendThreadName(home, idOf(1), "new\nname")
    appendThreadName(home, idOf(2), null)

    expect(Object.fromEntries(readThreadNames(home))).toEqual({
      [idOf(1)]: "new\nname",
      [idOf(2)]: null,
      [idOf(3)]: "old",
    })
  })
})
