import fc from "fast-check"
import { it } from "vitest"
import { DURABLE_STORES } from "../support/runtime.ts"
import { holdAfterLostReply, holds, holdsWithWorkflows } from "./schedule.ts"

const { SEED = "1", SCHEDULES = "1000" } = process.env

it(`no schedule of ${SCHEDULES} from seed ${SEED} breaks an invariant`, { timeout: 600_000 }, () =>
  fc.assert(holds, { seed: Number(SEED), numRuns: Number(SCHEDULES), unbiased: true }),
)

it("nor does one with workflows", { timeout: 600_000 }, () =>
  fc.assert(holdsWithWorkflows, { seed: Number(SEED), numRuns: Number(SCHEDULES) / 5, unbiased: true }),
)

it.each(Object.entries(DURABLE_STORES))("nor does one on the %s store that begins with a lost reply", (_, store) =>
  holdAfterLostReply(store(), Number(SCHEDULES) / 20),
)
