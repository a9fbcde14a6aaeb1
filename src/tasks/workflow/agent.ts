// A workflow's `agent`: a new sub-agent's turn, as one operation.
import { AgentFailed, Denied, HookFailed, InvalidInput, RetryRefused } from "../../protocol/errors.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { UserInputOp } from "../../protocol/op.ts"
import type { ThreadSettings } from "../../protocol/settings.ts"
import type { Behaviour, Operation } from "./operation.ts"
import { hasModelFor } from "./prompt.ts"
import type { Withdrawable } from "./workflow.ts"

const isRefusal = (error: unknown): boolean =>
  [InvalidInput, Denied, HookFailed, RetryRefused].some((kind) => error instanceof kind)

export function agentBehaviour(
  name: string,
  op: UserInputOp,
  { signal, ...settings }: Withdrawable & Partial<ThreadSettings>,
): Behaviour {
  const agentIdOf = ({ run, idempotencyKey }: Operation): ThreadId => run.turn.agents.idFor(idempotencyKey)
  const wait = (operation: Operation): void =>
    operation.wait(() => ({ kind: "agents", agentIds: [agentIdOf(operation)] }), {})

  /** Only once the operation's result is stored, since a replay would otherwise ask the agent again. */
  function close(operation: Operation): void {
    const { turn } = operation.run
    operation.run.work(
      operation,
      () => turn.stored().then(() => turn.agents.close(agentIdOf(operation))),
      () => {},
    )
  }

  return {
    kind: "agent",
    name,
    signal,
    start(operation) {
      const { run, stored, idempotencyKey } = operation
      const { turn } = run
      if (stored?.waiterId || !hasModelFor(operation)) return
      if (!stored?.itemId) operation.save({}, operation.newItem({ threadId: agentIdOf(operation) }))
      run.work(
        operation,
        async (stopped) => {
          await turn.stored()
          await turn.agents.start(idempotencyKey, op, settings, stopped)
          if (stored?.isRetry) await turn.agents.retry(idempotencyKey)
        },
        (settled) => {
          if (settled.status === "fulfilled") wait(operation)
          else if (isRefusal(settled.reason)) {
            operation.fail(settled.reason)
            close(operation)
          } else if (!turn.signal.aborted && !turn.isDraining()) turn.cutOff(settled.reason)
        },
      )
    },
    async resolved(operation) {
      const { turn } = operation.run
      if (operation.isStopped) return operation.run.again(operation)
      const threadId = agentIdOf(operation)
      const status = await turn.agents.status(threadId).catch((error: unknown) => turn.cutOff(error))
      if (!status || operation.withdrawal) return
      if (status.type === "running") return wait(operation)
      if (status.type === "completed") operation.succeed(status.message ?? "")
      else
        operation.fail(
          new AgentFailed({
            threadId,
            problem: status.type === "errored" ? status.message : "its turn was interrupted",
          }),
        )
      close(operation)
    },
    stop(operation, error) {
      const { turn } = operation.run
      operation.run.work(
        operation,
        () => turn.agents.interrupt(agentIdOf(operation)),
        (settled) => {
          if (settled.status === "fulfilled" && settled.value === "compensating") return wait(operation)
          operation.fail(error)
          close(operation)
        },
      )
    },
  }
}
