import assert from "node:assert/strict"
import { newId, type TurnId } from "../../protocol/ids.ts"
import { newThread } from "./samples.ts"
import { refuses, type Cases } from "./session.ts"

const newTurnId = (): TurnId => newId() as TurnId

export const spendingCases: Cases = {
  async "spending gives the sum of the other spenders of one budget, and a count never falls"(store, open) {
    const { id } = await newThread(store)
    const [turnId, a, b] = [newTurnId(), newTurnId(), newTurnId()]
    const other = await open()
    assert.deepEqual(await store.spend(id, { turnId, spender: a, tokens: 10, toolCalls: 2 }), {
      tokens: 0,
      toolCalls: 0,
    })
    await other.spend(id, { turnId, spender: a, tokens: 2 ** 40, toolCalls: 0 })
    await other.spend(id, { turnId, spender: b, tokens: 5, toolCalls: 1 })
    await other.spend(id, { turnId: newTurnId(), spender: b, tokens: 7, toolCalls: 7 })
    const own = { turnId, spender: turnId, tokens: 1, toolCalls: 1 }
    assert.deepEqual(await store.spend(id, own), { tokens: 2 ** 40 + 5, toolCalls: 3 })
    await store.delete(id)
    await refuses(store.spend(id, own), "ThreadNotFound")
  },

  async "of two spenders at once, at least one sees the other"(store, open) {
    const { id } = await newThread(store)
    const writers = [store, await open()]
    for (const turnId of Array.from({ length: 10 }, newTurnId)) {
      const spending = writers.map((each) => each.spend(id, { turnId, spender: newTurnId(), tokens: 1, toolCalls: 0 }))
      assert.ok((await Promise.all(spending)).some(({ tokens }) => tokens === 1))
    }
  },
}
