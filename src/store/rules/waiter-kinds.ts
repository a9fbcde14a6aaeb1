import { UNLISTED_KINDS, type WaiterKind } from "../../protocol/waiter.ts"

/** Whether `waiters()` lists this kind without being asked for it. Only such waiters are indexed by metadata. */
export const isListedKind = (kind: WaiterKind | undefined): boolean => !kind || !UNLISTED_KINDS.includes(kind)

/** The same in SQL. The index `listed_waiters` has this condition, so it cannot change without a migration. */
export const IS_LISTED_KIND = "kind NOT IN ('timer', 'signal')"
