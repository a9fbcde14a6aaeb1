// Where a turn's statechart is. It is read from the store, so no thread is loaded and no code is needed.
import * as Effect from "effect/Effect"
import * as z from "zod"
import { sequenceOf } from "../../protocol/cursor.ts"
import { InvalidInput, TurnNotFound } from "../../protocol/errors.ts"
import type { ThreadId, TurnId } from "../../protocol/ids.ts"
import { parse } from "../../protocol/parse.ts"
import type { DurableEvent, ThreadEvent } from "../../protocol/thread-event.ts"
import type { ThreadStore } from "../../store/contract.ts"
import { callsOf, chartDefinitions, checkpoints, entriesOf, openTurn, TASK_RUN } from "../../tasks/journal.ts"
import type { Chart, ChartOptions } from "../api.ts"
import { attempt, type Work } from "../stores.ts"

const Options = z.strictObject({ includeDefinition: z.boolean().optional() })

export const chart = Effect.fnUntraced(function* (
  store: ThreadStore,
  { threadId, turnId, events }: { threadId: ThreadId; turnId: TurnId; events: () => AsyncIterable<ThreadEvent> },
  options: ChartOptions,
): Effect.fn.Return<Chart, Effect.Error<Work>> {
  const { includeDefinition } = parse(Options, options, "")
  const refusal = (problem: string): InvalidInput => new InvalidInput({ field: "turnId", problem })
  for (;;) {
    const entries = entriesOf(yield* store.journal(threadId))
    const open = openTurn.get(entries)
    if (open?.context.turnId !== turnId) break
    const key = [TASK_RUN, ...callsOf(entries).map(({ order }) => order)].find((each) => checkpoints(each).get(entries))
    if (key !== undefined) {
      const { value, context } = checkpoints(key).get(entries)!
      return { value, context, ...(includeDefinition && { definition: chartDefinitions(key).get(entries) }) }
    }
    if (!open.task.workflow?.isStatechart) return yield* refusal("this turn runs no statechart")
    const { holder } = yield* store.activity(threadId)
    if (holder !== "self" && holder !== "other") return yield* refusal("this turn's statechart has not begun")
    yield* attempt(() => firstTransition(events()))
  }
  const { lastSequence, queuedTurnIds } = yield* store.activity(threadId)
  if (queuedTurnIds.includes(turnId)) return yield* refusal("this turn is queued, and has no state yet")
  const last = yield* lastEventOf(store, threadId, turnId, lastSequence)
  if (!last) return yield* new TurnNotFound({ threadId, turnId })
  return (
    (last.type === "turn.completed" && last.chart) || (yield* refusal("this turn has stored no state of a statechart"))
  )
})

async function firstTransition(events: AsyncIterable<ThreadEvent>): Promise<void> {
  for await (const { type } of events) if (type === "item.completed") return
}

/** By bisection, since a long-lived chart has many. */
const lastEventOf = Effect.fnUntraced(function* (
  store: ThreadStore,
  threadId: ThreadId,
  turnId: TurnId,
  lastSequence: number,
) {
  let last: DurableEvent | undefined
  for (let [low, high] = [0, lastSequence]; low < high;) {
    const after = Math.floor((low + high) / 2)
    const [event] = yield* store.events(threadId, { after, limit: 1, turnId })
    if (event) [last, low] = [event, sequenceOf(threadId, event.cursor)]
    else high = after
  }
  return last
})
