// One run of a task: what it sees of its turn, and the point after which it can store nothing more.
import { setMaxListeners } from "node:events"
import type { TaskRun } from "../../machines/running-task.ts"
import { settingsOf } from "../../machines/thread-context.ts"
import type { TurnStateActor } from "../../machines/turn-state.ts"
import { InvalidInput, ModelMissing } from "../protocol/errors.ts"
import type { TurnContext } from "../protocol/settings.ts"
import { steeringInput, stepSettings, tally, turnGrants } from "../tasks/journal.ts"
import type { RunningTurn, TaskReturn } from "../tasks/running-turn.ts"
import type { Write } from "../tasks/writes.ts"
import { answerIfAtRest } from "./agents.ts"
import { modelFor } from "./config.ts"
import { sessionOf, type Core } from "./core.ts"
import type { Session } from "./session.ts"
import { toolsOf } from "./thread-tools.ts"
import { ask } from "./waiters.ts"

const RUN_IS_OVER = new Error("this turn is over")

export function runTask(core: Core, run: TaskRun, stopped: AbortSignal): Promise<TaskReturn> {
  const { name } = run.plan.task
  return withTurn(core, run, stopped, (turn) => {
    const task = core.config.tasks.get(name)
    if (!task)
      throw new InvalidInput({ field: "task", problem: `this runtime has no task named ${JSON.stringify(name)}` })
    return task.run(turn)
  })
}

export async function runAbortHook(core: Core, run: TaskRun, stopped: AbortSignal): Promise<void> {
  const task = core.config.tasks.get(run.plan.task.name)
  if (!task?.abort) return
  await sessionOf(core, run.threadId).flushed()
  await withTurn(core, run, stopped, (turn) => task.abort!(turn)).catch((error: unknown) => {
    core.config.report(error, run.threadId)
  })
}

/** `stopped` aborts when the machines abandon the work. */
async function withTurn<T>(
  core: Core,
  run: TaskRun,
  stopped: AbortSignal,
  work: (turn: RunningTurn) => Promise<T>,
): Promise<T> {
  stopped.throwIfAborted()
  const session = sessionOf(core, run.threadId)
  const cancellation = (session.cancellation = new AbortController())
  setMaxListeners(0, cancellation.signal)
  const changes = changesOf(run.turnState, cancellation.signal)
  let isOver = false
  const end = (): void => {
    isOver = true
    changes.stop()
    cancellation.abort(RUN_IS_OVER)
  }
  stopped.addEventListener("abort", end, { once: true })
  try {
    return await work(
      turnOf(core, session, run, { signal: cancellation.signal, changed: changes.next, isOver: () => isOver }),
    )
  } finally {
    end()
  }
}

function changesOf(turnState: TurnStateActor, signal: AbortSignal): { next: () => Promise<void>; stop: () => void } {
  const waiting: (() => void)[] = []
  const wake = (): void => waiting.splice(0).forEach((resolve) => resolve())
  const subscription = turnState.subscribe({ next: wake, error: wake })
  signal.addEventListener("abort", wake, { once: true })
  return { next: () => new Promise((resolve) => waiting.push(resolve)), stop: () => subscription.unsubscribe() }
}

type RunState = Pick<RunningTurn, "signal" | "changed"> & { isOver(): boolean }

function turnOf(core: Core, session: Session, { threadId, plan, turnState }: TaskRun, state: RunState): RunningTurn {
  const { config, hub, supervisor } = core
  const { turnId } = plan.context
  const context = (): TurnContext => ({ ...plan.context, ...stepSettings.get(session.entries) })

  const turn: RunningTurn = {
    threadId,
    turnId,
    task: plan.task,
    metadata: session.metadata,
    agentPath: session.agentPath,
    entries: session.entries,
    maxSteps: config.maxSteps,
    signal: state.signal,
    changed: state.changed,
    context,
    threadSettings: () => settingsOf(supervisor.thread(threadId)!.getSnapshot().context),
    conversation: () => session.conversation.logged(),
    prompt: () => session.conversation.prompt(),
    recent: () => session.conversation.recent,
    usage: () => session.usage,
    model() {
      const served = modelFor(config, context().model)
      if (!served) throw new ModelMissing()
      return served
    },
    tools: () => toolsOf(core, session).router(plan.context),
    pendingInput: () => turnState.getSnapshot().context.pendingInput,
    resolution: (waiterId) =>
      turnState.getSnapshot().context.waiters[waiterId]?.getSnapshot().context.resolution ?? null,
    ask: (request, asking) => ask(core, turn, request, asking),
    show(event) {
      if (!state.isOver()) hub.show(threadId, event)
    },
    async commit(...writes) {
      if (state.isOver()) throw RUN_IS_OVER
      const events = await session.commit(writes)
      const opened = events.flatMap((event) => (event.type === "waiter.opened" ? [event.waiter] : []))
      // The machines first: a subscriber may answer as soon as it hears.
      if (turnState.getSnapshot().status === "active") {
        for (const waiter of opened) turnState.send({ type: "waiter.opened", waiter })
        advance(turnState, session, writes)
      }
      hub.publish(events)
      for (const waiter of opened)
        answerIfAtRest(core, waiter).catch((error: unknown) => config.report(error, threadId))
    },
  }
  return turn
}

/** Tells the turn's state what a commit has changed of it. */
function advance(turnState: TurnStateActor, { entries }: Session, writes: Write[]): void {
  const before = turnState.getSnapshot().context
  const tookInput = before.pendingInput.flatMap(({ id }) => (steeringInput(id).get(entries) ? [] : [id]))
  const settled = writes.flatMap((write) => write.settled ?? [])
  const permissions = turnGrants.all(entries)
  const { steps, toolCalls } = tally.get(entries) ?? before.counters
  const hasMoved = steps !== before.counters.steps || permissions.length !== before.permissions.length
  if (!hasMoved && tookInput.length + settled.length === 0) return
  turnState.send({ type: "turn.advanced", tookInput, settled, permissions, counters: { steps, toolCalls } })
}
