import assert from "node:assert/strict"
import { expect, it } from "vitest"
import * as z from "zod"
import { scriptedModel, workflow } from "../../src/index.ts"
import { crashTest, testRuntime } from "../../src/testing/index.ts"
import { failureOf, lines, turnsOf } from "../support/runtime.ts"
import { DAY } from "../workflows/support.ts"

const HOUR = DAY / 24

/** Its task "note" notes the time at which it runs, and "wait" lasts until a signal. */
async function openAt(time: string | number) {
  const [times, errors] = [[], []]
  const tasks = {
    note: workflow({ input: z.number().optional(), run: (_, { step }) => step("note", () => times.push(kit.now())) }),
    wait: workflow({ run: (again, { receive, continueAsNew }) => (again ? continueAsNew() : receive("go")) }),
  }
  const kit = await testRuntime({
    tasks,
    nowMs: new Date(time).getTime(),
    onError: (error) => errors.push(error.message),
  })
  const { id: threadId } = await kit.runtime.start({ metadata: { tenant: "acme" } })
  const only = async () => (await kit.runtime.schedules()).data[0]
  return Object.assign(kit, { times, errors, tasks, threadId, only, noting: { threadId, run: { task: "note" } } })
}

it.each([
  ["weekdays", "0 9 * * 1-5", "2027-01-01T12:00Z", ["01-04T08:00"]],
  ["a time that the clocks skip", "30 2 * * *", "2027-03-26T12:00Z", ["03-27T01:30", "03-28T01:30", "03-29T00:30"]],
  ["two that they skip", "0,30 2 28 3 *", "2027-03-26T12:00Z", ["03-28T01:00", "03-28T01:30"]],
  ["one that they skip, and the one that it becomes", "15 2,3 28 3 *", "2027-03-26T12:00Z", ["03-28T01:15"]],
  ["a time that the clocks repeat", "30 2 * * *", "2027-10-29T12:00Z", ["10-30T00:30", "10-31T00:30", "11-01T01:30"]],
])("cron fires once at each local time: %s", async (_, cron, from, expected) => {
  await using kit = await openAt(from)
  await kit.runtime.schedule("s", { cron, timeZone: "Europe/Paris", ...kit.noting })
  await kit.advance(3 * DAY)

  expect(kit.times.map((ms) => new Date(ms).toISOString().slice(5, 16))).toEqual(expected)
})

it("a single time that is set again fires, though the last firing's turn is open", async () => {
  await using kit = await openAt(0)
  await kit.runtime.schedule("s", { atMs: HOUR, start: {}, run: { task: "wait" } })
  await kit.advance(2 * HOUR)
  await kit.runtime.schedule("s", { atMs: 3 * HOUR, ...kit.noting })
  await kit.advance(2 * HOUR)

  expect(kit.times).toHaveLength(1)
})

it("a time that was missed still fires after a deploy that changes only the input", async () => {
  await using kit = await openAt(0)
  await kit.runtime.schedule("s", { everyMs: DAY, ...kit.noting })
  await kit.restart({ tasks: {} })
  await kit.advance(DAY + HOUR)
  await kit.runtime.schedule("s", { everyMs: DAY, threadId: kit.threadId, run: { task: "note", input: 2 } })
  await kit.restart({ tasks: kit.tasks })
  await kit.advance(HOUR)

  expect([kit.times.length, (await kit.only()).nextAtMs]).toEqual([1, 2 * DAY])
})

it("times that were missed fire once, and an interval keeps its phase", async () => {
  await using kit = await openAt(0)
  await kit.runtime.schedule("s", { everyMs: HOUR, ...kit.noting })
  await kit.advance(HOUR)
  await kit.restart({ tasks: {} })
  await kit.advance(5.5 * HOUR)
  await kit.restart({ tasks: kit.tasks })
  await kit.advance(HOUR)

  expect([kit.times.map((ms) => ms / HOUR), kit.errors]).toEqual([[1, 6.5, 7], []])
})

it("setting it again keeps an unchanged one's time and a spent one spent, and replaces any other", async () => {
  await using kit = await openAt(0)
  const set = async (when) => (await kit.runtime.schedule("s", { ...when, ...kit.noting })).nextAtMs
  await set({ everyMs: DAY })
  await kit.advance(HOUR)
  expect([await set({ everyMs: DAY }), await set({ everyMs: 2 * DAY }), await set({ atMs: 5 })]).toEqual([
    DAY,
    2 * DAY + HOUR,
    5,
  ])
  await kit.advance(0)
  expect(await set({ atMs: 5 })).toBe(null)
  await kit.runtime.schedule("s", { atMs: 5, threadId: kit.threadId, run: { task: "note", input: 1 } })
  await kit.advance(3 * DAY)

  expect(kit.times).toEqual([HOUR])
  expect([await kit.runtime.unschedule("s"), await kit.runtime.unschedule("s")]).toEqual([true, false])
})

