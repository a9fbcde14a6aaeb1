// What must hold of the workflows in any run, on all of its threads. It is judged by the commits that have landed.
import assert from "node:assert/strict"
import type { DurableEventBody } from "../../protocol/thread-event.ts"
import type { ThreadItem } from "../../protocol/thread-item.ts"
import type { Simulation } from "./simulation.ts"
import { sentText } from "./transcript.ts"
import { CONCURRENCY, RENAMED } from "./workflows.ts"

type Operation = Extract<ThreadItem, { type: "dynamicToolCall" }>

const eventsOf = ({ landed }: Simulation, commits?: number): DurableEventBody[] =>
  landed.slice(0, commits).flatMap(({ journal }) => journal.events ?? [])

const itemsOf = (events: DurableEventBody[], type: "item.started" | "item.completed"): ThreadItem[] =>
  events.flatMap((event) => (event.type === type ? [event.item] : []))

const callsOf = (items: ThreadItem[]): Operation[] => items.filter((item) => item.type === "dynamicToolCall")
const textOf = ({ contentItems }: Operation): string =>
  contentItems?.[0]?.type === "inputText" ? contentItems[0].text : ""

/** The runs that were accepted, continued or begun as a task, and have no end yet. */
export function openRuns(simulation: Simulation): unknown[] {
  const ends = eventsOf(simulation).filter((event) => event.type === "turn.completed")
  return [
    ...simulation.calls.flatMap(({ name, outcome, value }) => (name === "run" && outcome === "ok" ? [value] : [])),
    ...ends.flatMap(({ nextTurnId }) => nextTurnId ?? []),
    ...[...simulation.workflows.runs.values()].flatMap(({ workflow, turnId }) => (workflow === "tool" ? [] : turnId)),
  ].filter((id) => !ends.some(({ turnId }) => turnId === id))
}

/** For each call that went to the background, how many messages have brought its result. */
function reportCounts(simulation: Simulation): number[] {
  const items = itemsOf(eventsOf(simulation), "item.completed")
  const texts = items.flatMap(sentText)
  return callsOf(items)
    .filter(({ tool, status }) => tool === "background" && status === "completed")
    .map((call) => (JSON.parse(textOf(call)) as { id: string }).id)
    .map((id) => texts.filter((text) => text.includes(id)).length)
}

/** Closing a thread ends its background runs without a result. */
export const owesReport = (simulation: Simulation): boolean =>
  !simulation.moves.has("close") && reportCounts(simulation).includes(0)

export function checkWorkflows(simulation: Simulation): void {
  checkSteps(simulation)
  checkReplays(simulation)
  checkSignals(simulation)
  checkConcurrency(simulation)
  assert(Math.max(...reportCounts(simulation)) <= 1, "the result of a background run came twice")
}

function checkSteps(simulation: Simulation): void {
  const { starts } = simulation.workflows
  for (const [index, { name, attempt, idempotencyKey, repeatable, retries = 0, landed }] of starts.entries()) {
    const events = eventsOf(simulation, landed)
    const attempts = (type: "item.started" | "item.completed"): Operation[] =>
      callsOf(itemsOf(events, type)).filter((call) => call.tool === name && "attempt" in (call.arguments as object))
    assert(attempts("item.started").length >= attempt, `a step began before that was stored: ${name}`)
    const earlier = starts
      .slice(0, index)
      .filter((start) => start.name.replace(RENAMED, "") === name.replace(RENAMED, ""))
    const threw = attempts("item.completed").filter((call) => textOf(call) === "Error: not yet").length
    assert(repeatable || earlier.length <= Math.min(threw, retries), `a step began twice: ${name}`)
    const hasResult = attempts("item.completed").some(({ status }) => status === "completed")
    assert(!hasResult, `a step began after its result was stored: ${name}`)
    for (const start of earlier) assert.equal(start.idempotencyKey, idempotencyKey, "the key of a repeated step")
  }
}

/** Whatever a step was based on, every replay gives the same results in the same order. */
function checkReplays({ workflows }: Simulation): void {
  for (const { views } of workflows.runs.values()) {
    const longest = views.toSorted((a, b) => b.length - a.length)[0]!
    for (const view of views) assert.deepEqual(view, longest.slice(0, view.length), "the results that a run was given")
  }
}

/** By now a run has taken the signals that were left. */
function checkSignals(simulation: Simulation): void {
  const consumed = callsOf(itemsOf(eventsOf(simulation), "item.completed"))
    .filter(({ namespace, status }) => namespace === "receive" && status === "completed")
    .flatMap((call) => (JSON.parse(textOf(call)) as string | null) ?? [])
  assert.deepEqual(consumed, [...new Set(consumed)], "a signal was consumed twice")
  for (const { name, about, outcome } of simulation.calls) {
    if (name !== "signal" || outcome !== "ok") continue
    assert(consumed.includes(about!) && simulation.workflows.received.has(about), `a signal was lost: ${about}`)
  }
}

/** A run holds its place from its start to its end, and passes it to its continuation. */
function checkConcurrency(simulation: Simulation): void {
  const tickets = [...simulation.workflows.runs.values()].filter(({ workflow }) => workflow === "ticket")
  const places = new Set<string>()
  for (const event of eventsOf(simulation)) {
    if (event.type === "turn.started" && tickets.some(({ turnId }) => turnId === event.turnId)) places.add(event.turnId)
    if (event.type === "turn.completed" && places.delete(event.turnId) && event.nextTurnId) places.add(event.nextTurnId)
    assert(places.size <= CONCURRENCY, "more runs were open than their concurrency allows")
  }
}
