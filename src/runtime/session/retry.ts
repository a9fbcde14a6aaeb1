// Makes a task of a `retry`, or says why the turn cannot be retried.
import * as Effect from "effect/Effect"
import { missingCode } from "../../../machines/stranding.ts"
import { ModelMissing, RetryRefused } from "../../protocol/errors.ts"
import type { TurnId } from "../../protocol/ids.ts"
import type { Retry, RetryOp, Submission, TurnSubmission } from "../../protocol/op.ts"
import { TURN_STATES } from "../../protocol/turn-record.ts"
import { retryable } from "../../tasks/journal.ts"
import type { Write } from "../../tasks/writes.ts"
import type { Config } from "../config.ts"
import type { Session } from "./session.ts"

export const retryAsTask = Effect.fnUntraced(function* (
  config: Pick<Config, "tasks" | "workflows" | "model">,
  session: Session,
  submission: Submission<RetryOp>,
) {
  const turnId = submission.op.turnId as TurnId
  const refused = (problem: string): RetryRefused => new RetryRefused({ turnId, problem })
  const kept =
    session.queuedTurnIds.length > 0 ? undefined : (retryable.get(session.entries) ?? (yield* fromLog(session)))
  if (kept?.turnId !== turnId)
    return yield* refused("only a thread's last turn can be, once it has failed or was interrupted")
  if ("problem" in kept) return yield* refused(kept.problem)

  const { task: name, input, ...retry } = kept
  const task = config.tasks.get(name)
  if (!task) return yield* refused(`this runtime has no task named ${JSON.stringify(name)}`)
  const missing =
    retry.run && missingCode(config.workflows, turnId, [{ role: "workflow", name, version: retry.run.version }])
  if (missing) return yield* refused(missing.problem)
  if (task.needsModel && !config.model) return yield* new ModelMissing()
  return { ...submission, op: { type: "task", name, input, ifBusy: "reject" }, retry } satisfies TurnSubmission
})

/** For a turn that release 0.1.0 or Codex has run, or that came with a fork. One that began with a message is regular. */
const fromLog = Effect.fnUntraced(function* ({ store, threadId, liveThread }: Session) {
  if (!liveThread?.materialized) return undefined
  const [last] = (yield* store.turns(threadId, { limit: 1, direction: "desc", itemsView: "notLoaded" })).data
  if (!last || last.status === "completed") return undefined
  const turnId = last.id
  const [first] = (yield* store.items(threadId, { turnId, limit: 1, direction: "asc" })).data
  return first?.item.type === "userMessage"
    ? { turnId, task: "regular", input: null, outputSchema: null, run: undefined }
    : { turnId, problem: "it did not begin with a message, and nothing else is known of it" }
})

/** Notes on a turn which one retries it, or that none does any more. */
export async function retryNoted({ store, threadId }: Session, { turnId }: Retry, retriedAs?: TurnId): Promise<Write> {
  const query = { threadId, turnId, statuses: TURN_STATES, limit: 1, direction: "asc" } as const
  const { data } = await Effect.runPromise(store.findTurns(query))
  return { turns: data.map(({ threadId: _thread, metadata: _metadata, ...record }) => ({ ...record, retriedAs })) }
}
