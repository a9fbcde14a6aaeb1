import fc from "fast-check"
import { expect, it } from "vitest"
import { toThreadItem } from "../../src/history/projection/items.ts"
import { recordsFor } from "../../src/history/codec/policy.ts"
import { replay } from "../support/replay.ts"
import { toTurnItem } from "../../src/history/projection/turn-items.ts"
import { turnItem } from "./random-items.ts"
import { aborted, agent, agentItem, compacted, completed, event, item, legacyLog, modelItem } from "./records.ts"
import { planItem, said, started, turnContext, user } from "./records.ts"

const legacyItems = (stored) => replay(legacyLog(started("t"), recordsFor(item("t", stored), "legacy"))).turns[0].items

it.each([
  ["the model's items", [modelItem(said("user", "a")), modelItem({ type: "something_new" })], true, true],
  ["turn boundaries", [started("t"), completed("t"), aborted("t")], true, true],
  [
    "what a resume needs",
    [legacyLog()[0], turnContext(), { type: "world_state", payload: {} }, compacted("s")],
    true,
    true,
  ],
  [
    "plans and sleeps",
    [item("t", planItem("p", "x")), item("t", { type: "Extension", kind: "clock.sleep" })],
    true,
    true,
  ],
  ["commands", [item("t", { type: "CommandExecution" }), item("t", { type: "DynamicToolCall" })], false, true],
  ["legacy events", [user("a"), agent("b"), event("agent_reasoning", { text: "c" })], true, false],
  ["passing events", [event("item_started"), event("error"), event("stream_error")], false, false],
])("%s are kept as the table says", (_, records, inLegacy, inPaginated) => {
  expect(records.flatMap((record) => recordsFor(record, "legacy"))).toEqual(inLegacy ? records : [])
  expect(records.flatMap((record) => recordsFor(record, "paginated"))).toEqual(inPaginated ? records : [])
})

it("a legacy log stores a message as an event", () => {
  expect(recordsFor(item("t", agentItem("m", "hi", "final_answer")), "legacy")).toEqual([
    agent("hi", { phase: "final_answer", memory_citation: null }),
  ])
})

it("a legacy log joins a user's texts, moving their elements, and drops mentions", () => {
  const content = [
    { type: "local_image", path: "/a.png", detail: "low" },
    { type: "text", text: "é" },
    { type: "mention", name: "app", path: "app://x" },
    { type: "text", text: "@file", text_elements: [{ byte_range: { start: 0, end: 5 } }] },
  ]
  expect(legacyItems({ type: "UserMessage", id: "u", content })[0].content).toEqual([
    { type: "text", text: "é@file", text_elements: [{ byteRange: { start: 2, end: 7 }, placeholder: "@file" }] },
    { type: "localImage", path: "/a.png", detail: "low" },
  ])
})

it("a finished item that keeps its id in a legacy log reads back whole", () => {
  const whole = ["fileChange", "imageGeneration", "subAgentActivity", "sleep", "enteredReviewMode", "exitedReviewMode"]
  const isKept = (shown) =>
    whole.includes(shown.type) ||
    (shown.type === "webSearch" && shown.action) ||
    (shown.type === "mcpToolCall" &&
      shown.durationMs !== null &&
      (shown.result ? !shown.error : shown.error && shown.status === "failed"))
  const finished = turnItem.map(toThreadItem).filter((shown) => isKept(shown) && shown.status !== "inProgress")
  const property = fc.property(finished, (shown) => {
    expect(legacyItems(toTurnItem(shown))).toEqual([shown])
  })
  fc.assert(property, { seed: 1, numRuns: 300 })
})
