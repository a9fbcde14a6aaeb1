// `SWEEP_STRIDE=1` tries every N, which takes some minutes.
import { memoryStore } from "../../src/index.ts"
import { DURABLE_STORES } from "../support/runtime.ts"
import { FAULTS, sweep, WORKFLOWS } from "./sweep.ts"

for (const scenario of WORKFLOWS) {
  sweep(scenario, "memory", memoryStore, FAULTS, 3)
  for (const [name, store] of Object.entries(DURABLE_STORES)) sweep(scenario, name, store, FAULTS, 17)
}
