import { describe, expect, it } from "vitest"
import { collect, folder, open, openThread, spyTool, waiterOf } from "../support/runtime.ts"
import { program } from "./processes.ts"
import { booksIn, storeIn } from "./scenario.ts"

describe.each(["sqlite", "rollout"])("two processes on one %s store approve one call", (kind) => {
  async function parkedCall() {
    const place = folder()
    const store = storeIn(place, kind)
    const { runtime, thread } = await openThread([{ tool: "pay" }], {
      store,
      tools: { pay: spyTool({ needsApproval: true }) },
    })
    const waiter = await waiterOf(await thread.send("Pay"))
    await runtime.close()
    const start = await program("approver")
    async function approver(options = {}) {
      const started = start({ folder: place, kind, waiter, ...options })
      expect(await started.hear()).toBe("ready")
      return { ...started, go: () => started.child.stdin.write("\n") }
    }
    async function ends() {
      const { runtime } = await open([], { store, model: undefined })
      const events = runtime.events(thread.id)
      const { cursor } = await (await runtime.resume(thread.id)).state()
      return (await collect(events, (event) => event.cursor === cursor)).filter(({ type }) => type === "turn.completed")
    }
    return { approver, ends, effects: booksIn(place).effects }
  }

  it("at the same moment: one answer is applied, and the tool runs once", async () => {
    const { approver, ends, effects } = await parkedCall()
    const both = await Promise.all([approver(), approver()])
    for (const { go } of both) go()
    const said = await Promise.all(both.map(({ hear }) => hear()))

    const runner = effects.lines()[0]!.split(" ")[1]!
    expect(new Set(said)).toEqual(new Set([`applied: Done by ${runner}`, `alreadyAnswered: Done by ${runner}`]))
    expect([effects.lines().length, (await ends()).length]).toEqual([1, 1])
  })

  it.each(["before the call starts", "inside the call"])(
    "and one is frozen %s and woken: the tool runs once",
    async (freezes) => {
      const { approver, ends, effects } = await parkedCall()
      const sleeper = await approver({ freezes, leaseMs: 300 })
      sleeper.go()
      expect(await sleeper.hear()).toBe("frozen")
      const other = await approver()
      other.go()
      expect(await other.hear()).toBe(`alreadyAnswered: Done by ${other.child.pid}`)
      sleeper.child.kill("SIGCONT")

      expect([await sleeper.hear(), await sleeper.exited]).toEqual([`applied: Done by ${other.child.pid}`, [0, null]])
      expect(effects.lines()).toEqual([`pay ${(freezes === "inside the call" ? sleeper : other).child.pid}`])
      expect(await ends()).toHaveLength(1)
    },
  )
})
