import fc from "fast-check"
import { it } from "vitest"
import { holds } from "./schedule.ts"

const { SEED = "1", SCHEDULES = "1000" } = process.env

it(`no schedule of ${SCHEDULES} from seed ${SEED} breaks an invariant`, { timeout: 600_000 }, () =>
  fc.assert(holds, { seed: Number(SEED), numRuns: Number(SCHEDULES), unbiased: true }),
)
