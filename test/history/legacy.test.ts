import { describe, expect, it } from "vitest"
import { LEGACY_START } from "../../src/history/projection/legacy-draft.ts"
import { stepLegacy } from "../../src/history/projection/legacy.ts"
import { MemoryRows } from "../../src/history/projection/memory-rows.ts"
import { replay } from "../support/replay.ts"
import { aborted, agent, agentItem, compacted, completed, event, item, legacyLog, modelItem } from "./records.ts"
import { outline, planItem, rolledBack, said, started, turnContext, user } from "./records.ts"

const turnsOf = (...body) => replay(legacyLog(...body)).turns
const outlineOf = (...body) => outline(legacyLog(...body))
const wholeTurn = (id) => [started(id), user(`ask ${id}`), agent(`answer ${id}`), completed(id)]

describe("turns", () => {
  it("a message without boundaries is a completed turn, with its text elements", () => {
    const text_elements = [{ byte_range: { start: 0, end: 5 }, placeholder: "<note>" }]
    const content = [
      { type: "text", text: "hello", text_elements: [{ byteRange: { start: 0, end: 5 }, placeholder: "<note>" }] },
    ]
    expect(turnsOf(user("hello", { text_elements }))).toEqual([
      {
        id: "rollout-1",
        items: [{ type: "userMessage", id: "item-1", clientId: null, content }],
        itemsView: "full",
        status: "completed",
        error: null,
        startedAt: null,
        completedAt: null,
        durationMs: null,
      },
    ])
  })

  it("a user's message ends an implicit turn, but stays in one that was started", () => {
    expect(outlineOf(user("a"), agent("b"), user("c"), started("t"), user("d"), user("e"))).toEqual([
      ["rollout-1", "completed", "a", "b"],
      ["rollout-3", "completed", "c"],
      ["t", "inProgress", "d", "e"],
    ])
  })

  it("a start ends the turn before it without changing its status, and an empty turn is kept", () => {
    expect(outlineOf(started("a"), started("b"), completed("b"))).toEqual([
      ["a", "inProgress"],
      ["b", "completed"],
    ])
  })

  it("a compaction alone is a turn, which the next message joins", () => {
    expect(outlineOf(compacted("s"))).toEqual([["rollout-1", "completed"]])
    expect(outlineOf(compacted("s"), user("a"))).toEqual([["rollout-1", "completed", "a"]])
  })

  it("an implicit turn's id counts only what Codex parses and keeps", () => {
    const uncounted = [
      event("error", { message: "x" }),
      event("agent_message", { message: 1 }),
      modelItem({ type: "ghost_snapshot" }),
      turnContext({ sandbox_policy: { mode: "read-only" } }),
      event("token_count", { rate_limits: { primary: { used_percent: 1, resets_at: "2025-10-01T00:00:00Z" } } }),
    ]
    expect(outlineOf(uncounted, turnContext(), modelItem(said("user", "a")), user("a"))).toEqual([
      ["rollout-3", "completed", "a"],
    ])
  })
})

describe("endings", () => {
  it("a completion with an error fails the turn", () => {
    const error = { message: "too long", codex_error_info: "context_window_exceeded" }
    expect(
      turnsOf(started("t", { started_at: 1 }), completed("t", { error, completed_at: 3, duration_ms: 2000 })),
    ).toMatchObject([
      {
        status: "failed",
        error: { message: "too long", codexErrorInfo: "contextWindowExceeded", additionalDetails: null },
        startedAt: 1,
        completedAt: 3,
        durationMs: 2000,
      },
    ])
  })

  it("a plain completion undoes neither a failure nor an interruption", () => {
    const failed = [started("a"), completed("a", { error: { message: "no" } }), completed("a")]
    expect(outlineOf(failed, started("b"), aborted("b"), completed("b"))).toEqual([
      ["a", "failed"],
      ["b", "interrupted"],
    ])
  })

  it.each([
    [completed("a"), "completed"],
    [aborted("a"), "interrupted"],
  ])("a late ending goes to the turn that it names, and the open turn goes on", (ending, status) => {
    expect(outlineOf(started("a"), started("b"), ending, agent("x"))).toEqual([
      ["a", status],
      ["b", "inProgress", "x"],
    ])
  })

  it("a completion for an unknown turn ends the open one", () => {
    expect(outlineOf(started("a"), completed("?"), agent("x"))).toEqual([
      ["a", "completed"],
      ["rollout-3", "completed", "x"],
    ])
  })

  it.each(["a", "?", null])("an abort for %s interrupts the open turn and leaves it open", (turnId) => {
    expect(outlineOf(started("a"), aborted(turnId), user("x"))).toEqual([["a", "interrupted", "x"]])
  })

  it("an ending that finds no turn makes none", () => {
    expect(outlineOf(completed("?"), aborted("?"), aborted(null))).toEqual([])
  })
})

