// The sweep and the random schedules on PostgreSQL.
import { it } from "vitest"
import { sweep } from "../durability/sweep.ts"
import { holdAfterLostReply } from "../lifecycle/schedule.ts"
import { usePostgres } from "./store-support.ts"

const { freshStore } = usePostgres()

sweep("PostgreSQL", freshStore, ["lands, then reports failure"], 7)

it("random schedules that begin with a lost reply hold", { timeout: 300_000 }, () =>
  holdAfterLostReply(freshStore(), Number(process.env.SCHEDULES ?? 25)),
)
