// A cursor is a thread's id, the event's sequence among the thread's durable events, and the id of the commit that
// stored it. After a backup is restored a sequence is used again, and only the commit's id tells the two events apart.
import { InvalidCursor } from "./errors.ts"
import type { ThreadId } from "./ids.ts"

const ANY_COMMIT = "*"

/** Sequences count from 1. Events that release 0.1.0 stored have no commit id, and neither has the start, 0. */
export const eventCursor = (threadId: ThreadId, sequence: number, commitId?: string): string =>
  commitId === undefined ? `${threadId}:${sequence}` : `${threadId}:${sequence}:${commitId}`

/** For a sequence that has just been read from the store. It is never given to a subscriber. */
export const positionCursor = (threadId: ThreadId, sequence: number): string =>
  eventCursor(threadId, sequence, ANY_COMMIT)

export const commitIdOf = (cursor: string): string | undefined => cursor.split(":")[2]
export const isPosition = (cursor: string): boolean => commitIdOf(cursor) === ANY_COMMIT

export function sequenceOf(threadId: ThreadId, cursor: string): number {
  const rest = cursor.startsWith(`${threadId}:`) ? cursor.slice(threadId.length + 1) : ""
  const [, digits] = /^(\d{1,15})(?::[\w*-]{1,40})?$/.exec(rest) ?? []
  if (!digits) throw new InvalidCursor({ cursor: cursor.slice(0, 200) })
  return Number(digits)
}
