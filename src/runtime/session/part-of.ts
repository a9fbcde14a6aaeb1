// Sorts a task's writes into what a commit is made of.
import { durableEventOf } from "../../history/projection/thread-events.ts"
import type { TurnId } from "../../protocol/ids.ts"
import type { RolloutItem } from "../../protocol/rollout.ts"
import { noChanges } from "../../tasks/journal.ts"
import type { Write } from "../../tasks/writes.ts"
import type { Change, Part } from "./commit-queue.ts"

/** The part has no records yet: the thread's history mode decides which of the `items` become some. */
export function partOf(
  writes: readonly Write[],
  openTurnId: TurnId | undefined,
  change: Change,
  onRefused: Part["onRefused"],
): { items: RolloutItem[]; part: Part } {
  const items: RolloutItem[] = []
  const part: Part = {
    records: [],
    entries: noChanges(),
    events: [],
    settleWaiters: [],
    consumeSignals: [],
    turns: [],
    change: { ...change },
    onRefused,
  }
  for (const write of writes) {
    for (const item of write.items ?? write.unannounced ?? []) {
      items.push(item)
      const event = write.items && item.type === "event_msg" && durableEventOf(item.payload, openTurnId)
      if (event) part.events.push(event)
    }
    for (const event of write.events ?? []) part.events.push(event)
    if (write.entries) Object.assign(part.entries, write.entries)
    if (write.settled) part.settleWaiters.push(...write.settled)
    if (write.consumedSignals) part.consumeSignals.push(...write.consumedSignals)
    if (write.turns) part.turns.push(...write.turns)
  }
  return { items, part }
}
