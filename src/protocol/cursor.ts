import { InvalidCursor } from "./errors.ts"
import type { ThreadId } from "./ids.ts"

/** An event's place among its thread's durable events, which count from 1. */
export const eventCursor = (threadId: ThreadId, sequence: number): string => `${threadId}:${sequence}`

export function sequenceOf(threadId: ThreadId, cursor: string): number {
  const digits = cursor.startsWith(`${threadId}:`) ? cursor.slice(threadId.length + 1) : ""
  if (!/^\d{1,15}$/.test(digits)) throw new InvalidCursor({ cursor: cursor.slice(0, 200) })
  return Number(digits)
}
