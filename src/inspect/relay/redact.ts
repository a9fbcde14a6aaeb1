// Redacts a machine's context or event before it is sent to a third party's page.
import type { Scope } from "effect/Scope"
import { Actor } from "xstate"
import { isUuid } from "../../protocol/ids.ts"

export const REMOVED = "[removed]"
const MAX_DEPTH = 12
const MAX_ENTRIES = 100
const MAX_CHARS = 10_000
/** An Effect scope is a plain object, so only this field tells it from data. */
const SCOPE_MARK = "~effect/Scope" satisfies keyof Scope

const words = (text: string): Set<string> => new Set(text.split(/\s+/))

/** Fields that hold Threadloom's own structures. Nothing else is looked into, since even its keys may be a user's. */
const STRUCTURES = words(`agentStatus context end event exit inbox message op opening outcome owedEnd pendingInput plan
  policy progress queue reason resolution run start submission task threadIds turn unanswered waiter waiters`)

/** Fields that hold one of a fixed set of words, a count or a time. */
const FACTS = words(`abortReason actorId atMs attempts cause createdAtMs deadlineAtMs drainMs historyMode ifBusy kind
  leaving log maxLoaded maxRecoveries numTurns order recovery requestId status type withinMs`)

/** Kept when they are UUIDs: a caller may give any text as the id of a turn. */
const IDS = words("checked id threadId threadIds turnId waiterId")

/** Fields that hold an event's own structure at its top, and a user's data further down. */
const TOP_LEVEL_STRUCTURES = words("input output")

/** A waiter also has every field of its request, to which the asker may have added any of its own. */
const WAITER_FIELDS = words("createdAtMs deadlineAtMs durable id kind threadId turnId")

/** Keeps ids, counts, times and the words of the lifecycle. Whatever is not known to be one of those is removed. */
export const redacted = (value: unknown): unknown => copy(value, "context", 0, false)

/** Keeps text too. Live objects are still removed: they lead to the store, the model and their credentials. */
export const unredacted = (value: unknown): unknown => copy(value, "context", 0, true)

/** False for a live object: a callback, an Effect scope, or an instance of a class, such as a session. */
function isData(value: unknown): value is object {
  if (Array.isArray(value)) return true
  if (typeof value !== "object" || value === null || SCOPE_MARK in value) return false
  return [Object.prototype, null].includes(Object.getPrototypeOf(value))
}

function copy(value: unknown, field: string, depth: number, withText: boolean): unknown {
  if (value === null || value === undefined || typeof value === "boolean") return value
  if (value instanceof Actor) return { actor: value.id, sessionId: value.sessionId }
  if (value instanceof Map) return { size: value.size }
  if (value instanceof Error) return copy(`${value.name}: ${value.message}`, "error", depth, withText)
  if (typeof value === "string" || typeof value === "number") {
    if (!withText && !FACTS.has(field) && !(IDS.has(field) && isUuid(value))) return REMOVED
    return typeof value === "string" && value.length > MAX_CHARS ? `${value.slice(0, MAX_CHARS)}…` : value
  }
  const isOwn = STRUCTURES.has(field) || (depth === 1 && TOP_LEVEL_STRUCTURES.has(field)) || isUuid(field)
  if (!isData(value) || depth > MAX_DEPTH || !(withText || isOwn)) return REMOVED
  if (Array.isArray(value)) return value.slice(0, MAX_ENTRIES).map((entry) => copy(entry, field, depth + 1, withText))
  const isListed = ([key]: [string, unknown]): boolean => withText || field !== "waiter" || WAITER_FIELDS.has(key)
  const entries = Object.entries(value).filter(isListed).slice(0, MAX_ENTRIES)
  return Object.fromEntries(entries.map(([key, entry]) => [key, copy(entry, key, depth + 1, withText)]))
}
