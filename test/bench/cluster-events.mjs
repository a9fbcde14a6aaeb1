// What `events()` of all threads misses or repeats while runners join, close, die and freeze.
import { setTimeout } from "node:timers/promises"
import { openCluster, postgresStore } from "../../src/cluster/index.ts"
import { startPostgres } from "../cluster/postgres.ts"
import { runnersOf, untilBalanced } from "../cluster/runners.ts"

const THREADS = 24
const postgres = await startPostgres()
const schema = postgres.freshSchema()
const { start, stop } = await runnersOf(`${import.meta.dirname}/cluster-runner.mjs`, { url: postgres.url, schema })
try {
  const runners = await Promise.all([start(), start(), start()])
  await untilBalanced(postgres, 3)
  const client = await openCluster({ store: postgresStore(postgres.url, { schema }) })
  const heard = []
  const listening = (async () => {
    for await (const { cursor, type } of client.events()) if (cursor) heard.push({ cursor, type })
  })()

  let isOver = false
  const lanes = Array.from({ length: THREADS }, async () => {
    while (!isOver) await (await (await client.start()).send("Hello")).result()
  })
  const join = async () => runners.push(await start())
  const blows = [
    join,
    () => runners.shift().ask("close"),
    () => runners.shift().kill(),
    join,
    () => runners[0].signal("SIGSTOP"),
    () => runners[0].signal("SIGCONT"),
  ]
  for (const blow of blows) await Promise.all([blow(), setTimeout(5000)])
  isOver = true
  await Promise.all(lanes)
  await setTimeout(5000)
  await client.close()
  await listening

  const counts = `SELECT count(*)::int AS events, count(*) FILTER (WHERE body LIKE '%"type":"turn.completed"%')::int AS ends`
  const [stored] = await postgres.query(`${counts} FROM events`, schema)
  const rowOf = (count, events) => {
    const distinct = new Set(events.map(({ cursor }) => cursor)).size
    return { stored: count, missed: count - distinct, repeated: events.length - distinct }
  }
  const ends = heard.filter(({ type }) => type === "turn.completed")
  console.table({ "durable events": rowOf(stored.events, heard), "ends of turns": rowOf(stored.ends, ends) })
} finally {
  await stop()
  await postgres.stop()
}
