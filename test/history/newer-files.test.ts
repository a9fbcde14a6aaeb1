// What later releases of Codex write.
import { describe, expect, it } from "vitest"
import { restore } from "../../src/history/context/restore.ts"
import { replay } from "../support/replay.ts"
import { compacted, event, item, legacyLog, modelItem, paginatedLog, started, user } from "./records.ts"

function itemsOf(log) {
  const { turns, problems } = replay(log)
  expect(problems).toEqual([])
  return turns[0].items
}
const contextOf = ([header, ...rest]) => restore(header.payload, rest.toReversed()).context

const TEXT = { type: "text", text: "Which bird?", text_elements: [] }
const FILE = { type: "image", file_id: "file_1" }
const UNKNOWN = { type: "hologram", depth: 3 }

describe("an image by file id", () => {
  const content = [TEXT, FILE, { type: "image", image_url: "data:," }]
  const legacy = { images: ["data:,"], file_ids: ["file_1"], image_order: ["file", "inline"] }

  it.each([
    ["paginated", paginatedLog(started("t"), item("t", { type: "UserMessage", id: "u", content }))],
    ["legacy", legacyLog(started("t"), user(TEXT.text, legacy))],
  ])("is shown in its place in a %s history", (_, log) => {
    expect(itemsOf(log)[0].content).toEqual([
      TEXT,
      { type: "image", fileId: "file_1", detail: null },
      { type: "image", url: "data:,", detail: null },
    ])
  })

  it("previews a message that has no words", () => {
    expect(replay(legacyLog(user("", { file_ids: ["file_1"] }))).summary.preview).toBe("[Image]")
  })

  it("stays in the context, as does a part of an unknown type", () => {
    const parts = [{ type: "input_text", text: "Look" }, { type: "input_image", file_id: "file_1" }, UNKNOWN]
    const items = [
      { type: "message", role: "user", content: parts },
      { type: "function_call_output", call_id: "c", output: parts },
    ]
    expect(contextOf(paginatedLog(items.map(modelItem)))).toEqual(items)
    expect(contextOf(paginatedLog(compacted("", items)))).toEqual(items)
  })
})

it.each([paginatedLog, legacyLog])("a turn may begin with a tool's output (%#)", (logOf) => {
  const fields = { id: "o", name: "build_done", namespace: "ci", output: "Passed" }
  const log = logOf(started("t"), item("t", { type: "FunctionCallOutput", ...fields }))
  expect(itemsOf(log)).toEqual([{ type: "functionCallOutput", ...fields }])
})

it("a sub-agent's activity keeps its model and effort", () => {
  const fields = { kind: "started", agent_thread_id: "a", agent_path: "/root/a", model: "m", reasoning_effort: "low" }
  const logs = [
    paginatedLog(started("t"), item("t", { type: "SubAgentActivity", id: "s", ...fields })),
    legacyLog(started("t"), event("sub_agent_activity", { event_id: "s", ...fields })),
  ]
  for (const log of logs) expect(itemsOf(log)).toMatchObject([{ model: "m", reasoningEffort: "low" }])
})

describe("an unknown part costs only itself", () => {
  const command = { type: "CommandExecution", command: ["ls"], cwd: "file:///", status: "completed" }
  const call = { type: "DynamicToolCall", tool: "t", arguments: {}, status: "completed" }
  const [said, shown] = ["input_text", "inputText"].map((type) => ({ type, text: "a" }))

  it.each([
    [{ type: "UserMessage", content: [UNKNOWN, TEXT] }, { content: [TEXT] }],
    [
      { type: "UserMessage", content: [{ ...FILE, detail: "huge" }] },
      { content: [{ fileId: "file_1", detail: null }] },
    ],
    [
      { type: "AgentMessage", content: [{ type: "Text", text: "a" }, UNKNOWN], phase: "aside" },
      { text: "a", phase: null },
    ],
    [{ type: "FunctionCallOutput", name: "n", output: [UNKNOWN, said] }, { output: [said] }],
    [
      { ...command, parsed_cmd: [UNKNOWN], source: "robot" },
      { command: "ls", commandActions: [], source: "agent" },
    ],
    [{ ...call, content_items: [shown, UNKNOWN] }, { contentItems: [shown] }],
    [{ type: "FileChange", changes: { a: UNKNOWN, b: { type: "add", content: "" } } }, { changes: [{ path: "b" }] }],
  ])("in %j", (stored, expected) => {
    expect(itemsOf(paginatedLog(started("t"), item("t", { id: "i", ...stored })))).toMatchObject([expected])
  })

  it("in a legacy message, whose images keep their own details", () => {
    const log = legacyLog(user("", { images: ["data:,a", "data:,b"], image_details: ["huge", "low"] }))
    expect(itemsOf(log)[0].content.map(({ detail }) => detail)).toEqual([null, "low"])
  })

  it("in the model's reasoning", () => {
    const reasoning = { type: "reasoning", summary: [{ type: "summary_text", text: "a" }], encrypted_content: "x" }
    const log = paginatedLog(modelItem({ ...reasoning, summary: [UNKNOWN, ...reasoning.summary] }))
    expect(contextOf(log)).toEqual([reasoning])
  })
})
