// What works in one process, and a cluster could get wrong.
import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { subAgentTools, ThreadNotFound } from "../../src/index.ts"
import { newThreadId } from "../../src/protocol/ids.ts"
import { postgresStore } from "../../src/store/postgres-store.ts"
import { collect, ended, forever, gate, until } from "../support/runtime.ts"
import { nodesOn } from "./nodes.ts"
import { untilBalanced } from "./runners.ts"
import { startProxy } from "./store-proxy.ts"
import { usePostgres } from "./store-support.ts"

const { server, freshStore } = usePostgres()
const cluster = () => nodesOn(freshStore())
/** These nodes share one event loop, so none may take another's load for its death. */
const patient = { failoverMs: 30_000 }
const textOf = async (thread) => (await (await thread.send("Who?")).result()).text

it("carries a message near the largest size, and replays it", async () => {
  const { client, runner } = cluster()
  await runner(["Seen"], patient)
  const node = await client({ ...patient, callTimeoutMs: 90_000 })
  const thread = await node.start()
  const image = { type: "image", url: `data:image/png;base64,${"A".repeat(6 * 2 ** 20)}` } as const
  await thread.send(Array.from({ length: 5 }, () => image))
  const events = await collect(node.events(thread.id), ended)
  const { item } = events.find((event) => event.type === "item.completed")
  expect(item.content.map(({ url }) => url === image.url)).toEqual([true, true, true, true, true])
})

it("serves a thread that has thousands of subscribers", async () => {
  const { client, runner } = cluster()
  await runner(["Hello"], patient)
  const node = await client(patient)
  const thread = await node.start()
  const starts = Array.from({ length: 4200 }, () => until(node.events(thread.id), "turn.started"))
  const turn = await thread.send("Hi")
  expect(new Set((await Promise.all(starts)).map(({ turnId }) => turnId))).toEqual(new Set([turn.id]))
})

it("gives a handle on a thread whose runner drains, so that its turn can be interrupted", async () => {
  const { client, runner } = cluster()
  const [owner, node] = await Promise.all([runner([[forever]]), client()])
  const { threadId, id } = await (await owner.start()).send("Go")
  const closed = owner.close({ drainMs: 60_000 })
  expect(await (await node.resume(threadId)).interrupt()).toBe(true)
  await closed
  expect((await node.turn(threadId, id).result()).status).toBe("interrupted")
})

it("tells those who follow all threads that an ephemeral one has closed", async () => {
  const node = await cluster().runner([])
  const closed = until(node.events(), "thread.closed")
  const thread = await node.start({ ephemeral: true })
  await thread.close()
  expect((await closed).threadId).toBe(thread.id)
})

it("finds the tree of a thread that was asked for before it existed", async () => {
  const { store, runner } = cluster()
  const runners = await Promise.all(["One", "Two"].map((name) => runner(() => name)))
  await untilBalanced(server, 2)
  const root = await runners[0].start()
  const owner = await textOf(root)

  for (let n = 0; n < 16; n++) {
    const id = newThreadId()
    await expect(runners[0].resume(id)).rejects.toBeInstanceOf(ThreadNotFound)
    const header = { id, session_id: root.id, timestamp: new Date().toISOString(), cwd: "/" }
    const create = Effect.flatMap(store.open, (opened) => opened.create({ header, metadata: {}, entries: {} }))
    await Effect.runPromise(Effect.scoped(create))
    for (const node of runners) expect(await textOf(await node.resume(id))).toBe(owner)
  }
})

it("moves a parent that waits together with its sub-agent that works", async () => {
  const { client, runner } = cluster()
  const options = { tools: { agents: subAgentTools() } }
  const scriptWith =
    (help) =>
    ({ input }) => {
      const last = input.at(-1)
      if (!JSON.stringify(input).includes("Delegate")) return help
      if (last.type === "message") return { tool: "spawn_agent", input: { message: "Help" } }
      return input.length < 4 ? { tool: "wait_agent", input: { ids: [JSON.parse(last.output).id] } } : last.output
    }
  const working = gate()
  const first = await runner(scriptWith([() => (working.open(), forever())]), options)
  const turn = await (await (await client()).start()).send("Delegate")
  await Promise.all([working.opened, until(turn.events(), "waiter.opened")])
  await first.close({ drainMs: 0 })
  await runner(scriptWith("Helped"), options)
  expect((await turn.result()).text).toContain('{"completed":"Helped"}')
})

it("reports nothing when its last runner closes, however long it takes to release all of its shards", async () => {
  const proxy = await startProxy(server.url, { latencyMs: 15 })
  const errors = []
  const options = { onError: (error) => errors.push(error) }
  const node = await nodesOn(postgresStore(proxy.url, { schema: server.freshSchema() })).runner(["Hello"], options)
  await textOf(await node.start())
  errors.length = 0
  await node.close()
  expect(errors).toEqual([])
})
