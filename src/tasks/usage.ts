// Counts the tokens of a response, for its turn and for its thread.
import type { TokenUsage } from "../protocol/thread.ts"
import { addUsage, NO_USAGE } from "../protocol/usage.ts"
import { tally, tallyOf } from "./journal.ts"
import type { RunningTurn } from "./running-turn.ts"
import { usageCounted, type Write } from "./writes.ts"

/** What a response has cost. `model` is the name of the one that gave it. */
export interface Cost {
  model: string
  usage: TokenUsage
}

/** `last` says how full the context now is. */
export function spentOn(turn: RunningTurn, { model, usage }: Cost, last = usage): Write[] {
  const before = tallyOf(turn.entries)
  const byModel = new Map(Object.entries(before.usageByModel ?? {}))
  byModel.set(model, addUsage(byModel.get(model) ?? NO_USAGE, usage))
  return [
    usageCounted({
      total: addUsage(turn.usage()?.total ?? NO_USAGE, usage),
      last,
      modelContextWindow: turn.model().model.contextWindow ?? null,
    }),
    tally.set({ ...before, usage: addUsage(before.usage, usage), usageByModel: Object.fromEntries(byModel) }),
  ]
}
