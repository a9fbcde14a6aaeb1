// `SWEEP_STRIDE=1` tries every N. The store in memory is SQLite too.
import { DURABLE_STORES } from "../support/runtime.ts"
import { FAULTS, sweep, TURNS } from "./sweep.ts"

for (const [name, store] of Object.entries(DURABLE_STORES)) sweep(TURNS, name, store, FAULTS, 3)
