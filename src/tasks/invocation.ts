// What a tool is given of the turn that calls it.
import type { Answer, WaiterRequest } from "../protocol/waiter.ts"
import { digestOf } from "../tools/digest.ts"
import type { AskUntil, ToolInvocation } from "../tools/handler.ts"
import type { ToolRouter } from "../tools/router.ts"
import { grantsOf, memory, pendingCalls, type PendingCall } from "./journal.ts"
import type { RunningTurn } from "./running-turn.ts"
import { itemShown } from "./writes.ts"

/** `over` aborts when the call has its result, or begins to wait. */
export function invocationOf(
  turn: RunningTurn,
  router: ToolRouter,
  { call, order }: PendingCall,
  over: AbortSignal,
): ToolInvocation {
  const { threadId, turnId, metadata, signal, entries, commandEnv } = turn
  const entry = pendingCalls(order)
  // After a backup is restored, the same place in a turn may hold another call.
  const digest = digestOf([call.namespace, call.name, call.payload]).slice(0, 16)
  return {
    call,
    threadId,
    turnId,
    metadata,
    signal,
    commandEnv,
    context: turn.context(),
    idempotencyKey: `${turnId}.${order}.${digest}`,
    permissions: grantsOf(entries),
    hasSandbox: turn.hasSandbox,
    confinement: () => turn.confinement(),
    background: router.hasTool("feedsCommands") ? turn.commands() : undefined,
    conversation: () => turn.conversation(),
    recall: (name) => memory(name).get(entries),
    recordPatch: (patch) => turn.commit(entry.set({ ...entry.get(entries)!, patch })),
    emitItem: (item) => turn.commit(...itemShown(turn, item)),
    stream(kind, delta) {
      // A command's output may hold what an `afterTool` hook is about to remove.
      if (over.aborted || (kind === "commandOutput" && turn.hooks.afterTool.length > 0)) return
      turn.show({ type: "item.delta", turnId, itemId: call.callId, kind, index: 0, delta })
    },
    ask: ((request: WaiterRequest, timeoutMs?: number, until = over): Promise<Answer | null> =>
      turn.ask(request, { callId: call.callId, timeoutMs, signal: until })) as AskUntil,
  }
}
