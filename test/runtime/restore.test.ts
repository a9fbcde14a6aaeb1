import { join } from "node:path"
import { expect, it } from "vitest"
import { sqliteStore } from "../../src/index.ts"
import { folder, open, openThread, pause, spyTool } from "../support/runtime.ts"

it("after a restore, only the same call gets the idempotency key of one that was forgotten", async () => {
  const keys: string[] = []
  const tools = { pay: spyTool({ run: (_, { idempotencyKey }) => keys.push(idempotencyKey) }) }
  const pay = (cents: number) => ({ tool: "pay", input: { cents } })
  const model = pause()
  const first = await openThread([[model.here, pay(1)], "Paid"], { tools, recovery: "continue" })
  const turn = await first.thread.send("Pay")
  const copies = [1, 2].map((cents) => ({ cents, file: join(folder(), "copy.db") }))
  for (const { file } of copies) await first.runtime.backup(file)
  model.release()
  await turn.result()

  for (const { cents, file } of copies) {
    const { runtime } = await open([pay(cents), "Paid"], { tools, store: sqliteStore(file) })
    await runtime.turn(turn.threadId, turn.id).result()
  }
  expect(keys.map((key) => key === keys[0])).toEqual([true, true, false])
})