describe("errors", () => {
  const error = (codex_error_info) => event("error", { message: "broke", codex_error_info })

  function liveTurns(...events) {
    const rows = new MemoryRows()
    events.reduce((state, each) => rows.take(stepLegacy(state, each)).state, LEGACY_START)
    return rows.listed().map((turn) => [turn.status, turn.error?.message])
  }

  it("a live error fails the open turn for good", () => {
    expect(liveTurns(started("t"), error("other"), completed("t"))).toEqual([["failed", "broke"]])
  })

  it.each(["thread_rollback_failed", { active_turn_not_steerable: { turn_kind: "review" } }])(
    "a refused request does not fail the turn",
    (info) => {
      expect(liveTurns(started("t"), error(info), completed("t"))).toEqual([["completed", undefined]])
    },
  )

  it("a live error outside a turn changes nothing", () => {
    expect(liveTurns(started("t"), completed("t"), error("other"))).toEqual([["completed", undefined]])
  })

  it("a stored error is filtered out", () => {
    expect(outlineOf(started("t"), error("other"), completed("t"))).toEqual([["t", "completed"]])
  })
})

describe("rollback", () => {
  it.each([
    [0, ["a", "b"]],
    [1, ["a"]],
    [2 ** 32 - 1, []],
  ])("of %i turns leaves %j, the open turn being one of them", (count, left) => {
    expect(turnsOf(wholeTurn("a"), started("b"), user("x"), rolledBack(count)).map(({ id }) => id)).toEqual(left)
  })

  it("numbers later items from the count of those that are left", () => {
    const turns = turnsOf(
      wholeTurn("a"),
      item("a", planItem("p", "plan")),
      wholeTurn("b"),
      rolledBack(1),
      wholeTurn("c"),
    )
    expect(turns.map(({ items }) => items.map(({ id }) => id))).toEqual([
      ["item-1", "item-2", "p"],
      ["item-4", "item-5"],
    ])
  })
})

describe("items", () => {
  const thought = (text) => event("agent_reasoning", { text })

  it("adjacent reasoning merges, and empty texts leave nothing", () => {
    const raw = event("agent_reasoning_raw_content", { text: "raw" })
    const [{ items }] = turnsOf(thought("a"), agent(""), raw, thought(""), thought("b"), agent("x"), thought("c"))
    expect(items).toMatchObject([
      { id: "item-1", summary: ["a", "b"], content: ["raw"] },
      { id: "item-2", text: "x" },
      { id: "item-3", summary: ["c"], content: [] },
    ])
  })

  it("an item that comes again is replaced where it stands, also in an earlier turn", () => {
    const plan = (text) => item("a", planItem("p", text))
    expect(outlineOf(started("a"), plan("old"), agent("x"), started("b"), plan("new"))).toEqual([
      ["a", "inProgress", "new", "x"],
      ["b", "inProgress"],
    ])
  })

  it("a made-up id that is taken replaces nothing", () => {
    expect(outlineOf(started("a"), item("a", planItem("item-1", "plan")), agent("x"))).toEqual([
      ["a", "inProgress", "plan", "x"],
    ])
  })

  it("an item of an unknown turn, or of the other mode, is dropped", () => {
    expect(outlineOf(started("a"), item("?", planItem("p", "plan")), item("a", agentItem("m", "x")))).toEqual([
      ["a", "inProgress"],
    ])
  })

  it("a review opens the turn that it names", () => {
    const entered = event("entered_review_mode", { target: { type: "uncommittedChanges" }, turn_id: "r" })
    expect(turnsOf(entered, event("exited_review_mode", { turn_id: "r", item_id: "x" }))).toMatchObject([
      {
        id: "r",
        items: [
          { type: "enteredReviewMode", id: "item-1", review: "Review requested." },
          { type: "exitedReviewMode", id: "x", review: "Reviewer failed to output a response." },
        ],
      },
    ])
  })

  it("a hook's prompt is read from the model's copy", () => {
    const prompt = modelItem({ ...said("user", '<hook_prompt hook_run_id="r">a &lt; b&#33;</hook_prompt>'), id: "h" })
    expect(turnsOf(prompt)[0].items).toEqual([
      { type: "hookPrompt", id: "h", fragments: [{ text: "a < b!", hookRunId: "r" }] },
    ])
  })
})
