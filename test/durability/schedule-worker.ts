// Keeps a runtime open, so that it fires schedules. It says "fired" for each turn that it begins.
import { openRuntime, sqliteStore, workflow } from "../../src/index.ts"
import { postgresStore } from "../../src/store/postgres-store.ts"

const { file, url } = JSON.parse(process.argv[2])
const store = url ? postgresStore(url, { leaseMs: 2000 }) : sqliteStore(file)
const runtime = await openRuntime({
  store,
  tasks: { note: workflow({ run: (n) => n }) },
  pollMs: 20,
  idleMs: 50,
  maxRecoveries: 100,
})
for await (const { type } of runtime.events()) if (type === "turn.started") console.log("fired")
