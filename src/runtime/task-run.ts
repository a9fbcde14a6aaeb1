// One run of a task: what it sees of its turn, and the point after which it can store nothing more.
import { setMaxListeners } from "node:events"
import type { TaskRun } from "../../machines/running-task.ts"
import { settingsOf } from "../../machines/thread-context.ts"
import type { TurnStateActor } from "../../machines/turn-state.ts"
import { InvalidInput, ModelMissing, ModelNotFound } from "../protocol/errors.ts"
import type { TurnContext } from "../protocol/settings.ts"
import { steeringInput, stepSettings, tally, turnGrants } from "../tasks/journal.ts"
import type { RunningTurn, TaskReturn } from "../tasks/running-turn.ts"
import type { Write } from "../tasks/writes.ts"
import { sessionOf, type Core } from "./core.ts"
import { modelFor } from "./models.ts"
import type { Session } from "./session.ts"
import { toolsOf } from "./thread-tools.ts"
import { ask } from "./waiters.ts"

/** Events that a task may be ahead of the store by. */
const MAX_BACKLOG = 1000
const RUN_IS_OVER = new Error("this turn is over")

export function runTask(core: Core, run: TaskRun, stopped: AbortSignal): Promise<TaskReturn> {
  const { name } = run.plan.task
  return withTurn(core, run, stopped, async (turn) => {
    const task = core.config.tasks.get(name)
    if (!task) {
      throw new InvalidInput({ field: "task", problem: `this runtime has no task named ${JSON.stringify(name)}` })
    }
    const { lostWork } = sessionOf(core, run.threadId)
    if (lostWork) throw lostWork.error
    const outcome = await core.runningSlots.during(turn.signal, () => task.run(turn))
    // What a task that is done wrote last is stored with its turn's end.
    if (outcome === "parked") await turn.stored()
    return outcome
  })
}

export async function runAbortHook(core: Core, run: TaskRun, stopped: AbortSignal): Promise<void> {
  const task = core.config.tasks.get(run.plan.task.name)
  if (!task?.abort) return
  await withTurn(core, run, stopped, (turn) => task.abort!(turn)).catch((error: unknown) => {
    core.config.report(error, run.threadId)
    throw error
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
  const { signal } = cancellation
  setMaxListeners(0, signal)
  const changes = changesOf(run.turnState, signal)
  let isOver = false
  const end = (): void => {
    isOver = true
    changes.stop()
    if (session.cancellation === cancellation) session.cancellation = undefined
  }
  const abandon = (): void => {
    if (isOver) return
    end()
    cancellation.abort(RUN_IS_OVER)
  }
  stopped.addEventListener("abort", abandon, { once: true })

  return new Promise<T>((resolve, reject) => {
    const lose = (error: unknown): void => {
      session.lostWork = { error }
      abandon()
      reject(error)
    }
    const turn = turnOf(core, session, run, { signal, changed: changes.next, isOver: () => isOver, lose })
    session
      .refresh()
      .then(() => turn.span.activate(() => work(turn)))
      .then(resolve, reject)
  }).then(
    (result) => {
      end()
      return result
    },
    (error: unknown) => {
      abandon()
      throw error
    },
  )
}

function changesOf(turnState: TurnStateActor, signal: AbortSignal): { next: () => Promise<void>; stop: () => void } {
  const waiting: (() => void)[] = []
  const wake = (): void => waiting.splice(0).forEach((resolve) => resolve())
  const subscription = turnState.subscribe({ next: wake, error: wake })
  signal.addEventListener("abort", wake, { once: true })
  return { next: () => new Promise((resolve) => waiting.push(resolve)), stop: () => subscription.unsubscribe() }
}

type RunState = Pick<RunningTurn, "signal" | "changed"> & { isOver: () => boolean; lose: (error: unknown) => void }

function turnOf(core: Core, session: Session, { threadId, plan, turnState }: TaskRun, state: RunState): RunningTurn {
  const { config, supervisor } = core
  const { turnId } = plan.context
  const context = (): TurnContext => ({ ...plan.context, ...stepSettings.get(session.entries) })
  let landing: Promise<void> = Promise.resolve()

  const turn: RunningTurn = {
    threadId,
    turnId,
    task: plan.task,
    metadata: session.metadata,
    agentPath: session.agentPath,
    entries: session.entries,
    maxSteps: config.maxSteps,
    commandEnv: config.commandEnv,
    signal: state.signal,
    span: session.turnSpan!,
    changed: state.changed,
    context,
    threadSettings: () => settingsOf(supervisor.thread(threadId)!.getSnapshot().context),
    conversation: () => session.conversation.logged(),
    prompt: () => session.conversation.prompt(),
    recent: () => session.conversation.recent,
    usage: () => session.usage,
    model() {
      const { model } = context()
      const served = modelFor(config, model, session.entries)
      if (served) return served
      throw config.model && model !== null ? new ModelNotFound({ model }) : new ModelMissing()
    },
    tools: () => toolsOf(core, session).router(plan.context),
    now: () => core.clock.now(),
    pendingInput: () => turnState.getSnapshot().context.pendingInput,
    resolution: (waiterId) =>
      turnState.getSnapshot().context.waiters[waiterId]?.getSnapshot().context.resolution ?? null,
    ask: (request, asking) => ask(core, turn, request, asking),
    show(event) {
      if (!state.isOver()) session.show(event)
    },
    write(...writes) {
      if (state.isOver()) throw RUN_IS_OVER
      const before = landing
      landing = session.commit(writes)
      if (landing !== before) landing.catch(state.lose)
      advance(turnState, session, writes)
    },
    stored: () => session.flushed().then(() => landing),
    isAhead: () => session.backlog > MAX_BACKLOG,
    async commit(...writes) {
      turn.write(...writes)
      await landing
    },
  }
  return turn
}

/** Tells the turn's state what a write has changed of it. */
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
