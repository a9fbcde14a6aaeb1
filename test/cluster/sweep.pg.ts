// The sweep and the random schedules on PostgreSQL.
import { it } from "vitest"
import { FAULTS, sweep, TURNS, WORKFLOWS } from "../durability/sweep.ts"
import { holdAfterLostReply } from "../lifecycle/schedule.ts"
import { usePostgres } from "./store-support.ts"

const { freshStore } = usePostgres()

sweep(TURNS, "PostgreSQL", freshStore, ["lands, then reports failure"], 7)
for (const scenario of WORKFLOWS) sweep(scenario, "PostgreSQL", freshStore, FAULTS, 23)

it("random schedules that begin with a lost reply hold", { timeout: 300_000 }, () =>
  holdAfterLostReply(freshStore(), Number(process.env.SCHEDULES ?? 25)),
)
