// The log of a loaded thread. An ephemeral thread has none.
import { recordsFor } from "../history/policy.ts"
import type { RolloutItem, RolloutRecord, SessionMeta } from "../protocol/rollout.ts"

export class LiveThread {
  readonly #header: SessionMeta
  #materialized: boolean

  constructor(header: SessionMeta, materialized: boolean) {
    this.#header = header
    this.#materialized = materialized
  }

  get materialized(): boolean {
    return this.#materialized
  }

  /** What the history mode keeps of these items. The first records of a log come after its header. */
  recordsOf(items: readonly RolloutItem[]): RolloutRecord[] {
    const kept = items.flatMap((item) => recordsFor(item, this.#header.history_mode ?? "legacy"))
    if (kept.length > 0 && !this.#materialized) kept.unshift({ type: "session_meta", payload: this.#header })
    const timestamp = new Date().toISOString()
    return kept.map((item) => ({ timestamp, ...item }))
  }

  committed(records: readonly RolloutRecord[]): void {
    if (records.length > 0) this.#materialized = true
  }
}
