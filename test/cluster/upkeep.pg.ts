import { expect, it, onTestFinished } from "vitest"
import { openParts } from "../../src/store/postgres/parts.ts"
import { parseLocation } from "../../src/store/postgres/location.ts"
import { prunable } from "../../src/store/postgres/pruning.ts"
import { threadWrites } from "../../src/store/postgres/threads.ts"
import { postgresStore } from "../../src/store/postgres-store.ts"
import { header, newThread, open, OPEN_TURN } from "../store/support.ts"
import { collect, failureOf, spyTool, waiterOf } from "../support/runtime.ts"
import { nodesOn } from "./nodes.ts"
import { usePostgres } from "./store-support.ts"

const { freshStore, freshUrl } = usePostgres()

it("any node prunes threads that are loaded on a runner, but not a parked one", async () => {
  const { client, runner } = nodesOn(freshStore())
  await runner(["Hello", { tool: "pay" }, "Paid"], { tools: { pay: spyTool({ needsApproval: true }) }, pollMs: 20 })
  const node = await client()
  const [idle, parked, draft] = [await node.start(), await node.start(), await node.start()]
  await (await idle.send("Hi")).result()
  const turn = await parked.send("Pay")
  const waiter = await waiterOf(turn)
  const following = failureOf(collect(node.events(idle.id)))

  expect(await node.prune({ olderThanMs: 0 })).toEqual({ threadIds: [idle.id, draft.id] })
  const failures = [await following, await failureOf(idle.send("Hi")), await failureOf(node.read(draft.id))]
  expect(failures.map(({ _tag }) => _tag)).toEqual(Array(3).fill("ThreadNotFound"))
  await node.answer(waiter.id, { decision: "accept" })
  expect((await turn.result()).text).toBe("Paid")
})

it("the statement that deletes a parent looks at its sub-agents again", async () => {
  const url = freshUrl()
  const store = await open(postgresStore(url))
  const root = await newThread(store)
  const child = await newThread(store, header({ parent_thread_id: root.id }))
  const parts = await openParts(parseLocation(url), { readOnly: false, leaseMs: 10_000, poolSize: 1 })
  onTestFinished(() => parts.close())
  const land = parts.receipts.land.bind(parts.receipts)
  parts.receipts.land = (write) => child.change({ openTurn: OPEN_TURN }).then(() => land(write))
  expect(await prunable(parts.db, threadWrites(parts).deleteIf, Date.now()).remove(root.id)).toBe(false)
  expect((await store.thread(root.id)).id).toBe(root.id)
})

it("a backup points to pg_dump", async () => {
  const node = await nodesOn(freshStore()).client()
  await expect(node.backup("copy")).rejects.toMatchObject({
    _tag: "StoreUnsupported",
    message: expect.stringMatching(/pg_dump --schema=test_/),
  })
})
