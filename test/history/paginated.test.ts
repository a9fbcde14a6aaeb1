import { expect, it } from "vitest"
import { Replay } from "../../src/history/projection/replay.ts"
import { replay } from "../support/replay.ts"
import { aborted, agent, agentItem, completed, item, outline, paginatedLog, rolledBack } from "./records.ts"
import { started, user, userItem, withHeader } from "./records.ts"

const outlineOf = (...body) => outline(paginatedLog(...body))

function summaryIds(...body) {
  const log = paginatedLog(...body)
  const history = new Replay(log[0].payload)
  for (const record of log) history.add(record)
  return history.turns("summary")[0].items.map(({ id }) => id)
}

it("an abort that names its turn is enough to show that turn", () => {
  const log = paginatedLog(aborted("t", { started_at: 10, completed_at: 20, duration_ms: 10_000 }))
  expect(replay(log).turns).toEqual([
    {
      id: "t",
      items: [],
      itemsView: "full",
      status: "interrupted",
      error: null,
      startedAt: 10,
      completedAt: 20,
      durationMs: 10_000,
    },
  ])
})

it("an abort without an id, a rollback and legacy events are ignored", () => {
  expect(outlineOf(started("t"), aborted(null), user("a"), agent("b"), rolledBack(1))).toEqual([["t", "inProgress"]])
})

it("the first ending wins", () => {
  const later = [aborted("t", { completed_at: 9 }), completed("t", { error: { message: "no" } }), started("t")]
  expect(replay(paginatedLog(started("t"), completed("t", { completed_at: 5 }), later)).turns).toMatchObject([
    { status: "completed", error: null, completedAt: 5 },
  ])
})

it("an item that comes again is replaced where it stands", () => {
  const log = paginatedLog(
    [started("a"), item("a", userItem("u", "ask")), item("a", agentItem("m", "answer")), completed("a")],
    [started("b"), item("a", userItem("u", "ask", { client_id: "mine" }))],
  )
  expect(outline(log)).toEqual([
    ["a", "completed", "ask", "answer"],
    ["b", "inProgress"],
  ])
  expect(replay(log).turns[0].items[0].clientId).toBe("mine")
})

it("a turn is listed from its start or end on, with the items that came before", () => {
  const early = item("review", agentItem("m", "early"))
  expect(outlineOf(early, started("t"))).toEqual([["t", "inProgress"]])
  expect(outlineOf(early, started("t"), completed("review"))).toEqual([
    ["t", "inProgress"],
    ["review", "completed", "early"],
  ])
})

it("what a sub-agent inherited is no part of its history", () => {
  const log = paginatedLog(started("parent"), completed("parent"), started("own"))
  expect(outline(withHeader({ subagent_history_start_ordinal: 3 }, log))).toEqual([["own", "inProgress"]])
})

const ask = (id) => item("t", userItem(id, "?"))
const say = (id, phase) => item("t", agentItem(id, "!", phase))

it.each([
  [
    "prefers a final answer",
    [ask("u"), ask("steer"), say("final", "final_answer"), say("m"), completed("t")],
    ["u", "final"],
  ],
  [
    "else takes the last message without a phase",
    [ask("u"), say("a"), say("b"), say("c", "commentary"), aborted("t")],
    ["u", "b"],
  ],
  ["does so only once the turn has ended", [ask("u"), say("a")], ["u"]],
  ["is not moved by a repeated message", [say("a"), say("b"), say("a"), completed("t")], ["b"]],
  ["is settled by the end", [completed("t"), ask("u"), say("a", "final_answer")], []],
  ["keeps the order of the log", [say("a", "final_answer"), ask("u")], ["a", "u"]],
])("the summary %s", (_, records, ids) => {
  expect(summaryIds(started("t"), records)).toEqual(ids)
})
