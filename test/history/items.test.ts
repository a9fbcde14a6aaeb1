import { execFileSync } from "node:child_process"
import fc from "fast-check"
import { describe, expect, it } from "vitest"
import { commandArguments, showCommand } from "../../src/history/codec/command-text.ts"
import { toCoreError, toTurnError } from "../../src/history/codec/core-error.ts"
import { decodeRecord } from "../../src/history/codec/decode.ts"
import { toThreadItem } from "../../src/history/projection/items.ts"
import { toTurnItem } from "../../src/history/projection/turn-items.ts"
import { toCoreUsageInfo, toThreadUsage } from "../../src/history/codec/usage.ts"
import { shellWord, turnItem } from "./random-items.ts"
import { item, paginatedLog } from "./records.ts"

const command = (fields) =>
  toThreadItem({
    type: "CommandExecution",
    id: "c",
    command: ["ls"],
    cwd: "file:///work",
    parsed_cmd: [],
    source: "agent",
    status: "completed",
    ...fields,
  })

const throughLog = (shown) =>
  toThreadItem(decodeRecord(paginatedLog(item("t", toTurnItem(shown)))[1]).item.payload.item)

describe("items", () => {
  it("every kind reads back from the log as it was shown", () => {
    const property = fc.property(turnItem.map(toThreadItem), (shown) => {
      expect(throughLog(shown)).toEqual(shown)
    })
    fc.assert(property, { seed: 1, numRuns: 1000 })
  })

  it("a command reads back as it was shown, however it was quoted", () => {
    const shown = { ...command(), command: `echo "it's" && export token=0123456789` }
    expect(throughLog(shown)).toEqual(shown)
    expect(toTurnItem(shown).command).toEqual(["sh", "-c", shown.command])
  })

  it("an agent's message joins its parts", () => {
    const content = ["a", "b"].map((text) => ({ type: "Text", text }))
    expect(toThreadItem({ type: "AgentMessage", id: "m", content }).text).toBe("ab")
  })

  it("a duration is cut to milliseconds, and an empty output is none", () => {
    expect(command({ duration: { secs: 2, nanos: 3_999_999 }, aggregated_output: "" })).toMatchObject({
      durationMs: 2003,
      aggregatedOutput: null,
    })
  })

  it.each([
    ["file:///work/caf%C3%A9", "/work/café", "/work/a b"],
    ["file:///C:/Users/me", "C:\\Users\\me", "C:\\Users\\a b"],
  ])("paths under %s are in the writer's notation", (url, cwd, path) => {
    expect(
      command({ cwd: url, parsed_cmd: [{ type: "read", cmd: "cat", name: "a b", path: "../a b" }] }),
    ).toMatchObject({
      cwd,
      commandActions: [{ type: "read", command: "cat", name: "a b", path }],
    })
  })

  it("file changes come in order of path, and a move is noted after the diff", () => {
    const changes = { b: { type: "update", unified_diff: "@@", move_path: "c" }, a: { type: "add", content: "new" } }
    expect(toThreadItem({ type: "FileChange", id: "f", changes }).changes).toEqual([
      { path: "a", kind: { type: "add" }, diff: "new" },
      { path: "b", kind: { type: "update", move_path: "c" }, diff: "@@\n\nMoved to: c" },
    ])
  })

  it("a review shows its explanation and then its findings", () => {
    const code_location = { absolute_file_path: "/a.ts", line_range: { start: 1, end: 2 } }
    const review_output = {
      overall_explanation: "One fault. ",
      findings: [{ title: "Off", body: "by\none\n", code_location }],
    }
    expect(toThreadItem({ type: "ExitedReviewMode", id: "r", review_output }).review).toBe(
      "One fault.\n\nReview comment:\n\n- Off — /a.ts:1-2\n  by\n  one",
    )
  })
})

describe("a command line", () => {
  it.each([
    [["/bin/sh", "-c", "echo hi", ""], "/bin/sh -c 'echo hi' ''"],
    [["it's $5"], `"it's "'$5'`],
    [["a^b"], "a'^b'"],
    [["curl", "-H", `Bearer ${"x".repeat(16)}`], "curl -H 'Bearer [REDACTED_SECRET]'"],
  ])("of %j is %s", (argv, line) => {
    expect(showCommand(argv)).toBe(line)
  })

  it.skipIf(process.platform === "win32")("gives a shell, and us, the arguments back", () => {
    const argv = fc.sample(shellWord, { seed: 1, numRuns: 500 }).filter((word) => word.length < 8)
    const printed = execFileSync("sh", ["-c", `printf '%s|' ${showCommand(argv)}`], { encoding: "utf8" })
    expect(printed.split("|").slice(0, -1)).toEqual(argv)
    expect(commandArguments(showCommand(argv))).toEqual(argv)
  })
})

it("an error is stored in Codex's spelling, and keeps our tag", () => {
  const shown = {
    message: "down",
    codexErrorInfo: { httpConnectionFailed: { httpStatusCode: 502 } },
    additionalDetails: null,
    _tag: "ModelFailed",
  }
  const stored = {
    message: "down",
    codex_error_info: { http_connection_failed: { http_status_code: 502 } },
    tag: "ModelFailed",
  }
  expect([toCoreError(shown), toTurnError(stored)]).toEqual([stored, shown])
})

it("usage reads back as it was stored", () => {
  const total = {
    totalTokens: 1,
    inputTokens: 2,
    cachedInputTokens: 3,
    cacheWriteInputTokens: 4,
    outputTokens: 5,
    reasoningOutputTokens: 6,
  }
  const usage = { total, last: { ...total, totalTokens: 7 }, modelContextWindow: 8 }
  expect(toThreadUsage(toCoreUsageInfo(usage))).toEqual(usage)
})
