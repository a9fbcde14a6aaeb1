import type { EventBus } from "../events/event-bus.ts"
import type { Stores } from "../stores.ts"
import type { Supervisor } from "./supervisor.ts"

/** The three places in which a thread is found: stored, loaded and followed. */
export interface Threads {
  stores: Stores
  supervisor: Supervisor
  bus: EventBus
}
