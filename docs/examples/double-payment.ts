// This test fails, since the agent can pay twice.
import assert from "node:assert/strict"
import { test } from "node:test"
import { workflow } from "threadloom"
import { crashTest } from "threadloom/testing"

/** Like a real one, it takes each key once. */
function fakeBank() {
  const payments = new Map<unknown, number>()
  return { payments, refund: (cents: number, key?: string) => void payments.set(key ?? Symbol(), cents) }
}

const claimOn = (bank: ReturnType<typeof fakeBank>) =>
  workflow({
    async run(cents: number, { step, sleep }) {
      await sleep("cool-off", 14 * 86_400_000)
      await step("refund", () => bank.refund(cents), { repeatable: true })
    },
  })

await test("a claim is paid once, wherever the process dies", async () => {
  await crashTest(() => {
    const bank = fakeBank()
    return {
      options: { tasks: { claim: claimOn(bank) } },
      async play(runtime) {
        const thread = await runtime.start({ key: "order-7" })
        return (await thread.run("claim", 4000, { key: "claim" })).result()
      },
      check: () => assert(bank.payments.size === 1, `the bank has paid ${bank.payments.size} times`),
    }
  })
})
