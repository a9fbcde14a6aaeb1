// What a journal decides, wherever it is kept.
import { eventCursor } from "../../protocol/cursor.ts"
import { InvalidCursor, ThreadLeased } from "../../protocol/errors.ts"
import { newCommitId, type ThreadId, type TurnId } from "../../protocol/ids.ts"
import type { DurableEvent, DurableEventBody } from "../../protocol/thread-event.ts"
import type { Resolution, Waiter } from "../../protocol/waiter.ts"
import type { OpenTurn } from "../contract.ts"
import type { ProcessIdentity } from "./process-identity.ts"

export const resolvedEvent = (waiter: Waiter, resolution: Resolution): DurableEventBody => ({
  type: "waiter.resolved",
  turnId: waiter.turnId,
  waiter,
  resolution,
})

/** An event as a store keeps it. Those of release 0.1.0 name no commit. */
export type StoredEvent = DurableEventBody & { commitId?: string }

export const ofCommit = (bodies: readonly DurableEventBody[], commitId: string = newCommitId()): StoredEvent[] =>
  bodies.map((body) => ({ ...body, commitId }))

export const toEvent = (threadId: ThreadId, sequence: number, { commitId, ...body }: StoredEvent): DurableEvent => ({
  ...body,
  threadId,
  cursor: eventCursor(threadId, sequence, commitId),
})

/** For the waiters outside a turn. The code that raised them ran under the last epoch, and cannot act on an answer. */
export const withdrawal = (): Resolution => ({ status: "cancelled", cause: "withdrawn", atMs: Date.now() })

export const leasedBy = (threadId: ThreadId, { pid, host }: ProcessIdentity): ThreadLeased =>
  new ThreadLeased({ threadId, holder: `process ${pid} on ${host}` })

export function checkSequence(threadId: ThreadId, after: number, lastSequence: number): void {
  if (Number.isInteger(after) && after >= 0 && after <= lastSequence) return
  throw new InvalidCursor({ cursor: eventCursor(threadId, after) })
}

/** Whether the thread's turns are to go on without their holder, or only to be ended. Null if it has none. */
export const continuesUnheld = (openTurn: OpenTurn | null, queued: readonly TurnId[]): boolean | null =>
  queued.length > 0 || (openTurn && openTurn.continues === true)
