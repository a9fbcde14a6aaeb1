// The runtime on the PostgreSQL store, with no cluster.
import { describe, expect, it } from "vitest"
import { lifecyclePaths } from "../../src/testing/index.ts"
import { open, openThread, spyTool, waiterOf } from "../support/runtime.ts"
import { usePostgres } from "./store-support.ts"

const { freshStore } = usePostgres()

/** `PATH_STRIDE=1` takes every path. */
const STRIDE = Number(process.env.PATH_STRIDE ?? 3)

it("an approval that one runtime asks for is answered on another", async () => {
  const store = freshStore()
  const pay = spyTool({ needsApproval: true })
  const { thread } = await openThread([{ tool: "pay", input: { cents: 5 } }, "Paid"], { store, tools: { pay } })
  const turn = await thread.send("Pay")
  const waiter = await waiterOf(turn)
  const { runtime: other } = await open([], { store })
  await other.answer(waiter.id, { decision: "accept" })
  expect([(await turn.result()).text, pay.runs]).toEqual(["Paid", [{ cents: 5 }]])
  expect((await other.search("paid")).data.map((hit) => hit.thread.id)).toEqual([thread.id])
})

describe("the lifecycle paths", () => {
  const paths = lifecyclePaths({ store: freshStore }).filter((_, at) => at % STRIDE === 0)
  for (const { name, run } of paths) it(`${name}`, run)
})
