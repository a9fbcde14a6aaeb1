// Counts the work of one turn of the in-process benchmark, on SQLite. test/runtime/work.test.ts holds the counts.
import { createHook } from "node:async_hooks"
import { setImmediate } from "node:timers/promises"
import Database from "better-sqlite3"
import * as Effect from "effect/Effect"
import { ANSWER, OUTPUT } from "./in-process/turn.mjs"

/** `loom` is the package. The count is the least of several turns, since one in a new second also updates the listing. */
export async function workOfATurn({ openRuntime, scriptedModel, sqliteStore, tool }, file) {
  let counts = {}
  const add = (name, amount = 1) => void (counts[name] = (counts[name] ?? 0) + amount)
  const restorers = []
  function spy(owner, method, count) {
    const original = owner[method]
    restorers.push(() => (owner[method] = original))
    owner[method] = function (...args) {
      const result = original.apply(this, args)
      count(result, this, args)
      return result
    }
  }

  const script = ({ input }) => (input.at(-1).type === "message" ? { tool: "look" } : ANSWER)
  const runtime = await openRuntime({
    store: sqliteStore(file),
    model: scriptedModel(script, { keepRequests: false }),
    tools: { look: tool({ description: "Looks", run: () => OUTPUT }) },
    pollMs: 3_600_000,
    inspect: ({ type }) => type === "@xstate.microstep" && add("transitions"),
  })
  const thread = await runtime.start()
  const statement = Object.getPrototypeOf(new Database(":memory:").prepare("SELECT 1"))
  for (const method of ["get", "all", "iterate"]) spy(statement, method, () => add("statements"))
  spy(
    statement,
    "run",
    ({ changes }, { source }) => (add("statements"), add("rows", changes), source === "COMMIT" && add("commits")),
  )
  spy(Database.prototype, "exec", (_, __, [sql]) => add("statements", sql.split(";").length))
  spy(JSON, "stringify", () => add("encodings"))
  const promises = createHook({ init: (_, type) => type === "PROMISE" && add("promises") }).enable()
  const turns = []
  try {
    while (turns.length < 8) {
      const fiberBefore = Effect.runSync(Effect.fiberId)
      counts = {}
      await (await thread.send("A question")).result()
      await setImmediate()
      turns.push({ ...counts, effectRuns: Effect.runSync(Effect.fiberId) - fiberBefore - 1 })
    }
  } finally {
    promises.disable()
    for (const restore of restorers) restore()
    await runtime.close()
  }
  return Object.fromEntries(
    Object.keys(turns[1]).map((name) => [name, Math.min(...turns.slice(1).map((turn) => turn[name]))]),
  )
}
