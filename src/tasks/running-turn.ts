// What a task sees of its turn. The runtime supplies it, anew for each run of the task.
import type { Model } from "../models/model.ts"
import type { CallId, WaiterId } from "../protocol/ids.ts"
import type { Json } from "../protocol/json.ts"
import type { Message } from "../protocol/op.ts"
import type { TaskTraits, TurnPlan } from "../protocol/open-turn.ts"
import type { ResponseItem } from "../protocol/response-item.ts"
import type { ThreadSettings, TurnContext } from "../protocol/settings.ts"
import type { LiveEventBody } from "../protocol/thread-event.ts"
import type { Metadata, ThreadUsage } from "../protocol/thread.ts"
import type { Answer, Resolution, WaiterRequest } from "../protocol/waiter.ts"
import type { TurnSpan } from "../telemetry/spans.ts"
import type { ToolRouter } from "../tools/router.ts"
import type { Entries } from "./journal.ts"
import type { TurnRef, Write } from "./writes.ts"

export interface Asking {
  callId: CallId | null
  timeoutMs?: number
  /** Withdraws the question. */
  signal?: AbortSignal
}

export interface RunningTurn extends TurnRef {
  readonly task: TurnPlan["task"]
  readonly metadata: Metadata
  /** Such as `/root/agent_1`. */
  readonly agentPath: string
  readonly maxSteps: number
  /** The variables that the host has named for commands. */
  readonly commandEnv: Readonly<Record<string, string | undefined>>
  readonly signal: AbortSignal
  readonly span: TurnSpan
  /** The journal, with every write so far. */
  readonly entries: Entries

  /** The turn's settings, with those of the next step applied. */
  context(): TurnContext
  /** The thread's own, which may have changed since the turn began. */
  threadSettings(): ThreadSettings
  /** As it was logged. */
  conversation(): ResponseItem[]
  /** As a provider accepts it. */
  prompt(): ResponseItem[]
  /** The conversation as the log has it without its sealed compactions: what those stand for. */
  unsealed(): Promise<ResponseItem[]>
  /** The part of the conversation that this turn has added since it was last loaded or compacted. */
  recent(): readonly ResponseItem[]
  usage(): ThreadUsage | null
  model(): { model: Model; name: string }
  tools(): Promise<ToolRouter>

  pendingInput(): readonly Message[]
  resolution(waiterId: WaiterId): Resolution | null
  /** Resolves at the next change to the turn's waiters or input, or when the signal aborts. */
  changed(): Promise<void>
  /** The same for a task that has nothing else to do. Meanwhile it does not count against `maxRunning`. */
  idle(): Promise<void>
  /** Null if the waiter expired or was withdrawn. It throws if the turn is stopped first. */
  ask(request: WaiterRequest, asking: Asking): Promise<Answer | null>

  /**
   * All or nothing, and in order. The entries and the conversation follow at once; the store follows with the next
   * commit, and if that fails, so does the turn. It throws once this run is over, so a late result is dropped.
   */
  write(...writes: Write[]): void
  /** Writes, and resolves once that is stored. Whatever acts on the world waits for this first. */
  commit(...writes: Write[]): Promise<void>
  stored(): Promise<void>
  /** Whether so much is on its way to the store that the task should wait for it. */
  isAhead(): boolean
  /** Subscribers get it after the events of earlier writes. */
  show(event: LiveEventBody): void
}

/** A task returns `parked` when all that is left for it is to wait. */
export type TaskReturn = "done" | "parked"

export interface SessionTask extends TaskTraits {
  /** Throws `InvalidInput` before a turn is opened for input that the task cannot use. */
  check?(input: Json): void
  run(turn: RunningTurn): Promise<TaskReturn>
  /** Called when the turn is interrupted or replaced, once `run` has stopped or been abandoned. */
  abort?(turn: RunningTurn): Promise<void>
}
