// What a tool is given of the turn that calls it.
import { createHash } from "node:crypto"
import type { Answer, WaiterRequest } from "../protocol/waiter.ts"
import type { Ask, ToolCall, ToolInvocation } from "../tools/handler.ts"
import { memory, threadGrants, turnGrants, type PendingCall } from "./journal.ts"
import type { RunningTurn } from "./running-turn.ts"
import { itemShown } from "./writes.ts"

/** After a backup is restored, the same place in a turn may hold another call. */
const digestOf = ({ namespace, name, payload }: ToolCall): string =>
  createHash("sha256")
    .update(JSON.stringify([namespace, name, payload]))
    .digest("hex")
    .slice(0, 16)

/** `over` aborts when the call has its result, or begins to wait. */
export function invocationOf(turn: RunningTurn, { call, order }: PendingCall, over: AbortSignal): ToolInvocation {
  const { threadId, turnId, metadata, signal, entries } = turn
  return {
    call,
    threadId,
    turnId,
    metadata,
    signal,
    context: turn.context(),
    idempotencyKey: `${turnId}.${order}.${digestOf(call)}`,
    permissions: [...threadGrants.all(entries), ...turnGrants.all(entries)],
    conversation: () => turn.conversation(),
    recall: (name) => memory(name).get(entries),
    emitItem: (item) => turn.commit(...itemShown(turn, item)),
    streamOutput(delta) {
      if (over.aborted) return
      turn.show({ type: "item.delta", turnId, itemId: call.callId, kind: "commandOutput", index: 0, delta })
    },
    ask: ((request: WaiterRequest, timeoutMs?: number): Promise<Answer | null> =>
      turn.ask(request, { callId: call.callId, timeoutMs, signal: over })) as Ask,
  }
}
