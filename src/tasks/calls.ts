// Runs the calls of one response side by side, until each has an output or only waits.
import { advanceCall, decisionOf } from "./call.ts"
import { callsOf, type PendingCall } from "./journal.ts"
import type { RunningTurn, TaskReturn } from "./running-turn.ts"

/** A call that was answered with `cancel` stays as it is: the machines are ending its turn. */
function waits(turn: RunningTurn, { waiterId }: PendingCall): boolean {
  if (!waiterId) return false
  const resolution = turn.resolution(waiterId)
  return !resolution || decisionOf(resolution) === "cancel"
}

/** An exclusive call runs once all before it are over, and holds back all after it. */
function unblocked(calls: PendingCall[]): PendingCall[] {
  const barrier = calls.findIndex(({ exclusive }) => exclusive)
  return barrier === -1 ? calls : calls.slice(0, Math.max(barrier, 1))
}

export async function runCalls(turn: RunningTurn): Promise<TaskReturn> {
  const running = new Map<number, Promise<void>>()
  const failures: unknown[] = []
  while (!turn.signal.aborted && failures.length === 0) {
    const calls = callsOf(turn.entries)
    for (const call of unblocked(calls)) {
      if (running.has(call.order) || waits(turn, call)) continue
      const work = advanceCall(turn, call).catch((error: unknown) => void failures.push(error))
      running.set(
        call.order,
        work.finally(() => running.delete(call.order)),
      )
    }
    if (running.size === 0 && calls.length === 0) return "done"
    if (running.size === 0 && turn.task.reentrant) return "parked"
    await Promise.race([...running.values(), turn.changed()])
  }
  if (!turn.signal.aborted) throw failures[0]
  // Calls that heed the signal may still store what they have.
  await Promise.all(running.values())
  throw turn.signal.reason
}