it("a firing is skipped while the last one's turn, or its continuation, is open", async () => {
  await using kit = await openAt(0)
  await kit.runtime.schedule("s", { everyMs: HOUR, start: {}, run: { task: "wait", input: true } })
  await kit.advance(HOUR)
  const { last } = await kit.only()
  await kit.advance(HOUR)
  expect(await kit.only()).toMatchObject({ nextAtMs: 3 * HOUR, last: { atMs: 2 * HOUR, status: "skipped" } })
  await kit.runtime.signal(last.threadId, "go")
  await kit.advance(HOUR)

  expect([(await kit.only()).last.status, (await kit.runtime.list()).data.length]).toEqual(["fired", 2])
})

it("a firing that fails is reported and does not stop the next, and a schedule goes with its thread", async () => {
  await using kit = await openAt(0)
  await kit.runtime.schedule("s", { everyMs: HOUR, ...kit.noting })
  await kit.advance(HOUR)
  await kit.runtime.archive(kit.threadId)
  await kit.advance(HOUR)
  expect([(await kit.only()).last, kit.errors]).toEqual([
    { atMs: 2 * HOUR, status: "failed", error: expect.stringContaining("archived") },
    [expect.stringContaining('the schedule "s" did not fire')],
  ])
  await kit.runtime.unarchive(kit.threadId)
  await kit.advance(HOUR)
  await kit.runtime.delete(kit.threadId)

  expect([kit.times, await kit.only()]).toEqual([[HOUR, 3 * HOUR], undefined])
})

it("a runtime that lacks what a firing needs says so once, and leaves it to one that has it", async () => {
  await using kit = await openAt(0)
  await kit.runtime.schedule("s", { atMs: HOUR, threadId: kit.threadId, send: "Write the digest." })
  await kit.advance(DAY)
  await kit.restart({ model: scriptedModel(["Here."]) })
  await kit.advance(0)

  expect(kit.errors).toEqual(['the schedule "s" waits for a runtime that has a model'])
  expect(lines((await turnsOf(kit.runtime, kit.threadId))[0].items)).toEqual([
    "user: Write the digest.",
    "agent: Here.",
  ])
})

it("schedules are paged, and found by the metadata of their thread or their start", async () => {
  await using kit = await openAt(0)
  await kit.runtime.schedule("a", { everyMs: DAY, ...kit.noting })
  for (const tenant of ["acme", "other"])
    await kit.runtime.schedule(tenant, { everyMs: DAY, start: { metadata: { tenant } }, send: "Hi" })
  const query = { metadata: { tenant: "acme" }, limit: 1 }
  const first = await kit.runtime.schedules(query)

  expect(first.data).toEqual([{ id: "a", everyMs: DAY, ...kit.noting, nextAtMs: DAY, last: null }])
  expect(await kit.runtime.schedules({ ...query, cursor: first.nextCursor })).toMatchObject({
    data: [{ id: "acme" }],
    nextCursor: null,
  })
})

it("each due time fires once, wherever the process dies", async () => {
  await crashTest(() => {
    const runs = new Set()
    return {
      options: { tasks: { note: workflow({ run: (_, { turnId }) => runs.add(turnId).size }) }, nowMs: 0 },
      async play(runtime, { advance }) {
        await runtime.schedule("s", { everyMs: HOUR, start: {}, run: { task: "note" } })
        await advance(2 * HOUR)
        return (await runtime.list()).data.length
      },
      check: (threads) => assert.deepEqual([threads, runs.size], [2, 2]),
    }
  })
})

it("a schedule that could never fire is refused when it is set", async () => {
  await using kit = await openAt(0)
  const fields = []
  for (const options of [
    { cron: "61 * * * *" },
    { cron: "0 0 31 2 *" },
    { cron: "* * * * *", timeZone: "Mars/Olympus" },
    { everyMs: 1, timeZone: "UTC" },
    { everyMs: 0 },
    { everyMs: 1, atMs: 1 },
    { everyMs: 1, send: "Hi" },
    { everyMs: 1, run: { task: "shell" } },
    { everyMs: 1, run: { task: "nothing" } },
    { everyMs: 1, run: { task: "note", input: "text" } },
    { everyMs: 1, threadId: undefined, start: { key: "k" } },
    { everyMs: 1, threadId: undefined, start: { sandbox: "none" } },
    { everyMs: 1, threadId: crypto.randomUUID() },
  ]) {
    const { field, _tag } = await failureOf(kit.runtime.schedule("s", { ...kit.noting, ...options }))
    fields.push(field ?? _tag)
  }

  expect(fields.join(" ")).toBe(
    "cron cron timeZone timeZone everyMs atMs send run.task run.task input start.key sandbox ThreadNotFound",
  )
  expect(await kit.only()).toBeUndefined()
})
