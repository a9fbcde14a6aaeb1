// The log of a loaded thread. An ephemeral thread has none.
import { recordsFor } from "../history/codec/policy.ts"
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

  /** The records to store: what the history mode keeps of these items. The first records of a log come after its header. */
  append(items: readonly RolloutItem[], nowMs: number): RolloutRecord[] {
    const kept = items.flatMap((item) => recordsFor(item, this.#header.history_mode ?? "legacy"))
    if (kept.length > 0 && !this.#materialized) kept.unshift({ type: "session_meta", payload: this.#header })
    this.#materialized ||= kept.length > 0
    const timestamp = new Date(nowMs).toISOString()
    return kept.map((item) => ({ timestamp, ...item }))
  }
}
