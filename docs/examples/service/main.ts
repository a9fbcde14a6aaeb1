// An HTTP service that runs jobs and claims for several tenants. docs/service.md shows how to call it.
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { openRuntime, sqliteStore } from "threadloom"
import { instructions, model, tools } from "./agent.ts"
import { claimV1, claimV2 } from "./claims.ts"
import { listener } from "./http.ts"
import { routes } from "./routes.ts"

const { DB = "service.db", PORT = "8080", RELEASE = "2" } = process.env

/** Your authentication goes here. */
const tenantsByToken = new Map([
  ["acme-token", "acme"],
  ["globex-token", "globex"],
])

const runtime = await openRuntime({
  store: sqliteStore(DB),
  model,
  tools,
  // RELEASE=1 stands for the code that was deployed before this.
  tasks: { claim: RELEASE === "1" ? claimV1 : claimV2 },
  defaults: { instructions },
  onError: (error) => console.error(error),
})
const server = createServer(listener(routes(runtime), (token) => tenantsByToken.get(token)))
await once(server.listen(Number(PORT), "127.0.0.1"), "listening")
console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`)

await Promise.race([once(process, "SIGTERM"), once(process, "SIGINT")])
server.close()
// Running turns get this long to end or park, which should outlast the slowest tool. The next process does the rest.
await runtime.close({ drainMs: 20_000 })
server.closeAllConnections()
