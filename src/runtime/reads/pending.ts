// The input that a thread has accepted, and that is not yet in its history.
import * as Effect from "effect/Effect"
import { turnIdOf, type ThreadId } from "../../protocol/ids.ts"
import { entriesOf, openTurn, queuedTurns, unreadInput } from "../../tasks/journal.ts"
import type { PendingInput } from "../api.ts"
import type { ReadSources } from "./reads.ts"

export const pending = Effect.fnUntraced(function* ({ stores }: ReadSources, threadId: ThreadId) {
  const store = stores.of(threadId)
  const entries = entriesOf(yield* store.journal(threadId))
  const { queuedTurnIds } = yield* store.activity(threadId)
  const steering = unreadInput(entries).map(({ id, op }): PendingInput => {
    return { type: "steering", id, turnId: openTurn.get(entries)!.context.turnId, input: op.input }
  })
  const queued = queuedTurnIds
    .flatMap((id) => queuedTurns(id).get(entries) ?? [])
    .map(({ id, op }): PendingInput => {
      const turnId = turnIdOf(id)
      return op.type === "task"
        ? { type: "task", id, turnId, task: op.name, input: op.input }
        : { type: "queued", id, turnId, input: op.input }
    })
  return [...steering, ...queued]
})
