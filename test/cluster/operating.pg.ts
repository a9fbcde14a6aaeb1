import { expect, it } from "vitest"
import { outage } from "../operating/outage.ts"
import { forever, spyTool } from "../support/runtime.ts"
import { nodesOn } from "./nodes.ts"
import { usePostgres } from "./store-support.ts"

const { freshStore } = usePostgres()

it("a client finds and retries the 200 turns that an outage has failed", async () => {
  const { client, runner } = nodesOn(freshStore())
  const { options, failAndRetry } = outage()
  await runner([], options)
  await failAndRetry(await client())
})

it("a client cancels a queued turn and no other, and its update reaches the next tool", async () => {
  const { client, runner } = nodesOn(freshStore())
  const tenants = []
  await runner([[forever()], { tool: "who" }, "Done"], {
    tools: { who: spyTool({ run: (_, { metadata }) => tenants.push(metadata.tenant) }) },
  })
  const caller = await client()
  const thread = await caller.start({ metadata: { tenant: "acme" } })
  const first = await thread.send("One")
  const [second, third] = [
    await thread.send("Two", { ifBusy: "queue" }),
    await thread.send("Three", { ifBusy: "queue" }),
  ]
  expect([await second.cancel(), (await second.result()).status, await second.cancel()]).toEqual([
    true,
    "interrupted",
    false,
  ])
  await caller.update(thread.id, { metadata: { tenant: "globex" } })
  await first.cancel()
  expect([(await third.result()).text, tenants]).toEqual(["Done", ["globex"]])
})
