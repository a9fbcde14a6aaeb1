// A whole log folded in memory, for a reader that has no store or wants more than the projection holds.
import { RolloutCorrupt } from "../protocol/errors.ts"
import type { RolloutRecord, SessionMeta } from "../protocol/rollout.ts"
import type { ThreadSummary, Turn } from "../protocol/thread.ts"
import { MemoryRows, type TurnRows } from "./memory-rows.ts"
import { type ProjectionState, readHeader, startProjection, step, summaryKeys } from "./projection.ts"
import { RecoveredCalls } from "./recovered-calls.ts"

interface ReplayOptions {
  /** Also shows the commands and tool calls that a legacy history drops. No other item changes. */
  recoverToolCalls?: boolean
}

export class Replay {
  summary: ThreadSummary
  #state: ProjectionState
  readonly #rows = new MemoryRows()
  readonly #recovered: RecoveredCalls | undefined

  constructor(header: SessionMeta, { recoverToolCalls }: ReplayOptions = {}) {
    const { state, summary } = startProjection(header)
    this.#state = state
    this.summary = summary
    if (recoverToolCalls && state.mode === "legacy") this.#recovered = new RecoveredCalls(header.cwd)
  }

  /** Takes every record in order, the header's too. Gives the reason if the record is damaged. */
  add(record: RolloutRecord): string | undefined {
    const { state, changes, problem } = this.#rows.take(step(this.#state, record))
    this.#state = state
    for (const change of changes) {
      if (change.type === "summaryChanged") this.summary = { ...this.summary, ...change.fields }
    }
    if (state.mode === "legacy") this.#recovered?.add(record, state.turns)
    return problem
  }

  /** As the log has them: a turn without an end is `inProgress`, whether or not anyone still runs it. */
  turns(itemsView: "full" | "summary" = "full"): Turn[] {
    return this.#rows.listed().map((rows) => {
      const { id, status, error, startedAt, completedAt, durationMs } = rows.turn
      const items = itemsView === "full" ? this.#allItems(rows) : summaryItems(rows)
      return { id, items, itemsView, status, error, startedAt, completedAt, durationMs }
    })
  }

  #allItems({ turn, items }: TurnRows): Turn["items"] {
    const recovered = this.#recovered?.inTurn(turn.key).filter(({ item }) => !items.has(item.id)) ?? []
    return [...recovered, ...items.values()].sort((a, b) => a.position - b.position).map(({ item }) => item)
  }
}

const summaryItems = ({ turn, items }: TurnRows): Turn["items"] => summaryKeys(turn).map((key) => items.get(key)!.item)

/** `records` begins with the header. `index` counts them from 0. */
export function replay(records: readonly RolloutRecord[], options?: ReplayOptions) {
  const found = readHeader(records[0])
  if ("problem" in found) {
    throw new RolloutCorrupt({ source: "the log", problem: `it does not begin with a header: ${found.problem}` })
  }
  const log = new Replay(found.header, options)
  const problems = records.flatMap((record, index) => {
    const problem = log.add(record)
    return problem === undefined ? [] : [{ index, problem }]
  })
  return { summary: log.summary, turns: log.turns(), problems }
}
