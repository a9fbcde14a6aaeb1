// Runs a client against a simulated process. Time skips ahead whenever the client only waits for the runtime.
import { setTimeout } from "node:timers/promises"
import { messageOf } from "../../protocol/errors.ts"
import { systemClock } from "../../time/clock.ts"
import type { SimulatedProcess } from "./simulated-process.ts"
import { waiterText } from "./wording.ts"

export interface Limits {
  /** How long, in real time, nothing may happen while the client waits for the runtime. */
  patienceMs: number
  /** How long, in real time, the client may take in all. */
  timeoutMs: number
}

/** Its message says what was being waited for. */
export class Hang extends Error {}

/** Undefined if the process ends first. */
export async function played<Result>(
  process: SimulatedProcess,
  client: Promise<Result>,
  { patienceMs, timeoutMs }: Limits,
  mayMoveTime: () => boolean = () => true,
): Promise<{ result: Result } | undefined> {
  const realMs = (): number => systemClock.monotonicMs()
  let isOver = false
  let timer: unknown

  async function driveTime(): Promise<string | undefined> {
    let [activeAtMs, writes] = [realMs(), process.writes]
    for (await process.rest(); !isOver && !process.ending; await process.rest()) {
      const waits = (): boolean => !isOver && process.isAwaited && mayMoveTime()
      const atMs = waits() ? await process.nextAtMs() : Infinity
      if (atMs < Infinity && waits()) await process.moveTo(atMs)
      else await setTimeout(1)
      if (atMs < Infinity || !waits() || writes !== process.writes) [activeAtMs, writes] = [realMs(), process.writes]
      else if (realMs() - activeAtMs > patienceMs) return "hangs"
    }
    return undefined
  }

  const timedOut = new Promise<string>((resolve) => {
    timer = systemClock.setTimeout(() => resolve(`has not ended after ${timeoutMs} ms`), timeoutMs, "holdsProcess")
  })
  const first = await Promise.race([
    client.then((result) => ({ result })),
    driveTime(),
    timedOut,
    process.ended,
  ]).finally(() => {
    isOver = true
    systemClock.clearTimeout(timer)
  })
  if (process.ending) return undefined
  if (typeof first !== "string") return first as { result: Result }
  throw new Hang([first, ...(await whatIsAwaited(process))].join("\n  "))
}

async function whatIsAwaited(process: SimulatedProcess): Promise<string[]> {
  const reasons = [
    ...process.code.running.map(({ what }) => `${what} has not returned`),
    ...(await process.waiters()).map((waiter) => `a turn waits for ${waiterText(waiter)}`),
    ...process.reported.map((error) => `the runtime has reported: ${messageOf(error)}`),
  ]
  if (reasons.length > 0) return [...new Set(reasons)]
  return [process.isAwaited ? "it waits for an event, and no turn is at work" : "it is not waiting for the runtime"]
}
