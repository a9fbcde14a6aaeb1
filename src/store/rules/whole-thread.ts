// All that a store knows of a thread but its projection and its holder, as it goes from one store to another.
import type { RolloutRecord } from "../../protocol/rollout.ts"
import type { DurableEventBody } from "../../protocol/thread-event.ts"
import type { Activity, Draft, KeyUse, StoredWaiter } from "../contract.ts"

export interface WaiterInState extends StoredWaiter {
  state: "open" | "resolved" | "settled"
  /** Orders a thread's waiters. It is no greater than the sequence of the thread's last event. */
  sequence: number
}

/** What can be long comes in batches, oldest first. */
export interface WholeThread extends Draft, Pick<Activity, "openTurn" | "queuedTurnIds" | "lastSequence"> {
  name: string | null
  archived: boolean
  epoch: number
  /** The number of its records. */
  length: number
  records: Iterable<readonly RolloutRecord[]>
  /** Their sequences are 1, 2 and so on. */
  events: Iterable<readonly DurableEventBody[]>
  keys: Iterable<readonly KeyUse[]>
  waiters: Iterable<readonly WaiterInState[]>
}
