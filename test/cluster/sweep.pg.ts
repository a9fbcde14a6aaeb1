// The sweep and the random schedules on PostgreSQL.
import fc from "fast-check"
import { it } from "vitest"
import { sweep } from "../durability/sweep.ts"
import { play, simulate, trials } from "../lifecycle/schedule.ts"
import { usePostgres } from "./store-support.ts"

const { freshStore } = usePostgres()

sweep("PostgreSQL", freshStore, ["lands, then reports failure"], 7)

it("random schedules that begin with a lost reply hold", async () => {
  const store = freshStore()
  const holds = fc.asyncProperty(trials, ({ schedule, ...setting }) =>
    simulate({ ...setting, store }, (simulation) => play(simulation, `failCommitReply, ${schedule}`)),
  )
  await fc.assert(holds, { seed: 1, numRuns: Number(process.env.SCHEDULES ?? 25) })
}, 300_000)
