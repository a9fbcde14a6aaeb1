// A rollback takes from the model's context exactly the turns that it takes from the history, so the legacy reducer
// decides where they begin.
import type { RolloutItem } from "../../protocol/rollout.ts"
import { LEGACY_START } from "../projection/legacy-draft.ts"
import { stepLegacy } from "../projection/legacy.ts"
import { MemoryRows } from "../projection/memory-rows.ts"
import { isPersisted } from "../codec/policy.ts"

export function withoutRolledBack(items: readonly RolloutItem[]): readonly RolloutItem[] {
  if (!items.some((item) => isEvent(item, "thread_rolled_back"))) return items
  const rows = new MemoryRows()
  const kept: RolloutItem[] = []
  /** Where in `kept` each turn begins. */
  const starts: number[] = []
  let state = LEGACY_START
  for (const item of items.filter((each) => isPersisted(each, "legacy"))) {
    state = rows.take(stepLegacy(state, item)).state
    if (state.turnCount > starts.length) starts.push(isEvent(item, "user_message") ? leadIn(kept) : kept.length)
    const [cut] = starts.splice(state.turnCount)
    if (cut !== undefined) kept.length = cut
    kept.push(item)
  }
  return kept
}

const isEvent = (item: RolloutItem, type: string): boolean => item.type === "event_msg" && item.payload.type === type

/** Where no `task_started` marks a turn, the model's copy of the message comes just before the event that opens it. */
function leadIn(kept: RolloutItem[]): number {
  const index = kept.findLastIndex(({ type }) => type !== "turn_context" && type !== "world_state")
  const last = kept[index]
  const isCopy = last?.type === "response_item" && last.payload.type === "message" && last.payload.role === "user"
  return isCopy ? index : kept.length
}
