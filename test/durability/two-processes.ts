import { expect } from "vitest"
import { postgresStore } from "../../src/cluster/index.ts"
import { openRuntime } from "../../src/index.ts"
import { folder, until } from "../support/runtime.ts"
import { program } from "./processes.ts"
import { booksIn, storeIn } from "./scenario.ts"
import { openTickets, serve, ticketTasks, type Ticket } from "./tickets.ts"

/** This process and a child run tickets on one store. Each serves those that the other runs. */
export async function shareTickets(where: { kind: string } | { url: string }) {
  const place = folder()
  const books = booksIn(place)
  const store = "url" in where ? postgresStore(where.url) : storeIn(place, where.kind)
  const { child, hear, exited } = (await program("ticket-worker"))({ folder: place, ...where })
  const [theirs] = JSON.parse((await hear())!) as [Ticket]

  // Each process runs one ticket before the rest are queued.
  await using runtime = await openRuntime({ store, tasks: ticketTasks(books), pollMs: 10 })
  const [ours] = (await openTickets(runtime, 1)) as [Ticket]
  await until(runtime.events(ours.threadId), "waiter.opened")
  child.stdin.write(`${JSON.stringify([theirs, ours, ...(await openTickets(runtime, 3))])}\n`)
  const all = JSON.parse((await hear())!) as Ticket[]
  const results = await Promise.all(all.map((ticket) => serve(runtime, ticket)))
  child.stdin.end()
  expect(await exited).toEqual([0, null])

  const resultIn = (runBy: string, by: string) => ({ runBy, answeredBy: by, signalledBy: by, closedBy: runBy })
  const [here, there] = [String(process.pid), String(child.pid)]
  const either = [resultIn(there, here), resultIn(here, there)]
  expect(results).toEqual([...either, ...Array.from({ length: 6 }, () => expect.toBeOneOf(either))])
  let open = 0
  const counts = books.effects.lines().map((line) => (open += line === "open" ? 1 : -1))
  expect([counts.length, Math.max(...counts)]).toEqual([16, 2])
}
