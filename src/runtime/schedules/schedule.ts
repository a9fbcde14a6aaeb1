// A schedule as the store keeps it, and the pure steps from one of its states to the next.
import * as Cron from "effect/Cron"
import type { ThreadId, TurnId } from "../../protocol/ids.ts"
import type { StoredSchedule } from "../../store/contract.ts"
import type { Firing, Schedule, ScheduleOptions } from "../api.ts"

export interface ScheduleState {
  options: ScheduleOptions
  nextAtMs: number | null
  /** A due time that a runtime has decided to fire. Any runtime may finish that, since the firing has a key. */
  firingAtMs?: number
  last: Firing | null
  /** Of the last firing that opened a turn. */
  lastTurn?: { threadId: ThreadId; turnId: TurnId }
}

export const stateOf = ({ state }: StoredSchedule): ScheduleState => state as unknown as ScheduleState

export function scheduleOf(stored: StoredSchedule): Schedule {
  const { options, nextAtMs, last } = stateOf(stored)
  return { id: stored.id, ...options, nextAtMs, last }
}

/** The first time after `nowMs`. `fromMs` is when it was set or last due, from which an interval is counted. */
export function timeAfter(
  { cron, timeZone = "UTC", everyMs }: ScheduleOptions,
  fromMs: number,
  nowMs: number,
): number | null {
  if (cron !== undefined) return Cron.next(Cron.parseUnsafe(cron, timeZone), nowMs).getTime()
  return everyMs === undefined ? null : fromMs + (Math.floor((nowMs - fromMs) / everyMs) + 1) * everyMs
}

/** Takes its due time, and passes over those that were missed since. */
export function claimed(state: ScheduleState, nowMs: number, isLastTurnOpen: boolean): ScheduleState {
  const atMs = state.nextAtMs!
  const next = { ...state, nextAtMs: timeAfter(state.options, atMs, nowMs) }
  return isLastTurnOpen ? { ...next, last: { atMs, status: "skipped" } } : { ...next, firingAtMs: atMs }
}

export function fired(state: ScheduleState, last: Firing): ScheduleState {
  return {
    ...state,
    firingAtMs: undefined,
    last,
    ...(last.status === "fired" && { lastTurn: { threadId: last.threadId, turnId: last.turnId } }),
  }
}
