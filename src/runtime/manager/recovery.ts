// Loading a thread that has work to do and no owner.
import * as Effect from "effect/Effect"
import type { ThreadId, TurnId } from "../../protocol/ids.ts"
import type { Resolved } from "../../store/contract.ts"
import { callsOf, entriesOf, openTurn, queuedTurns } from "../../tasks/journal.ts"
import type { Config } from "../config.ts"
import type { RuntimePhase } from "../phase.ts"
import type { Work } from "../stores.ts"
import { deliver } from "./delivery.ts"
import { publishResolution } from "./resolutions.ts"
import type { Threads } from "./threads.ts"

/** Warnings that are remembered, so that each is given once and not at every poll. */
const MAX_REMEMBERED = 10_000

export interface RecoveryServices extends Threads {
  config: Pick<Config, "model" | "tools" | "tasks" | "report">
  phase: RuntimePhase
}

export interface Recovery {
  /** Loads the thread if nobody holds it and this runtime can do its work. False if that is not possible now. */
  recover: (threadId: ThreadId) => Work<boolean>
  /** A thread that runs elsewhere, or that has work which this runtime cannot do, is not loaded. That is no error. */
  resume: (threadId: ThreadId) => Work
  /** The resolution is stored. If its thread cannot be loaded now, the poller tries again. */
  deliverResolution: (resolved: Resolved) => Work
}

export function makeRecovery(services: RecoveryServices): Recovery {
  const { stores, supervisor, bus, config, phase } = services
  const warned = new Set<string>()

  function warnOnce(threadId: ThreadId, turnId: TurnId, lacking: string): void {
    const key = `${turnId} ${lacking}`
    if (warned.has(key)) return
    if (warned.add(key).size > MAX_REMEMBERED) warned.delete(warned.values().next().value!)
    bus.show(threadId, { type: "warning", turnId, message: `this turn waits for a runtime that has ${lacking}` })
  }

  /** Whether this runtime has the tools and tasks that the thread's unfinished work needs. */
  const hasCodeFor = Effect.fnUntraced(function* (threadId: ThreadId) {
    const stored = yield* stores.of(threadId).journal(threadId)
    const entries = entriesOf(stored)
    const turn = openTurn.get(entries)
    const goesOn = turn && (turn.continues || stored.waiters.some(({ waiter }) => waiter.durable))
    const tool = goesOn && callsOf(entries).find((call) => call.tool !== null && !config.tools.has(call.tool))?.tool
    if (tool) warnOnce(threadId, turn.context.turnId, `the tool ${JSON.stringify(tool)}`)
    for (const { id, op } of goesOn ? [] : queuedTurns.all(entries)) {
      if (op.type !== "task" || config.tasks.has(op.name)) continue
      warnOnce(threadId, id as string as TurnId, `the task ${JSON.stringify(op.name)}`)
      return false
    }
    return !tool
  })

  const recover = Effect.fnUntraced(
    function* (threadId: ThreadId) {
      if (phase.isClosing) return false
      const { holder, openTurn: turn, waiters } = yield* stores.of(threadId).activity(threadId)
      const onlyEnds = turn && !turn.continues && !waiters.some(({ durable }) => durable)
      if (holder === "other" || !(config.model ?? onlyEnds) || !(yield* hasCodeFor(threadId))) return false
      yield* supervisor.submit(threadId, { op: { type: "load" } })
      return true
    },
    Effect.catchTag(["ThreadLeased", "Overloaded", "StoreReadOnly"], () => Effect.succeed(false)),
  )

  return {
    recover,
    resume: Effect.fnUntraced(function* (threadId) {
      if (!supervisor.isLoaded(threadId) && !((yield* hasCodeFor(threadId)) && config.model)) return
      yield* Effect.catchTag(deliver(services, threadId, { op: { type: "load" } }), "ThreadLeased", () => Effect.void)
    }),
    deliverResolution: Effect.fnUntraced(function* (resolved) {
      const { threadId } = resolved.waiter
      publishResolution(services, resolved)
      if (!resolved.event || supervisor.isLoaded(threadId) || !config.model) return
      yield* Effect.catch(recover(threadId), (error) =>
        Effect.sync(() => phase.isClosing || config.report(error, threadId)),
      )
    }),
  }
}
