// Which signals a thread takes, and which waiter each answers. A thread's row lists its unread signals without payloads.
import { KeyConflict, QueueFull } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { Answers, Resolution, Waiter } from "../../protocol/waiter.ts"
import type { KeyUse, Signal, StoredWaiter } from "../contract.ts"

const MAX_UNREAD_SIGNALS = 1024
const MAX_UNREAD_BYTES = 64 * 1024 * 1024

export interface UnreadSignal extends Omit<Signal, "payload" | "key"> {
  /** Of its payload. */
  bytes: number
}

export interface StoredPayload {
  id: string
  /** Encoded. */
  payload: string
}

/** `earlier` is the thread's first use of the signal's key. */
export function isRepeat({ key }: Signal, earlier: KeyUse | undefined): boolean {
  if (earlier && earlier.fingerprint !== key?.fingerprint) throw new KeyConflict({ key: earlier.key })
  return earlier !== undefined
}

export function refuseIfOverfull(threadId: ThreadId, unread: readonly UnreadSignal[]): void {
  if (unread.length > MAX_UNREAD_SIGNALS) {
    throw new QueueFull({ threadId, queue: "unread signals", limit: MAX_UNREAD_SIGNALS })
  }
  if (unread.reduce((sum, { bytes }) => sum + bytes, 0) > MAX_UNREAD_BYTES) {
    throw new QueueFull({ threadId, queue: "bytes of unread signals", limit: MAX_UNREAD_BYTES })
  }
}

/** The open waiters that a signal now answers. `waiters` are those that are not settled. Both lists are oldest first. */
export function signalAnswers(
  waiters: readonly StoredWaiter[],
  unread: readonly UnreadSignal[],
): { waiter: Waiter; resolution: Resolution }[] {
  const taken = new Set(waiters.map(signalIdOf))
  // A statechart's wildcard must not take what a receive is waiting for.
  const inOrder = waiters.toSorted((a, b) => Number("topics" in a.waiter) - Number("topics" in b.waiter))
  return inOrder.flatMap(({ waiter, resolution }) => {
    if (waiter.kind !== "signal" || resolution) return []
    const signal = unread.find(
      ({ id, topic, turnId }) =>
        (waiter.topics?.some((each) => describes(each, topic)) ?? topic === waiter.topic) &&
        (turnId ?? waiter.turnId) === waiter.turnId &&
        !taken.has(id),
    )
    if (!signal || !isInTime(signal, waiter)) return []
    taken.add(signal.id)
    const answer = { signalId: signal.id, ...(waiter.topics && { topic: signal.topic }) }
    return [{ waiter, resolution: { status: "answered", answer, by: null, reason: null, atMs: signal.atMs } }]
  })
}

/** As in XState, `order.*` describes `order` and `order.paid`, and `*` every event. */
const describes = (descriptor: string, topic: string): boolean =>
  [topic, "*"].includes(descriptor) || (descriptor.endsWith(".*") && `${topic}.`.startsWith(descriptor.slice(0, -1)))

const signalIdOf = ({ waiter, resolution }: StoredWaiter): string | undefined =>
  waiter.kind === "signal" && resolution?.status === "answered"
    ? (resolution.answer as Answers["signal"]).signalId
    : undefined

const isInTime = ({ atMs }: UnreadSignal, { createdAtMs, deadlineAtMs }: Waiter): boolean =>
  atMs < (deadlineAtMs ?? Infinity) || atMs <= createdAtMs
