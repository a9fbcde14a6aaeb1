import { SpanStatusCode } from "@opentelemetry/api"
import { expect, it } from "vitest"
import { parkedRun } from "../support/eventful-run.ts"
import { DURABLE_STORES, open } from "../support/runtime.ts"
import { begin, DAY, untilAborted, waitOf } from "../workflows/support.ts"
import { tracing } from "./sdk.ts"

const msOf = ([seconds, nanos]) => Math.round(seconds * 1000 + nanos / 1e6)
const rowsOf = (spans) =>
  spans
    .filter(({ attributes }) => attributes["threadloom.operation.name"])
    .map(({ name, attributes, status }) =>
      [name, attributes["threadloom.operation.attempt"], attributes["error.type"], status.message].filter(Boolean),
    )

it("each attempt and each wait of a run is a span, in one trace across a restart, and holds no value", async () => {
  const { spans, named, paths } = tracing()
  const first = await parkedRun({ store: DURABLE_STORES.sqlite() })
  const { createdAtMs } = await waitOf(first.turn, "remind")
  await first.runtime.close()
  const { runtime } = await open([], { store: first.store, tasks: first.tasks })
  await runtime.signal(first.thread.id, "parcel", { secret: 1 })
  await runtime.turn(first.thread.id, first.turn.id).result()
  await runtime.close()

  expect(rowsOf(spans())).toEqual([
    ["step load", 1, "RangeError", "the shop is down"],
    ["step load", 2],
    ["exec check", 1],
    ["prompt judge"],
    ["agent letter"],
    ["receive reply"],
    ["ask sign-off"],
    ["receive parcel"],
    ["sleep remind"],
    ["step refund", 1],
  ])
  expect(named("step load")[1]!.attributes).toEqual({
    "gen_ai.conversation.id": first.thread.id,
    "threadloom.operation.kind": "step",
    "threadloom.operation.name": "load",
    "threadloom.operation.attempt": 2,
  })
  expect(paths()).toEqual(
    expect.arrayContaining([
      "invoke_workflow claim > step load",
      "invoke_workflow claim > invoke_agent",
      "invoke_workflow claim > invoke_workflow claim > receive parcel",
    ]),
  )
  expect(msOf(named("receive parcel")[0]!.startTime)).toBeLessThanOrEqual(createdAtMs)
  expect(JSON.stringify(spans().map(({ attributes }) => attributes))).not.toMatch(/secret|fair|customer|total"|paid/)
})

it("a step's own spans are its children, and one that times out has failed, even if it never returns", async () => {
  const { spans, paths, host } = tracing()
  const { turn } = await begin(async (_, { step }) => {
    await step("look", () => host.startActiveSpan("query", (span) => span.end()))
    await step("hang", () => new Promise(() => {}), { timeoutMs: 1 }).catch(() => {})
    await step("slow", untilAborted, { timeoutMs: 1 }).catch(() => {})
  })
  await turn.result()

  expect(paths()).toContain("invoke_workflow job > step look > query")
  expect(rowsOf(spans()).map((row) => row.slice(0, 3))).toEqual([
    ["step look", 1],
    ["step hang", 1, "TimeoutError"],
    ["step slow", 1, "TimeoutError"],
  ])
})

it("an interrupt is no error of a step or a wait", async () => {
  const { spans } = tracing()
  const { thread, turn } = await begin((_, { step, sleep }) =>
    Promise.all([step("work", untilAborted), sleep("rest", DAY)]),
  )
  await waitOf(turn, "rest")
  await thread.interrupt()

  expect(rowsOf(spans()).sort((a, b) => a[0].localeCompare(b[0]))).toEqual([["sleep rest"], ["step work", 1]])
  expect(spans().filter(({ status }) => status.code === SpanStatusCode.ERROR)).toEqual([])
})
