// What of a context or an event may be shown on somebody else's page.
import { Actor } from "xstate"
import { isUuid } from "../../protocol/ids.ts"

const REMOVED = "[removed]"
const MAX_DEPTH = 12
const MAX_ENTRIES = 100
const MAX_CHARS = 10_000

const words = (text: string): Set<string> => new Set(text.split(/\s+/))

/** Fields that hold Threadloom's own structures. Nothing else is looked into, since even its keys may be a user's. */
const STRUCTURES = words(`context counters end event exit inbox op opening outcome owedEnd pendingInput plan policy
  progress queue reason resolution run start submission message task turn unanswered waiter waiters agentStatus`)

/** Fields that hold one of a fixed set of words, a count or a time. */
const FACTS =
  words(`abortReason actorId atMs attempts cause createdAtMs deadlineAtMs drainMs historyMode how ifBusy kind
  leaving log maxRecoveries numTurns recovery requestId status steps toolCalls type`)

/** Kept when they are UUIDs: a caller may give any text as the id of a turn. */
const IDS = words("id checked threadId turnId waiterId")

/** Fields that hold an event's own structure at its top, and a user's data further down. */
const AT_THE_TOP = words("input output")

/** A waiter also has every field of its request, to which the asker may have added any of its own. */
const OF_A_WAITER = words("createdAtMs deadlineAtMs durable id kind threadId turnId")

/** Keeps ids, counts, times and the words of the lifecycle. Whatever is not known to be one of those is removed. */
export const redacted = (value: unknown): unknown => copy(value, "context", 0, false)

/** Keeps text too, and is as safe to turn into JSON. */
export const unredacted = (value: unknown): unknown => copy(value, "context", 0, true)

function copy(value: unknown, field: string, depth: number, withText: boolean): unknown {
  if (value === null || value === undefined || typeof value === "boolean") return value
  if (value instanceof Actor) return { actor: value.id, sessionId: value.sessionId }
  if (value instanceof Map) return { size: value.size }
  if (value instanceof Error) return copy(`${value.name}: ${value.message}`, "error", depth, withText)
  if (typeof value === "string" || typeof value === "number") {
    if (!withText && !FACTS.has(field) && !(IDS.has(field) && isUuid(value))) return REMOVED
    return typeof value === "string" && value.length > MAX_CHARS ? `${value.slice(0, MAX_CHARS)}…` : value
  }
  const isOwn = STRUCTURES.has(field) || (depth === 1 && AT_THE_TOP.has(field)) || isUuid(field)
  if (typeof value !== "object" || depth > MAX_DEPTH || !(withText || isOwn)) return REMOVED
  if (Array.isArray(value)) return value.slice(0, MAX_ENTRIES).map((entry) => copy(entry, field, depth + 1, withText))
  const isListed = ([key]: [string, unknown]): boolean => withText || field !== "waiter" || OF_A_WAITER.has(key)
  const entries = Object.entries(value).filter(isListed).slice(0, MAX_ENTRIES)
  return Object.fromEntries(entries.map(([key, entry]) => [key, copy(entry, key, depth + 1, withText)]))
}
