// Counts the tokens of a response, for its turn and for its thread.
import type { TokenUsage } from "../protocol/thread.ts"
import { NO_USAGE, tally, tallyOf } from "./journal.ts"
import type { RunningTurn } from "./running-turn.ts"
import { addUsage, usageCounted, type Write } from "./writes.ts"

/** Adds what was `spent` to the thread's total. `last` says how full the context now is. */
export const responseCounted = (turn: RunningTurn, spent: TokenUsage, last: TokenUsage): Write =>
  usageCounted({
    total: addUsage(turn.usage()?.total ?? NO_USAGE, spent),
    last,
    modelContextWindow: turn.model().model.contextWindow ?? null,
  })

/** For a response that is paid for, and is no step of the turn. */
export function spentOn(turn: RunningTurn, spent: TokenUsage, last = spent): Write[] {
  const before = tallyOf(turn.entries)
  return [responseCounted(turn, spent, last), tally.set({ ...before, usage: addUsage(before.usage, spent) })]
}
