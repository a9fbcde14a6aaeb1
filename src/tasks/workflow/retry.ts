// Which operations of a run that has ended keep their results in a retry.
import type { Retry } from "../../protocol/op.ts"
import type { TurnEnd } from "../../protocol/open-turn.ts"
import { runs, TASK_RUN, type Entries } from "../journal.ts"
import { idOf, operationEntry, storedOperations, type StoredOperation } from "./stored-operation.ts"

const ACTS: readonly StoredOperation["kind"][] = ["step", "exec", "prompt", "agent"]

const orderOf = ({ result }: StoredOperation): number => result?.order ?? Infinity
const hasBegun = ({ result, hadBegun }: StoredOperation): boolean => !result?.error || !!hadBegun
const named = ({ kind, name }: StoredOperation): string => `the ${kind} ${JSON.stringify(name)}`

/** Undefined if the run had not begun. */
export function runToRetry(entries: Entries, end: TurnEnd): Retry["run"] | { problem: string } {
  const run = runs(TASK_RUN).get(entries)
  if (!run) return undefined
  const all = storedOperations(entries, TASK_RUN).sort((a, b) => orderOf(a) - orderOf(b))
  const cause = end.status === "failed" ? causeOf(all, end.error.message) : all.find(({ wasStopped }) => wasStopped)
  const follows = ({ afterError = -1 }: StoredOperation): boolean => !!cause && afterError >= orderOf(cause)
  const runsAgain = (each: StoredOperation): boolean => each === cause || !each.result || !!each.wasStopped

  const later = all.find((each) => follows(each) && ACTS.includes(each.kind) && hasBegun(each))
  if (later) return { problem: `${named(later)} began after ${named(cause!)} had ended the run` }
  const unknown = all.find((each) => runsAgain(each) && (each.isUnknown ?? (each.isRunning && !each.isRepeatable)))
  if (unknown) return { problem: `${named(unknown)} may or may not have taken effect, and is not repeatable` }

  const kept = all.filter((each) => !follows(each)).flatMap((each) => (runsAgain(each) ? resumed(each) : [each]))
  const writes = [runs(TASK_RUN).set(run), ...kept.map((each) => operationEntry(TASK_RUN, idOf(each)).set(each))]
  return { version: run.version, entries: Object.assign({}, ...writes.map((write) => write.entries)) }
}

/** The operation whose error the run has thrown, as it was or in other words. None if the code has failed by itself. */
function causeOf(all: StoredOperation[], message: string): StoredOperation | undefined {
  const last = all.findLast(({ kind, result }) => result && kind !== "say" && kind !== "emit")
  const quoted = all.findLast(({ result }) => result?.error?.message && message.includes(result.error.message))
  return quoted ?? (last?.result?.error ? last : undefined)
}

/** A prompt or an agent goes on from its conversation. Any other operation begins anew. */
function resumed({ kind, name, afterError, ...was }: StoredOperation): StoredOperation[] {
  if (!hasBegun({ kind, name, ...was })) return []
  const own = { kind, name, ...(afterError !== undefined && { afterError }) }
  if (kind === "prompt") return [{ ...own, stepsBefore: 0 }]
  return kind === "agent" ? [{ ...own, isRetry: true }] : []
}
