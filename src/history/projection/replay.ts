// A whole log folded in memory, for a reader that has no store or wants more than the projection holds.
import type { RolloutRecord, SessionMeta } from "../../protocol/rollout.ts"
import type { ThreadSummary, Turn } from "../../protocol/thread.ts"
import { ProjectionBatch } from "./projection-batch.ts"
import { summaryKeys, type ProjectionState, type Stepped, type TurnRow } from "./projection.ts"
import { RecoveredCalls } from "./recovered-calls.ts"

export interface ReplayOptions {
  /** Also shows the commands and tool calls that a legacy history drops. No other item changes. */
  recoverToolCalls?: boolean
}

export class Replay {
  readonly #batch: ProjectionBatch
  readonly #recovered: RecoveredCalls | undefined

  constructor(header: SessionMeta, { recoverToolCalls }: ReplayOptions = {}) {
    this.#batch = ProjectionBatch.start(header)
    if (recoverToolCalls && this.#batch.state.mode === "legacy") this.#recovered = new RecoveredCalls(header.cwd)
  }

  get summary(): ThreadSummary {
    return this.#batch.summary!
  }

  /** Takes every record in order, the header's too. Gives the reason if the record is damaged. */
  add(record: RolloutRecord): string | undefined {
    const { state, problem } = this.#batch.take(record, 0) as Stepped<ProjectionState>
    if (state.mode === "legacy") this.#recovered?.add(record, state.turns)
    return problem
  }

  /** As the log has them: a turn without an end is `inProgress`, whether or not anyone still runs it. */
  turns(itemsView: "full" | "summary" = "full"): Turn[] {
    return this.#batch.rows.listed().map((turn) => {
      const { id, status, error, startedAt, completedAt, durationMs } = turn
      return { id, items: this.#itemsOf(turn, itemsView), itemsView, status, error, startedAt, completedAt, durationMs }
    })
  }

  #itemsOf(turn: TurnRow, itemsView: "full" | "summary"): Turn["items"] {
    const items = this.#batch.rows.itemsOf(turn.key)
    if (itemsView === "summary") return summaryKeys(turn).map((key) => items.get(key)!.item)
    const recovered = this.#recovered?.inTurn(turn.key).filter(({ item }) => !items.has(item.id)) ?? []
    return [...recovered, ...items.values()].sort((a, b) => a.position - b.position).map(({ item }) => item)
  }
}
