import { join } from "node:path"
import { expect, it } from "vitest"
import { sqliteStore, type TurnHandle } from "../../src/index.ts"
import { sequenceOf } from "../../src/protocol/cursor.ts"
import { collect, ended, failureOf, folder, open, openThread, pause, spyTool } from "../support/runtime.ts"

it("after a restore, only the same call gets the idempotency key of one that was forgotten", async () => {
  const keys: string[] = []
  const tools = { pay: spyTool({ run: (_, { idempotencyKey }) => keys.push(idempotencyKey) }) }
  const pay = (cents: number) => ({ tool: "pay", input: { cents } })
  const model = pause()
  const first = await openThread([[model.here, pay(1)], "Paid"], { tools })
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

it("after a restore, a cursor is good only if the backup has its event", async () => {
  const file = join(folder(), "copy.db")
  const first = await openThread(() => "Done")
  const { id } = first.thread
  const endOf = async (turn: Promise<TurnHandle>) => (await collect((await turn).events())).at(-1)!.cursor!
  const kept = await endOf(first.thread.send("Before"))
  await first.runtime.backup(file)
  const forgotten = await endOf(first.thread.send("After"))

  const { runtime } = await open(() => "Done", { store: sqliteStore(file) })
  const thread = await runtime.resume(id)
  expect((await thread.state()).cursor).toBe(kept)
  const again = await endOf(thread.send("After"))
  expect(sequenceOf(id, again)).toBe(sequenceOf(id, forgotten))

  for (const cursor of [forgotten, `${id}:${sequenceOf(id, forgotten)}`]) {
    const calls = [
      runtime.events(id, { after: cursor }).next(),
      runtime.sse(id, { headers: { "last-event-id": cursor } }),
    ]
    expect(await Promise.all(calls.map(failureOf))).toMatchObject(Array(2).fill({ _tag: "InvalidCursor", cursor }))
  }
  expect((await collect(runtime.events(id, { after: kept }), ended)).at(-1)!.cursor).toBe(again)
})
