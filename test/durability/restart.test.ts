import { describe, expect, it } from "vitest"
import type { ToolContext } from "../../src/index.ts"
import {
  collect,
  DURABLE_STORES,
  failureOf,
  forever,
  lines,
  open,
  openThread,
  pause,
  spyTool,
  turnsOf,
  until,
  waiterOf,
} from "../support/runtime.ts"

const ACCEPT = { decision: "accept" } as const

describe.each(Object.entries(DURABLE_STORES))("in the %s store", (_, store) => {
  describe("a waiter", () => {
    async function parked(options = {}) {
      const tools = { look: spyTool({ run: () => "seen" }), pay: spyTool({ needsApproval: true, ...options }) }
      const first = await openThread([[{ tool: "look" }, { tool: "pay" }]], { tools, store: store() })
      const turn = await first.thread.send("Go")
      const waiter = await waiterOf(turn)
      await until(turn.events(), "item.completed", ({ item }) => item.type === "dynamicToolCall")
      return { first, tools, turn, waiter }
    }

    it.each(["crash", "close"])("outlives a %s: it is listed, and its answer continues the same turn", async (how) => {
      const { first, tools, turn, waiter } = await parked()
      await (how === "crash" ? first.crash() : first.runtime.close({ drainMs: 60_000 }))
      const { runtime, model } = await open(["Done"], { tools, store: first.store })

      expect([(await runtime.waiters()).data, await runtime.loaded()]).toEqual([[waiter], []])
      expect(await runtime.read(turn.threadId, { includeTurns: true })).toMatchObject({
        status: { type: "active", activeFlags: ["waitingOnApproval"] },
        turns: [{ status: "inProgress" }],
      })
      expect((await runtime.answer(waiter.id, ACCEPT)).status).toBe("applied")
      expect((await runtime.turn(turn.threadId, turn.id).result()).text).toBe("Done")
      expect(lines(model.requests[0]!.input).slice(3)).toEqual(["output: seen", "output: ok"])
      expect([tools.look.runs.length, tools.pay.runs.length]).toEqual([1, 1])
      expect((await runtime.answer(waiter.id, ACCEPT)).status).toBe("alreadyAnswered")
    })

    it("meets its deadline while its thread is not loaded", async () => {
      const { first, tools, turn } = await parked({ approvalTimeoutMs: 300 })
      await first.crash()
      const { runtime } = await open(() => "Too late", { tools, store: first.store })

      const { resolution } = await until(runtime.turn(turn.threadId, turn.id).events(), "waiter.resolved")
      expect([resolution, tools.pay.runs]).toMatchObject([{ cause: "expired" }, []])
    })

    it("can be answered by a runtime that lacks the model or the tool, and is left for one that has both", async () => {
      const { first, tools, turn, waiter } = await parked()
      await first.crash()
      const desk = await open([], { model: undefined, store: first.store })
      const stranger = await open([], { store: first.store })
      await stranger.runtime.resume(turn.threadId)
      await desk.runtime.answer(waiter.id, ACCEPT)
      const result = desk.runtime.turn(turn.threadId, turn.id).result()
      await open(["Done"], { tools, store: first.store })

      expect([(await result).text, tools.pay.runs.length, stranger.model.requests]).toEqual(["Done", 1, []])
    })

    it("that was cancelled while nobody held the thread stops its siblings too", async () => {
      const tools = { pay: spyTool({ needsApproval: true }) }
      const first = await openThread([[{ tool: "pay" }, { tool: "pay" }]], { tools, store: store() })
      const turn = await first.thread.send("Go")
      const [accepted, cancelled] = [await waiterOf(turn), await waiterOf(turn, 1)]
      await first.crash()
      const desk = await open([], { model: undefined, store: first.store })
      await desk.runtime.answer(cancelled.id, { decision: "cancel" })
      await desk.runtime.answer(accepted.id, ACCEPT)
      const { runtime } = await open([], { tools, store: first.store })

      expect([(await runtime.turn(turn.threadId, turn.id).result()).status, tools.pay.runs]).toEqual([
        "interrupted",
        [],
      ])
    })

    it("lets its thread be unloaded, and a message that comes meanwhile is not lost", async () => {
      const { runtime, thread } = await openThread([{ tool: "pay" }, "Done"], {
        tools: { pay: spyTool({ needsApproval: true }) },
        idleMs: 1,
        store: store(),
      })
      const turn = await thread.send("Go")
      const waiter = await waiterOf(turn)
      await expect.poll(() => runtime.loaded(), { interval: 2 }).toEqual([])
      await thread.send("And hurry")
      await expect.poll(() => runtime.loaded(), { interval: 2 }).toEqual([])
      await runtime.answer(waiter.id, ACCEPT)

      expect(lines((await turn.result()).items)).toEqual([
        "user: Go",
        "pay: completed",
        "user: And hurry",
        "agent: Done",
      ])
    })
  })

  describe("a key", () => {
    it("gives the first result of start, send, steer and fork: concurrently, and after a restart", async () => {
      const first = await open([[forever]], { store: store() })
      const twice = async <T extends { id: string }>(call: () => Promise<T>) => {
        const [a, b] = await Promise.all([call(), call()])
        expect(a.id).toBe(b.id)
        return a
      }
      const play = async ({ runtime }: typeof first) => {
        const thread = await twice(() => runtime.start({ key: "ticket", metadata: { a: "1" } }))
        const turn = await twice(() => thread.send("Go", { key: "m1" }))
        const steered = await twice(() => thread.steer("More", { key: "m2" }))
        const queued = await twice(() => thread.send("Later", { key: "m3", ifBusy: "queue" }))
        return [
          thread.id,
          turn.id,
          steered.id,
          queued.id,
          (await twice(() => runtime.fork(thread.id, { key: "copy" }))).id,
        ]
      }
      const ids = await play(first)
      await first.crash()
      const second = await open(() => "Ok", { store: first.store })

      expect(await play(second)).toEqual(ids)
      await second.runtime.turn(ids[0]!, ids[3]!).result()
      expect((await turnsOf(second.runtime, ids[0]!)).map(({ items }) => lines(items))).toEqual([
        ["user: Go", "user: More", "agent: Ok"],
        ["user: Later", "agent: Ok"],
      ])
      expect((await second.runtime.list()).data).toHaveLength(2)
    })

    it("conflicts with other input, and a message's key counts only in its thread", async () => {
      const { runtime, thread } = await openThread(() => "Ok", { store: store() }, { key: "ticket" })
      await (await thread.send("Go", { key: "m" })).result()
      const conflicts = [
        runtime.start({ key: "ticket", effort: "high" }),
        runtime.fork(thread.id, { key: "ticket" }),
        thread.send("Stop", { key: "m" }),
      ]

      expect(await Promise.all(conflicts.map(failureOf))).toMatchObject(Array(3).fill({ _tag: "KeyConflict" }))
      expect((await (await (await runtime.start()).send("Stop", { key: "m" })).result()).text).toBe("Ok")
    })
  })

  describe("a turn that a crash cut off", () => {
    async function cutOff(recovery: "interrupt" | "continue", options = {}, how = "crash") {
      const stuck = pause()
      const keys: string[] = []
      const run = (_: unknown, { idempotencyKey }: ToolContext) =>
        keys.push(idempotencyKey) === 1 ? stuck.here() : "again"
      const tools = { pay: spyTool({ run, ...options }) }
      const first = await openThread([{ tool: "pay" }], { tools, recovery, store: store() })
      const turn = await first.thread.send("Go")
      await stuck.reached
      await (how === "crash" ? first.crash() : first.runtime.close({ drainMs: 0 }))
      const second = await open(() => "Done", { tools, recovery, store: first.store })
      return { ...second, keys, threadId: turn.threadId, turn: second.runtime.turn(turn.threadId, turn.id) }
    }

    it("is interrupted by default, and the next turn has a valid context", async () => {
      const { runtime, model, keys, threadId, turn } = await cutOff("interrupt", { repeatable: true })
      expect([(await turn.result()).status, await runtime.loaded()]).toEqual(["interrupted", []])

      await (await (await runtime.resume(threadId)).send("Next")).result()
      expect(lines(model.requests[0]!.input)).toEqual([
        "user: Go",
        "call pay",
        expect.stringContaining("Outcome unknown"),
        "user: <turn_aborted>",
        "user: Next",
      ])
      expect([
        keys.length,
        (await collect(turn.events())).filter(({ type }) => type === "turn.completed").length,
      ]).toEqual([1, 1])
    })

    it.each(["crash", "close"])(
      "continues after a %s when asked to, and a tool that had begun is not run again",
      async (how) => {
        const { model, keys, turn } = await cutOff("continue", {}, how)

        expect([(await turn.result()).text, keys.length]).toEqual(["Done", 1])
        expect(lines(model.requests[0]!.input)[2]).toMatch(/^output: Outcome unknown/)
      },
    )

    it("runs a repeatable tool again, with the same idempotency key", async () => {
      const { model, keys, turn } = await cutOff("continue", { repeatable: true })
      await turn.result()

      expect([keys, lines(model.requests[0]!.input)[2]]).toEqual([[keys[0], keys[0]], "output: again"])
    })

    it("is given up after the stated number of attempts", async () => {
      const options = { recovery: "continue", maxRecoveries: 2, store: store() } as const
      const first = await openThread([[forever]], options)
      const { id, threadId } = await first.thread.send("Go")
      await first.crash()
      for (let attempt = 0; attempt < 2; attempt++) {
        const held = pause()
        const { crash } = await open([[held.here]], options)
        await held.reached.then(crash)
      }
      const { runtime, model } = await open([], options)

      expect([(await runtime.turn(threadId, id).result()).status, model.requests]).toEqual(["interrupted", []])
    })
  })
})
