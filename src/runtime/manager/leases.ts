// A thread's lease, held for the length of its scope.
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { ThreadloomError } from "../../protocol/any-error.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { Creation } from "../../protocol/op.ts"
import type { KeyUse, Lease, ThreadStore } from "../../store/contract.ts"
import { withClock, type Clock } from "../../time/clock.ts"
import type { Config } from "../config.ts"

const RETRY_MS = 2000

/** A thread was not made, since its key had made another. */
export class KeyTaken extends Error {
  readonly earlier: KeyUse

  constructor(earlier: KeyUse) {
    super("the key has been used")
    this.earlier = earlier
  }
}

export interface Leases {
  /** Takes the lease of a stored thread, or makes the thread with it. */
  hold(
    store: ThreadStore,
    threadId: ThreadId,
    how: { force: boolean; creation?: Creation },
  ): Effect.Effect<Lease, ThreadloomError | KeyTaken, Scope.Scope>
}

const create = Effect.fnUntraced(function* (store: ThreadStore, { forkOf, ...draft }: Creation) {
  const created = yield* forkOf ? store.fork(forkOf.sourceId, draft, forkOf.lastTurnId) : store.create(draft)
  return "lease" in created ? created.lease : yield* Effect.fail(new KeyTaken(created.earlier))
})

export const makeLeases = Effect.fnUntraced(function* (clock: Clock, report: Config["report"]) {
  /** Releases that failed, and are tried again until the runtime closes. */
  const retries = yield* FiberMap.make<ThreadId>()

  function release(store: ThreadStore, threadId: ThreadId, { epoch }: Lease): Effect.Effect<unknown> {
    const once = Effect.suspend(() => store.release(threadId, epoch)).pipe(
      Effect.tapError((error) => Effect.sync(() => report(error, threadId))),
    )
    const again = Effect.delay(Effect.retry(once, Schedule.spaced(RETRY_MS)), RETRY_MS)
    return Effect.catch(once, () => FiberMap.run(retries, threadId, withClock(again, clock)))
  }

  const hold: Leases["hold"] = Effect.fnUntraced(function* (store, threadId, { force, creation }) {
    // The holder gets its own epoch again, which a retry must not then release.
    yield* FiberMap.remove(retries, threadId)
    const taking: Effect.Effect<Lease, ThreadloomError | KeyTaken> = creation
      ? create(store, creation)
      : store.acquire(threadId, force)
    return yield* Effect.acquireRelease(taking, (lease) => release(store, threadId, lease))
  })
  return { hold } satisfies Leases
})
