export type { RolloutRecord, SessionMeta } from "../protocol/rollout.ts"
export type { DurableEvent, DurableEventBody } from "../protocol/thread-event.ts"
export type {
  Activity,
  Batch,
  Created,
  Draft,
  DueQuery,
  EventsQuery,
  Import,
  ItemsQuery,
  JournalChanges,
  KeyUse,
  Lease,
  ListQuery,
  OpenTurn,
  PruneQuery,
  Resolved,
  SearchHit,
  Signal,
  StoredJournal,
  StoredThread,
  StoredWaiter,
  ThreadStore,
  TurnsPage,
  TurnsQuery,
  WaitersQuery,
} from "../store/contract.ts"
export { storeContract, type StoreContractOptions } from "./store-contract/index.ts"
export { lifecyclePaths, type LifecycleOptions } from "./lifecycle/index.ts"
export type { TestCase } from "./test-case.ts"
