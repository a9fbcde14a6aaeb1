// A step follows the rule of a tool: its start is stored before it runs, and it runs again only if it is allowed to.
import { messageOf, OutcomeUnknown } from "../../protocol/errors.ts"
import { newId } from "../../protocol/ids.ts"
import type { CommandExecutionItem, TurnItem } from "../../protocol/turn-item.ts"
import { endedCommand, startedCommand } from "../../tools/exec/command-item.ts"
import { commandEnvironment } from "../../tools/exec/environment.ts"
import { runCommand, shellCommand, type Command, type CommandOutcome } from "../../tools/exec/run-command.ts"
import type { Behaviour, Operation } from "./operation.ts"
import { storedErrorOf, textOf } from "./outcome.ts"
import type { ExecOptions, StepContext, StepOptions } from "./workflow.ts"

const BY_CRASH = "it was cut off while it ran"

interface StepKind<Result> {
  kind: "step" | "exec"
  run(context: StepContext, operation: Operation): Result | Promise<Result>
  itemOf(operation: Operation, attempt: number): TurnItem
  succeed(operation: Operation, result: Result): void
}

type Attempt<Result> = { type: "returned"; result: Result } | { type: "timedOut" } | { type: "notRun" }

export const stepBehaviour = (name: string, fn: (context: StepContext) => unknown, options: StepOptions): Behaviour =>
  behaviourOf(name, options, {
    kind: "step",
    run: (context) => fn(context),
    itemOf: (operation, attempt) => operation.newItem({ attempt }),
    succeed: (operation, result) => operation.succeed(result),
  })

export function execBehaviour(
  name: string,
  given: string | readonly string[],
  { env, ...options }: ExecOptions,
): Behaviour {
  function commandOf({ run }: Operation): Command {
    const { cwd } = run.turn.context()
    return typeof given === "string" ? shellCommand(given, cwd, { login: false }) : { argv: [...given], cwd }
  }
  return behaviourOf<CommandOutcome>(
    name,
    { ...options, timeoutMs: options.timeoutMs ?? 600_000 },
    {
      kind: "exec",
      itemOf: (operation) => startedCommand(newId(), commandOf(operation), "agent"),
      async run({ signal }, operation) {
        const { turn } = operation.run
        const { turnId, commandEnv } = turn
        const itemId = operation.item!.id
        const confinement = await turn.confinement()
        const { sandbox } = turn.context()
        if (!confinement && turn.hasSandbox && sandbox !== "danger-full-access")
          throw new Error(`the command was not run: the thread is ${sandbox}, and the sandbox does not work`)
        const outcome = await runCommand(commandOf(operation), {
          signal,
          confinement,
          env: commandEnvironment({ ...commandEnv, ...env }),
          onOutput: (delta) =>
            turn.show({ type: "item.delta", turnId, itemId, kind: "commandOutput", index: 0, delta }),
        })
        if (outcome.ending === "interrupted") throw signal.reason
        return outcome
      },
      succeed(operation, outcome) {
        const item = endedCommand(operation.item as CommandExecutionItem, outcome)
        operation.succeed({ exitCode: outcome.exitCode, output: outcome.output }, { item })
      },
    },
  )
}

