// `npm run test:durability` tries every N; `npm test` a few. The store in memory is SQLite too.
import { DURABLE_STORES } from "../support/runtime.ts"
import { FAULTS, sweep, TURNS } from "./sweep.ts"

for (const [name, store] of Object.entries(DURABLE_STORES)) sweep(TURNS, name, store, FAULTS, 1)
