// What a runtime gives to `threadloom/inspect` and `threadloom/chat`, and to nobody else.
import type { Stores } from "./stores.ts"

/** If the `inspect` option has this method, it is given the runtime. */
export const OPENED = Symbol.for("threadloom.opened")

export const STORES = Symbol.for("threadloom.stores")

export interface Exposed {
  [STORES]: Pick<Stores, "all" | "main" | "of">
}
