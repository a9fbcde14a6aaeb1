// What a turn that has not completed leaves for a retry. It stays until the thread's next turn, or a rewind.
import type { TurnEnd } from "../protocol/open-turn.ts"
import { openTurn, retryable, type Entries } from "./journal.ts"
import { BACKGROUND } from "./workflow/background.ts"
import { runToRetry } from "./workflow/retry.ts"
import type { Write } from "./writes.ts"

/** A regular turn needs little: its messages and finished calls are in the conversation. */
export function retryKept(entries: Entries, end: TurnEnd): Write {
  if (end.status === "completed") return {}
  const { turnId } = end
  const { task, context } = openTurn.get(entries)!
  const refused = (problem: string): Write => retryable.set({ turnId, problem })
  if (!task.reentrant) return refused(`the task ${JSON.stringify(task.name)} keeps no record of what it has done`)
  if (task.workflow?.isStatechart) return refused("a statechart has left its states, and their actors have stopped")
  if (task.name.startsWith(BACKGROUND)) return refused("the model that called this run has been told how it ended")
  const run = task.workflow && runToRetry(entries, end)
  if (run && "problem" in run) return refused(run.problem)
  return retryable.set({
    turnId,
    task: task.name,
    input: task.input,
    outputSchema: context.outputSchema,
    ...(run && { run }),
  })
}

export const retryDropped = (entries: Entries): Write => (retryable.get(entries) ? retryable.set(null) : {})
