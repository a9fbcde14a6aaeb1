import { expect, it } from "vitest"
import { begin } from "../workflows/support.ts"

it("a result past a run's 64 MiB is refused, and its signal stays for the next run", async () => {
  const { runtime, thread, turn } = await begin(
    async (steps, { step, receive }) => {
      for (let n = 0; n < steps; n++) await step(`fill ${n}`, () => "x".repeat(4 * 2 ** 20 - 10))
      return receive("last").catch((error) => error.message)
    },
    { input: 16 },
  )
  const payload = "y".repeat(1000)
  await runtime.signal(thread.id, "last", payload)

  expect((await turn.result()).output).toContain("the results of a run are at most 64 MiB")
  expect((await (await thread.run("job", 0)).result()).output).toBe(payload)
})
