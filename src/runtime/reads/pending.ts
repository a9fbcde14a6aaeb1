// The input that a thread has accepted, and that is not yet in its history.
import * as Effect from "effect/Effect"
import { turnIdOf, type ThreadId } from "../../protocol/ids.ts"
import { clientIdOf, type Submission } from "../../protocol/op.ts"
import { entriesOf, openTurn, queuedTurns, unreadInput } from "../../tasks/journal.ts"
import type { PendingInput } from "../api.ts"
import type { ReadSources } from "./reads.ts"

export const pending = Effect.fnUntraced(function* ({ stores }: ReadSources, threadId: ThreadId) {
  const store = stores.of(threadId)
  const entries = entriesOf(yield* store.journal(threadId))
  const { queuedTurnIds } = yield* store.activity(threadId)
  const steering = unreadInput(entries).flatMap((message): PendingInput[] => {
    const { id, op } = message
    if (op.type === "inject") return []
    return [{ type: "steering", id, turnId: openTurn.get(entries)!.context.turnId, input: op.input, ...keyOf(message) }]
  })
  const queued = queuedTurnIds
    .flatMap((id) => queuedTurns(id).get(entries) ?? [])
    .map((submission): PendingInput => {
      const { id, op } = submission
      const shared = { id, turnId: turnIdOf(id), ...keyOf(submission) }
      return op.type === "task"
        ? { type: "task", ...shared, task: op.name, input: op.input }
        : { type: "queued", ...shared, input: op.input }
    })
  return [...steering, ...queued]
})

function keyOf(submission: Submission): { key?: string } {
  const key = clientIdOf(submission)
  return key === undefined ? {} : { key }
}
