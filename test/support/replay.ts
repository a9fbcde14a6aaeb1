import { Replay, type ReplayOptions } from "../../src/history/projection/replay.ts"
import type { RolloutRecord } from "../../src/protocol/rollout.ts"
import { headerOf } from "../../src/store/rules/log.ts"

/** Folds a whole log, which begins with its header. `index` counts the records from 0. */
export function replay(records: readonly RolloutRecord[], options?: ReplayOptions) {
  const log = new Replay(headerOf(records[0], "the log"), options)
  const problems = records.flatMap((record, index) => {
    const problem = log.add(record)
    return problem === undefined ? [] : [{ index, problem }]
  })
  return { summary: log.summary, turns: log.turns(), problems }
}
