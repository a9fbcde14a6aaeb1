import { describe, expect, it } from "vitest"
import { memoryStore, type ThreadHandle } from "../../src/index.ts"
import { DURABLE_STORES, failureOf, forever, lines, open, openThread, turnsOf } from "../support/runtime.ts"

const echo: Parameters<typeof open>[0] = ({ input }) => `re ${lines(input).at(-1)!.slice(6, 9)}`
const say = async (thread: ThreadHandle, text: string) => (await (await thread.send(text)).result()).id

const CASES = Object.entries({ memory: memoryStore, ...DURABLE_STORES }).flatMap(([name, store]) =>
  (["legacy", "paginated"] as const).map((historyMode) => ({ name, store, historyMode })),
)

describe.each(CASES)("a $historyMode thread in the $name store", ({ store, historyMode }) => {
  async function threeTurns() {
    const opened = await openThread(echo, { store: store() }, { historyMode, instructions: "Be brief" })
    const ids = [await say(opened.thread, "one"), await say(opened.thread, "two"), await say(opened.thread, "six")]
    /** What the model is sent next, here and then after a restart. */
    async function prompts(thread: ThreadHandle) {
      await say(thread, "now")
      await opened.runtime.close()
      const later = await open(echo, { store: opened.store })
      await say(await later.runtime.resume(thread.id), "end")
      expect(later.model.requests[0]!.instructions).toBe("Be brief")
      const now = lines(opened.model.requests.at(-1)!.input)
      expect(lines(later.model.requests[0]!.input)).toEqual([...now, "assistant: re now", "user: end"])
      return now
    }
    const drop = (turns: number, from: string) =>
      historyMode === "legacy" ? opened.thread.rollback(turns) : opened.thread.revert(from)
    return { ...opened, ids, prompts, drop }
  }

  it("forgets the turns that were taken back", async () => {
    const { runtime, thread, ids, prompts, drop } = await threeTurns()
    await drop(2, ids[1]!)

    expect((await turnsOf(runtime, thread.id)).map(({ id }) => id)).toEqual([ids[0]])
    expect(await prompts(thread)).toEqual(["user: one", "assistant: re one", "user: now"])
  })

  it("goes on from a summary after a compaction, and keeps its history", async () => {
    const { runtime, thread, prompts } = await threeTurns()
    await (await thread.compact()).result()

    expect(await turnsOf(runtime, thread.id)).toHaveLength(4)
    expect(await prompts(thread)).toEqual([
      "user: one",
      "user: two",
      "user: six",
      expect.stringContaining("summary"),
      "user: now",
    ])
  })

  it("has its old context again when the compaction is taken back", async () => {
    const { thread, ids, prompts, drop } = await threeTurns()
    await (await thread.compact()).result()
    await drop(2, ids[2]!)

    expect(await prompts(thread)).toEqual([
      "user: one",
      "assistant: re one",
      "user: two",
      "assistant: re two",
      "user: now",
    ])
  })

  it("forks up to a turn, and the fork stays whole when the source is deleted", async () => {
    const { runtime, thread, ids, prompts } = await threeTurns()
    const fork = await runtime.fork(thread.id, { lastTurnId: ids[0] })
    await runtime.delete(thread.id)

    expect(await runtime.read(fork.id, { includeTurns: true })).toMatchObject({
      forkedFromId: thread.id,
      turns: [{ id: ids[0] }],
    })
    expect(await failureOf(thread.send("gone"))).toMatchObject({ _tag: "ThreadClosed" })
    expect(await prompts(fork)).toEqual(["user: one", "assistant: re one", "user: now"])
  })

  it("is renamed, archived and brought back", async () => {
    const { runtime, thread } = await threeTurns()
    await runtime.rename(thread.id, "Numbers")
    await runtime.archive(thread.id)
    expect([(await runtime.list()).data, (await runtime.list({ archived: true })).data]).toMatchObject([
      [],
      [{ name: "Numbers" }],
    ])

    await runtime.unarchive(thread.id)
    await say(await runtime.resume(thread.id), "ten")
    expect(await turnsOf(runtime, thread.id)).toHaveLength(4)
  })
})

it("a rollback in mid-turn is refused, and changes no status", async () => {
  const { runtime, thread } = await openThread([[forever]], {}, { historyMode: "legacy" })
  await thread.send("Go")

  expect(await failureOf(thread.rollback(1))).toMatchObject({ _tag: "ThreadBusy" })
  expect((await runtime.read(thread.id)).status.type).toBe("active")
})

it("a fork of a running thread has that turn as interrupted, and may change settings", async () => {
  const { runtime, thread, model } = await openThread(
    ({ effort }) => (effort ? "Ok" : [forever]),
    {},
    { metadata: { tenant: "a" } },
  )
  const running = await thread.send("Go")
  const fork = await runtime.fork(thread.id, { effort: "high" })
  await say(fork, "Instead")
  expect((await runtime.events(fork.id).next()).value).toMatchObject({ type: "turn.started" })
  expect(await runtime.turn(fork.id, running.id).result()).toMatchObject({ status: "interrupted", items: [{}] })

  expect(await runtime.read(fork.id, { includeTurns: true })).toMatchObject({
    metadata: { tenant: "a" },
    turns: [{ status: "interrupted" }, { status: "completed" }],
  })
  expect(lines(model.requests.at(-1)!.input)).toEqual(["user: Go", "user: <turn_aborted>", "user: Instead"])
  expect((await turnsOf(runtime, thread.id))[0]!.status).toBe("inProgress")
})
