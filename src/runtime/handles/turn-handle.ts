// A handle on one turn. It reads the journal and loads no thread, so it works whichever process runs the turn.
import { RuntimeClosed } from "../../protocol/errors.ts"
import type { ThreadId, TurnId } from "../../protocol/ids.ts"
import type { ThreadEvent } from "../../protocol/thread-event.ts"
import type { ThreadItem } from "../../protocol/thread-item.ts"
import { resultOf, type TurnCompleted } from "../../protocol/turn-result.ts"
import { outputOf, type Shape } from "../../tools/schema.ts"
import type { TurnHandle, WaitOptions } from "../api.ts"
import type { ThreadHost } from "../manager/thread-host.ts"
import type { RuntimePhase } from "../phase.ts"

export function turnHandle<Output>(
  { host, phase }: { host: ThreadHost; phase: RuntimePhase },
  threadId: ThreadId,
  id: TurnId,
  shape?: Shape<Output>,
): TurnHandle<Output> {
  const events = ({ signal }: WaitOptions = {}): AsyncIterableIterator<ThreadEvent> => {
    phase.assertReadable()
    return host.turnEvents(threadId, id, signal)
  }
  return {
    id,
    threadId,
    events,
    async result(options) {
      const items = new Map<string, ThreadItem>()
      let end: TurnCompleted | undefined
      for await (const event of events(options)) {
        if (event.type === "item.completed") items.set(event.item.id, event.item)
        else if (event.type === "turn.completed") end = event
      }
      if (!end) throw new RuntimeClosed()
      const result = resultOf<Output>(end, [...items.values()])
      if (end.output !== undefined) return result
      return shape && result.status === "completed"
        ? { ...result, output: await outputOf(shape, result.text ?? "") }
        : result
    },
  }
}
