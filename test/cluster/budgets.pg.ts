import { expect, it } from "vitest"
import { BUDGET, expectStopped, resultsOfTree, SPAWNING, tools } from "../agents/endless-tree.ts"
import { forever, gate } from "../support/runtime.ts"
import { nodesOn } from "./nodes.ts"
import { usePostgres } from "./store-support.ts"

const { freshStore } = usePostgres()

it("a tree that spawns without end stays within its budget when its runner leaves, and each turn is billed", async () => {
  const { client, runner } = nodesOn(freshStore())
  const [halfWay, billed] = [gate(), new Set()]
  const options = { tools, hooks: [{ afterTurn: ({ id }) => billed.add(id) }] }
  let requests = 0
  const first = await runner(() => (++requests > 15 ? (halfWay.open(), forever()) : SPAWNING), options)
  const caller = await client()
  const thread = await caller.start({ budget: BUDGET })
  await thread.send("Go")
  await halfWay.opened
  const second = await runner(() => SPAWNING, options)
  await first.close({ drainMs: 0 })

  const results = await resultsOfTree(caller, thread.id)
  expectStopped(results)
  await expect.poll(() => billed, { timeout: 30_000 }).toEqual(new Set(results.map(({ id }) => id)))
  expect(second.model.requests.length).toBeGreaterThan(0)
})
