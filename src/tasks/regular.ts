// The agent loop. It keeps nothing in memory between steps: what comes next follows from the journal.
import { isOutput } from "../history/context/prompt.ts"
import { ModelFailed, StepLimitReached } from "../protocol/errors.ts"
import type { TaskReturn } from "../protocol/open-turn.ts"
import { digestOf } from "../tools/digest.ts"
import { chargeBudgets, hasBudget } from "./budget.ts"
import { runCalls } from "./calls.ts"
import { compact, isContextFull, isNearLimit, isSealRefused, unansweredFrom } from "./compact.ts"
import { messageLogged } from "./input.ts"
import { awaitsAnswer, lastCompaction, steeringInput, tallyOf } from "./journal.ts"
import { respond, type SamplingOptions } from "./respond.ts"
import { DONE, type RunningTurn, type SessionTask } from "./running-turn.ts"

/** Compactions in a row after which the context was full again with no work done. */
const MAX_FUTILE_COMPACTIONS = 3

export const regularTask: SessionTask = {
  kind: "regular",
  steerable: true,
  reentrant: true,
  needsModel: true,
  run: (turn) => converse(turn, {}),
}

export async function converse(turn: RunningTurn, options: SamplingOptions): Promise<TaskReturn> {
  for (;;) {
    const calls = await runCalls(turn)
    if (calls.type !== "done") return calls
    takeInput(turn)
    const { answered, steps } = tallyOf(turn.entries)
    if (answered) {
      // Agents that still run must see what the last response has cost.
      if (hasBudget(turn)) await chargeBudgets(turn)
      return DONE
    }
    if (steps - (options.stepsBefore ?? 0) >= turn.maxSteps) throw new StepLimitReached({ limit: turn.maxSteps })
    await turn.adoptAgent()
    // Compacting the whole conversation does nothing for a task that sees only a part of it.
    await (options.input ? respond(turn, options) : respondWithinLimit(turn, options))
  }
}

function takeInput(turn: RunningTurn): void {
  const messages = turn.pendingInput()
  if (messages.length === 0) return
  turn.write(
    ...messages.flatMap((message) => [...messageLogged(turn, message), steeringInput(message.id).set(null)]),
    ...awaitsAnswer(turn.entries),
  )
}

async function respondWithinLimit(turn: RunningTurn, options: SamplingOptions): Promise<void> {
  let hasOverflowed = false
  if (!isNearLimit(turn)) {
    try {
      return await respond(turn, options)
    } catch (error) {
      const prompt = turn.prompt()
      hasOverflowed = isContextFull(error)
      // With nothing before the new input, there is nothing that a summary could shorten.
      if (!(hasOverflowed || isSealRefused(error, prompt)) || unansweredFrom(turn, prompt) === 0) throw error
    }
  }
  countCompaction(turn)
  await compact(turn, hasOverflowed)
  await respond(turn, options).catch((error: unknown) => {
    throw isContextFull(error) ? stillFull(`after a compaction: ${(error as Error).message}`, error) : error
  })
}

/** The last compaction was futile if one response has filled the context again, or the model only repeated its work. */
function countCompaction(turn: RunningTurn): void {
  const { steps: step } = tallyOf(turn.entries)
  const work = digestOf(turn.recent().flatMap((item) => (isOutput(item) && "output" in item ? [item.output] : [])))
  const last = lastCompaction.get(turn.entries)
  const futile = last && (step - last.step <= 1 || work === last.work) ? last.futile + 1 : 0
  if (futile >= MAX_FUTILE_COMPACTIONS) {
    throw stillFull(`after ${futile} compactions in a row: a tool's output or the instructions may be too large for it`)
  }
  turn.write(lastCompaction.set({ step, work, futile }))
}

const stillFull = (when: string, cause?: unknown): ModelFailed =>
  new ModelFailed({
    message: `the context is still full ${when}`,
    info: "contextWindowExceeded",
    retryable: false,
    cause,
  })
