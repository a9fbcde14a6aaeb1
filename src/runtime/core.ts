// What the parts of one runtime share.
import { StoreFailed } from "../protocol/errors.ts"
import type { ThreadId } from "../protocol/ids.ts"
import type { ThreadHandle } from "./api.ts"
import type { Clock, KeepAlive } from "./clock.ts"
import type { Config } from "./config.ts"
import type { Placement } from "./host.ts"
import type { Hub } from "./hub.ts"
import type { Session } from "./session.ts"
import type { Slots } from "./slots.ts"
import type { Stores } from "./stores.ts"
import type { Supervisor } from "./supervisor.ts"
import type { Watch } from "./watch.ts"

export interface Core {
  readonly config: Config
  readonly clock: Clock
  readonly stores: Stores
  readonly supervisor: Supervisor
  readonly placement: Placement
  readonly sessions: Map<ThreadId, Session>
  readonly watch: Watch
  readonly hub: Hub
  readonly keepAlive: KeepAlive
  /** The handle that each thread has until it is closed. One that nobody holds is forgotten. */
  readonly handles: Map<ThreadId, WeakRef<ThreadHandle>>
  /** The epochs of leases that the store could not take back. The patrol offers them again. */
  readonly unreleased: Map<ThreadId, number>
  readonly runningSlots: Slots
  isClosing(): boolean
  /** Throws `RuntimeClosed` once `close` has been called. */
  assertOpen(): void
  /** Throws it only once the turns have drained: until then they can be followed and answered. */
  assertReadable(): void
}

/** A call that the runtime's closing cut short says so, and not that the store has failed. */
export function rethrow(core: Core, error: unknown): never {
  if (error instanceof StoreFailed) core.assertReadable()
  throw error
}

export function sessionOf({ sessions }: Core, threadId: ThreadId): Session {
  const session = sessions.get(threadId)
  if (!session) throw new Error(`thread ${threadId} is not loaded`)
  return session
}
