// Runs a ticket and prints it. Then it adds three to those that its parent names, prints them all, and serves them.
import { createInterface } from "node:readline"
import { postgresStore } from "../../src/cluster/index.ts"
import { openRuntime } from "../../src/index.ts"
import { booksIn, storeIn } from "./scenario.ts"
import { openTickets, serve, ticketTasks, type Ticket } from "./tickets.ts"

const { folder, kind, url } = JSON.parse(process.argv[2]!)
const store = url ? postgresStore(url) : storeIn(folder, kind)
await using runtime = await openRuntime({ store, tasks: ticketTasks(booksIn(folder)), pollMs: 10 })
const [first] = (await openTickets(runtime, 1)) as [Ticket]
for await (const { type } of runtime.events(first.threadId)) if (type === "waiter.opened") break
console.log(JSON.stringify([first]))
for await (const line of createInterface(process.stdin)) {
  const all = [...(JSON.parse(line) as Ticket[]), ...(await openTickets(runtime, 3))]
  console.log(JSON.stringify(all))
  await Promise.all(all.map((ticket) => serve(runtime, ticket)))
}
