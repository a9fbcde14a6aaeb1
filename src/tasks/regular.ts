// The agent loop. It keeps nothing in memory between steps: what comes next follows from the journal.
import { StepLimitReached } from "../protocol/errors.ts"
import { runCalls } from "./calls.ts"
import { compact, isContextFull, isNearLimit, unansweredFrom } from "./compact.ts"
import { messageLogged } from "./input.ts"
import { steeringInput, tally, tallyOf } from "./journal.ts"
import { respond, type SamplingOptions } from "./respond.ts"
import type { RunningTurn, SessionTask, TaskReturn } from "./running-turn.ts"

export const regularTask: SessionTask = {
  kind: "regular",
  steerable: true,
  reentrant: true,
  needsModel: true,
  run: (turn) => converse(turn, {}),
}

export async function converse(turn: RunningTurn, options: SamplingOptions): Promise<TaskReturn> {
  for (;;) {
    if ((await runCalls(turn)) === "parked") return "parked"
    takeInput(turn)
    const { answered, steps } = tallyOf(turn.entries)
    if (answered) return "done"
    if (steps >= turn.maxSteps) throw new StepLimitReached({ limit: turn.maxSteps })
    // Compacting the whole conversation does nothing for a task that sees only a part of it.
    await (options.input ? respond(turn, options) : respondWithinLimit(turn, options))
  }
}

function takeInput(turn: RunningTurn): void {
  const messages = turn.pendingInput()
  if (messages.length === 0) return
  turn.write(
    ...messages.flatMap((message) => [...messageLogged(turn, message), steeringInput(message.id).set(null)]),
    tally.set({ ...tallyOf(turn.entries), answered: false }),
  )
}

async function respondWithinLimit(turn: RunningTurn, options: SamplingOptions): Promise<void> {
  if (!isNearLimit(turn)) {
    try {
      return await respond(turn, options)
    } catch (error) {
      // With nothing before the new input, there is nothing that a summary could shorten.
      if (!isContextFull(error) || unansweredFrom(turn, turn.prompt()) === 0) throw error
    }
  }
  await compact(turn)
  await respond(turn, options)
}
