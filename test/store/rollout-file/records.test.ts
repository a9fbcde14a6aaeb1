import { describe, expect, it } from "vitest"
import { encodeLines } from "../../../src/store/rollout-file/json-line.ts"
import { positionAfter } from "../../../src/store/rollout-file/lines.ts"
import { openSegment, readEntries, readRecordsBackwards } from "../../../src/store/rollout-file/records.ts"
import { linesOf } from "../../../src/store/rollout/log.ts"
import { event, header, idOf, jsonl, legacyTurn, resaved, scratchFile, TIME } from "./files.ts"

const entriesOf = (content) => [...readEntries(openSegment(scratchFile(content)))]
const recordsOf = (content) => entriesOf(content).flatMap(({ records }) => records)
const log = [header(1), ...legacyTurn("t1", "é\u2028", "a")]

describe("records", () => {
  it("are the same with a BOM, CRLF and blank lines", () => {
    expect(recordsOf(resaved(jsonl(log)))).toEqual(log)
  })

  it("survive a byte that is not UTF-8", () => {
    const bytes = Buffer.from(jsonl([header(1), event("user_message", { message: "caf#" })]))
    bytes[bytes.indexOf("#")] = 0xc3
    expect(recordsOf(bytes)[1]).toEqual(event("user_message", { message: "caf\ufffd" }))
  })

  it("are skipped one by one, each with its line and reason", () => {
    const nested = (depth) => `{"a":${"[".repeat(depth)}${"]".repeat(depth)}}`
    const damage = ["[1]", "{oops", '{"a":"\\ud800"}', nested(600), nested(2_000_000)]
    const entries = entriesOf(`${jsonl([header(1)])}${damage.join("\n")}\n${jsonl([log[1]])}{"timest`)
    expect(entries.map(({ line, problem }) => [line.number, problem])).toEqual([
      [1, undefined],
      [2, "it is not a JSON object"],
      [3, "it is not valid JSON"],
      [4, "it holds half of a surrogate pair"],
      [5, "it is nested more than 512 levels deep"],
      [6, "it is nested more than 512 levels deep"],
      [7, undefined],
      [8, "it was cut off, or is still being written"],
    ])
  })

  it("may hold any number of brackets in their text", () => {
    const big = event("user_message", { message: '\\"[{'.repeat(400_000) })
    expect(recordsOf(jsonl([header(1), big]))[1]).toEqual(big)
  })

  it("are not parsed when the caller skips their line", () => {
    const segment = openSegment(scratchFile(`${jsonl(log)}{oops\n`))
    const entries = [...readEntries(segment, { skip: (bytes) => !bytes.includes("task_") })]
    expect(entries.flatMap(({ records, problem }) => problem ?? records)).toEqual([log[1], log[4]])
  })

  it("read backwards, without the damaged ones", () => {
    expect([...readRecordsBackwards(openSegment(scratchFile(`${jsonl(log)}{oops`)))]).toEqual(log.toReversed())
  })

  it("are written so that they read back, even with half of a surrogate pair", () => {
    const written = encodeLines([header(1), event("user_message", { message: "\ud83d 😀 \\ud800 \\\udc00" })])
    expect(recordsOf(written)[1]).toEqual(event("user_message", { message: "\ufffd 😀 \\ud800 \\\ufffd" }))
  })

  it("have half of a surrogate pair replaced in the name of a field too", () => {
    expect(JSON.parse(encodeLines([{ a: [{ "\ud83d": 1 }] }]).toString())).toEqual({ a: [{ "\ufffd": 1 }] })
  })

  it("may hold more values than a message may", () => {
    const many = event("many", { numbers: Array(1_000_001).fill(0) })
    const [, read] = recordsOf(linesOf([header(1), many]))
    expect(read.payload.numbers.length).toBe(1_000_001)
  })
})

describe("a header", () => {
  it("is found after a damaged first line", () => {
    expect(recordsOf(`garbage\n${jsonl(log)}`)).toEqual(log)
  })

  it("is never taken from the ancestor that a fork copied", () => {
    const file = scratchFile(jsonl([header(2, { history_mode: "future" }), ...log]))
    expect(() => openSegment(file)).toThrow("history_mode")
  })

  it.each([
    ["nothing", "\n\n", "the file is empty"],
    ["a table", "a,b\n1,2\n", "it does not begin with a rollout header (line 1: it is not a JSON object)"],
    ["other JSON", '{"name":"x"}\n'.repeat(1000), "it does not begin with a rollout header"],
    ["records alone", jsonl(log.slice(1)), "it does not begin with a rollout header"],
    ["lines that end in CR", jsonl(log).replaceAll("\n", "\r"), "the lines end in a carriage return alone"],
    ["one JSON array", JSON.stringify(log), "this is a JSON array"],
    ["indented JSON", JSON.stringify(log[0], null, 2), "this JSON is spread over lines"],
  ])("is missed, with the cause, in a file of %s", (_, content, problem) => {
    const file = scratchFile(content)
    expect(() => openSegment(file)).toThrow(
      expect.objectContaining({ _tag: "RolloutCorrupt", source: file, problem: expect.stringContaining(problem) }),
    )
  })
})

describe("a flat file of 2025", () => {
  const message = (role, type, text) => ({ type: "message", id: null, role, content: [{ type, text }] })
  const flat = jsonl([
    { id: idOf(1), timestamp: TIME, instructions: null },
    { record_type: "state" },
    message("user", "input_text", "Hello"),
    message("assistant", "output_text", "Hi"),
    message("user", "input_text", "Bye"),
  ])

  it("gives ordinary records, the same from any line on and backwards", () => {
    const segment = openSegment(scratchFile(flat))
    const entries = [...readEntries(segment)]
    const records = entries.flatMap((entry) => entry.records)

    expect(segment).toMatchObject({ flat: true, header: { id: idOf(1) } })
    expect(records).toContainEqual(expect.objectContaining({ payload: expect.objectContaining({ message: "Bye" }) }))
    expect([...readEntries(segment, { from: positionAfter(entries[2].line) })]).toEqual(entries.slice(3))
    expect([...readRecordsBackwards(segment)]).toEqual(records.toReversed())
  })
})
