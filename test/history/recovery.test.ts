import fc from "fast-check"
import { describe, expect, it } from "vitest"
import { flatReader, isFlatHeader } from "../../src/history/codec/flat-2025.ts"
import { replay } from "../support/replay.ts"
import { restore } from "../../src/history/context/restore.ts"
import { threadIdOf } from "./random-items.ts"
import { anyLog } from "./random-log.ts"
import { agent, event, legacyLog, modelItem, outline, rolledBack, said, started, user } from "./records.ts"

const recover = { recoverToolCalls: true }
const call = (name, input) => modelItem({ type: "function_call", call_id: "c", name, arguments: JSON.stringify(input) })
const output = (text) => modelItem({ type: "function_call_output", call_id: "c", output: text })
const itemsOf = (...body) => replay(legacyLog(started("t"), ...body), recover).turns[0].items

describe("recoverToolCalls", () => {
  it("shows a command where it ran, and only when asked", () => {
    const log = legacyLog(started("t"), user("a"), call("shell", { command: ["ls"] }), output(""), agent("b"))
    expect(outline(log)).toEqual([["t", "inProgress", "a", "b"]])
    expect(outline(log, recover)).toEqual([["t", "inProgress", "a", "commandExecution", "b"]])
  })

  it.each([
    ['{"output":"hi\\n","metadata":{"exit_code":0,"duration_seconds":0.1}}', "completed", "hi\n", 0, 100],
    ["Exit code: 2\nWall time: 1.5 seconds\nOutput:\nExit code: 0\n", "failed", "Exit code: 0\n", 2, 1500],
    ["Chunk ID: a1\nWall time: 0.0020 seconds\nProcess exited with code 0\nOutput:\n", "completed", null, 0, 2],
    ["exec command rejected by user", "declined", "exec command rejected by user", null, null],
  ])("reads the result %j", (told, status, aggregatedOutput, exitCode, durationMs) => {
    expect(itemsOf(call("exec_command", { cmd: "echo hi", workdir: "sub" }), output(told))).toMatchObject([
      { id: "c", command: "echo hi", cwd: "/sub", status, aggregatedOutput, exitCode, durationMs },
    ])
  })

  it("shows any other call as a tool call, in progress until it has its output", () => {
    expect(itemsOf(call("look", { key: 1 }), output("found"), call("look", {}))).toMatchObject([
      {
        type: "dynamicToolCall",
        tool: "look",
        arguments: { key: 1 },
        status: "completed",
        contentItems: [{ text: "found" }],
      },
      { type: "dynamicToolCall", status: "inProgress", contentItems: null },
    ])
  })

  it("shows a command that the user ran", () => {
    const result = "<result>\nExit code: 0\nDuration: 0.0100 seconds\nOutput:\nhi\n</result>"
    const text = `<user_shell_command>\n<command>\necho hi\n</command>\n${result}\n</user_shell_command>`
    expect(itemsOf(modelItem(said("user", text)))).toMatchObject([
      { source: "userShell", command: "echo hi", aggregatedOutput: "hi", exitCode: 0, durationMs: 10 },
    ])
  })

  it("adds no call that is shown already, or was rolled back", () => {
    const patched = event("patch_apply_end", {
      call_id: "c",
      stdout: "",
      stderr: "",
      success: true,
      status: "completed",
    })
    expect(itemsOf(call("apply_patch", {}), patched, output("done"))).toMatchObject([{ type: "fileChange" }])
    expect(itemsOf(call("look", {}), rolledBack(1), started("u"))).toEqual([])
  })

  it("changes no other item", () => {
    const property = fc.property(
      anyLog.filter(([header]) => header.payload.history_mode === "legacy"),
      (log) => {
        const turns = replay(log, recover).turns.map((turn) => ({
          ...turn,
          items: turn.items.filter(({ type }) => type !== "dynamicToolCall"),
        }))
        expect(turns).toEqual(replay(log).turns)
      },
    )
    fc.assert(property, { seed: 1 })
  })
})

describe("a flat file of 2025", () => {
  const header = {
    id: threadIdOf(25),
    timestamp: "2025-09-03T10:15:00.000Z",
    instructions: null,
    git: { branch: "main" },
  }
  const log = [
    header,
    { record_type: "state" },
    said("user", "<user_instructions>Be brief.</user_instructions>"),
    said("user", "<environment_context>\n  <cwd>/project</cwd>\n</environment_context>"),
    { ...said("user", "List it"), id: null },
    { type: "reasoning", id: "rs", summary: [{ type: "summary_text", text: "Look." }] },
    call("shell", { command: ["ls"] }).payload,
    output("a.txt").payload,
    said("assistant", "One file."),
    said("user", "Good"),
  ].flatMap(flatReader())

  it("is known by its header", () => {
    expect([header, legacyLog()[0], said("user", "a")].map(isFlatHeader)).toEqual([true, false, false])
  })

  it("has a turn for each thing that a person said", () => {
    expect(outline(log, recover).map(([, ...rest]) => rest)).toEqual([
      ["completed", "List it", "reasoning", "commandExecution", "One file."],
      ["completed", "Good"],
    ])
    expect(replay(log)).toMatchObject({
      summary: { cwd: "/project", preview: "List it", gitInfo: { branch: "main" } },
      problems: [],
    })
  })

  it("can be resumed, on the runtime's own model", () => {
    const { context, settings } = restore(log[0].payload, log.toReversed())
    expect([context.length, context[2], settings.cwd, "model" in settings]).toEqual([
      8,
      said("user", "List it"),
      "/project",
      false,
    ])
  })
})
