// Our reducers and the real Codex read the same random logs. Set SEED to try others.
import fc from "fast-check"
import { expect, it, onTestFinished } from "vitest"
import { toThreadItem } from "../../src/history/projection/items.ts"
import { recordsFor } from "../../src/history/codec/policy.ts"
import { Replay } from "../../src/history/projection/replay.ts"
import { toTurnItem } from "../../src/history/projection/turn-items.ts"
import { threadIdOf, turnItem } from "../history/random-items.ts"
import { logBody, wholeLog } from "../history/random-log.ts"
import { completed, item, started } from "../history/records.ts"
import { codexHome, startCodex } from "./codex.ts"

const seed = Number(process.env.SEED ?? 1)
const MODES = ["legacy", "paginated"]
const TIMEOUT_MS = 600_000

function ours(log) {
  const history = new Replay(log[0].payload)
  for (const record of log) history.add(record)
  // Nobody runs these threads, so a turn without an end is stale.
  const turns = (view) =>
    history.turns(view).map((turn) => (turn.status === "inProgress" ? { ...turn, status: "interrupted" } : turn))
  const { preview, name } = history.summary
  return { preview, name, full: turns("full"), summary: turns("summary") }
}

async function theirs(codex, [{ payload: header }]) {
  const threadId = header.id
  const { preview, name } = (await codex.request("thread/read", { threadId })).thread
  if (header.history_mode === "paginated") {
    // Codex shows no turns of a paginated file that it has not resumed.
    await codex.request("thread/resume", { threadId, excludeTurns: true })
    await codex.request("thread/unsubscribe", { threadId })
  }
  const { thread } = await codex.request("thread/read", { threadId, includeTurns: true })
  const { data } = await codex.request("thread/turns/list", { threadId, limit: 100, sortDirection: "asc" })
  return { preview, name, full: thread.turns, summary: data }
}

/** Gives the number of items that were compared. */
async function compare(mode, bodies) {
  const home = codexHome()
  const logs = bodies.map((body, index) => wholeLog(mode, body, threadIdOf(index + 1)))
  for (const log of logs) home.addRollout(log)
  const codex = await startCodex(home.path)
  onTestFinished(() => codex.close().finally(home.remove))
  let items = 0
  for (const [index, log] of logs.entries()) {
    const expected = await theirs(codex, log)
    expect(ours(log), `log ${index} of seed ${seed}`).toEqual(expected)
    items += expected.full.flatMap((turn) => turn.items).length
  }
  return items
}

it.each(MODES)("1,000 random %s logs read the same", { timeout: TIMEOUT_MS }, async (mode) => {
  expect(await compare(mode, fc.sample(logBody(mode), { seed, numRuns: 1000 }))).toBeGreaterThan(2000)
})

it.each(MODES)("items that we store in a %s log read the same", { timeout: TIMEOUT_MS }, async (mode) => {
  // Codex does not know `shown`, and works a command's line out again.
  const stored = turnItem.map((each) => toTurnItem(toThreadItem(each))).filter((each) => !each.shown)
  const turn = fc
    .array(stored, { minLength: 10, maxLength: 20 })
    .map((items) => [started("t"), ...items.flatMap((each) => recordsFor(item("t", each), mode)), completed("t")])
  expect(await compare(mode, fc.sample(turn, { seed, numRuns: 100 }))).toBeGreaterThan(400)
})
