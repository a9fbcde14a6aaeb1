import fc from "fast-check"
import { expect, it } from "vitest"
import { MemoryRows } from "../../src/history/projection/memory-rows.ts"
import { canSkip, SKIP_TEST_BYTES, startProjection, step } from "../../src/history/projection/projection.ts"
import { replay } from "../support/replay.ts"
import { restore } from "../../src/history/context/restore.ts"
import { anyLog } from "./random-log.ts"
import { agent, event, item, legacyLog, modelItem, outline, paginatedLog, said, turnContext, user } from "./records.ts"

const seeded = { seed: 1, numRuns: 150 }

function freeze(value) {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(freeze)
  return value
}

function changesOf(log, carry) {
  const rows = new MemoryRows()
  let { state } = startProjection(log[0].payload)
  return log.flatMap((record) => {
    const next = rows.take(step(carry(state), record))
    state = next.state
    return next.changes
  })
}

const placesIn = (value) =>
  typeof value === "object" && value !== null
    ? Object.keys(value).flatMap((key) => [[value, key], ...placesIn(value[key])])
    : []

it("a step changes neither argument, and its state can be stored as JSON after any record", () => {
  const property = fc.property(anyLog, (log) => {
    expect(changesOf(log, (state) => JSON.parse(JSON.stringify(state)))).toEqual(changesOf(freeze(log), freeze))
  })
  fc.assert(property, seeded)
})

it("a damaged record is reported, and the rest reads as if it were not there", () => {
  const odd = fc.constantFrom(null, 7, -1.5, "constructor", true, [], [null], {})
  const property = fc.property(anyLog, fc.array(fc.tuple(fc.nat(), odd), { minLength: 5 }), (clean, edits) => {
    const log = structuredClone(clean)
    const places = log.slice(1).flatMap(placesIn)
    for (const [index, value] of places.length > 0 ? edits : []) {
      const [parent, key] = places[index % places.length]
      parent[key] = value
    }
    const { problems, ...read } = replay(log, { recoverToolCalls: true })
    const rest = log.filter((_, index) => !problems.some((problem) => problem.index === index))
    expect(replay(rest, { recoverToolCalls: true })).toEqual({ ...read, problems: [] })
    expect(restore(log[0].payload, log.toReversed())).toEqual(restore(log[0].payload, rest.toReversed()))
  })
  fc.assert(property, seeded)
})

it("damage is named, while a record of another release is no damage", () => {
  const { problems } = replay(
    legacyLog(
      agent(7),
      { ...user("a"), timestamp: null },
      item("t", { type: "FileChange", id: "f", changes: JSON.parse('{"__proto__": null}') }),
      { type: "something_new", payload: 1 },
      event("something_new"),
      item("t", { type: "SomethingNew" }),
      turnContext({ sandbox_policy: { mode: "read-only" }, collaboration_mode: { mode: "custom", model: "m" } }),
    ),
  )
  expect(problems).toEqual([
    { index: 1, problem: "its agent_message has a bad message (expected string, received number)" },
    { index: 2, problem: "it has no timestamp" },
    { index: 3, problem: expect.stringContaining("its FileChange item has a bad changes") },
  ])
})

it("half of a surrogate pair is text like any other", () => {
  expect(outline(legacyLog(user("cut \ud83e")))).toEqual([["rollout-1", "completed", "cut \ud83e"]])
})

const isSkipped = (log, record) =>
  canSkip(startProjection(log[0].payload).state, JSON.stringify(record).slice(0, SKIP_TEST_BYTES))

it("the model's items need no parsing, but only in a paginated log", () => {
  const logs = [paginatedLog, legacyLog].map((make) => make(modelItem(said("user", "hi"))))
  expect(logs.map((log) => isSkipped(log, log[1]))).toEqual([true, false])
})

it("skipping lines changes neither turns nor summary", () => {
  const property = fc.property(anyLog, (log) => {
    expect(replay(log.filter((record) => !isSkipped(log, record)))).toEqual(replay(log))
  })
  fc.assert(property, seeded)
})

it("a log without a header is refused", () => {
  expect(() => replay(legacyLog(user("a")).slice(1))).toThrow(expect.objectContaining({ _tag: "RolloutCorrupt" }))
})