function behaviourOf<Result>(name: string, options: StepOptions, kind: StepKind<Result>): Behaviour {
  const { repeatable = false, retries = 0, retryDelayMs = 1000, timeoutMs, cleanup } = options
  const unknown = (problem: string): OutcomeUnknown => new OutcomeUnknown({ operation: name, problem })

  function begin(operation: Operation): void {
    const { attempts = 0, isRunning, cutOffBy } = operation.stored ?? {}
    const attempt = attempts + 1
    const changes = {
      attempts: attempt,
      isRunning: true,
      ...(repeatable && { isRepeatable: true as const }),
      cutOffBy: isRunning ? BY_CRASH : cutOffBy,
      waiterId: undefined,
    }
    const closed = operation.itemClosed(!isRunning, isRunning ? unknown(BY_CRASH).message : undefined)
    operation.save(changes, kind.itemOf(operation, attempt), ...closed, operation.waiterClosed())
    operation.run.work(
      operation,
      (signal) => perform(operation, attempt, signal),
      (settled) => conclude(operation, settled),
    )
  }

  async function perform(operation: Operation, attempt: number, stopped: AbortSignal): Promise<Attempt<Result>> {
    const { turn } = operation.run
    await turn.stored()
    if (stopped.aborted) return { type: "notRun" }
    const timeout = new AbortController()
    const signal = timeoutMs === undefined ? stopped : AbortSignal.any([stopped, timeout.signal])
    let timer: unknown
    const timedOut = new Promise<Attempt<Result>>((resolve) => {
      if (timeoutMs === undefined) return
      const expire = (): void => {
        resolve({ type: "timedOut" })
        timeout.abort(new DOMException(`the step took longer than ${timeoutMs} ms`, "TimeoutError"))
      }
      timer = turn.clock.setTimeout(expire, timeoutMs, "holdsProcess")
    })
    const { idempotencyKey } = operation
    const running = turn.span.step({ kind: kind.kind, name, attempt }, signal, timeout.signal, async () =>
      operation.run.attempt({ kind: kind.kind, name, signal }, (own) =>
        kind.run({ signal: own, attempt, idempotencyKey }, operation),
      ),
    )
    const returned = running.then((result) => ({ type: "returned", result }) as const)
    return Promise.race([returned, timedOut]).finally(() => timer !== undefined && turn.clock.clearTimeout(timer))
  }

  function conclude(operation: Operation, settled: PromiseSettledResult<Attempt<Result>>): void {
    const { run } = operation
    const { attempts = 1, failures = 0, cutOffBy: before } = operation.stored!
    const ended =
      settled.status === "fulfilled" ? settled.value : { type: "threw" as const, error: settled.reason as unknown }
    if (ended.type === "returned") return kind.succeed(operation, ended.result)
    if (ended.type === "notRun") {
      return operation.save(
        { attempts: attempts - 1, isRunning: false },
        undefined,
        ...operation.itemClosed(false, "It was not run."),
      )
    }
    // What a step throws because its runtime is stopping says nothing of its outcome. It counts as cut off.
    if (run.turn.signal.aborted && !run.isInterrupted) return

    const cutOffBy = ended.type === "timedOut" ? `it took longer than ${timeoutMs} ms` : before
    const error = ended.type === "timedOut" ? unknown(cutOffBy!) : ended.error
    const mayRetry = failures < retries && (ended.type === "threw" || repeatable) && (cleanup || !run.isInterrupted)
    if (!mayRetry) {
      const hidesCutOff = ended.type === "threw" && cutOffBy !== undefined
      return operation.fail(
        hidesCutOff ? unknown(`${cutOffBy}, and its last attempt failed: ${messageOf(error)}`) : error,
      )
    }
    const closed = operation.itemClosed(false, textOf(storedErrorOf(error)))
    operation.save({ failures: failures + 1, isRunning: false, cutOffBy, itemId: undefined }, undefined, ...closed)
    if (retryDelayMs === 0) run.again(operation)
    else operation.wait(() => ({ kind: "timer", name }), { retryInMs: retryDelayMs }, retryDelayMs)
  }

  return {
    kind: kind.kind,
    name,
    survivesInterrupt: cleanup,
    start(operation) {
      const { isRunning, waiterId } = operation.stored ?? {}
      if (isRunning && !repeatable) operation.fail(unknown(BY_CRASH))
      else if (!waiterId) begin(operation)
    },
    resolved(operation) {
      operation.save(
        { waiterId: undefined, itemId: undefined },
        undefined,
        ...operation.itemClosed(true, undefined),
        operation.waiterClosed(),
      )
      operation.run.again(operation)
    },
    stop(operation, error) {
      const { isRunning, cutOffBy = isRunning ? BY_CRASH : undefined } = operation.stored ?? {}
      operation.fail(cutOffBy ? unknown(cutOffBy) : error)
    },
  }
}
