// Whether `--recover-tool-calls` would add anything to the transcript of a legacy thread.
import * as Stream from "effect/Stream"
import { decodeRecord } from "../history/codec/decode.ts"
import { callItem, userShellItem } from "../history/projection/call-items.ts"
import type { ThreadId } from "../protocol/ids.ts"
import type { ThreadStore } from "../store/contract.ts"

/** `shown` has the ids of the transcript's turns and items. The log is read only as far as the first hidden call. */
export async function hasHiddenCalls(
  store: Pick<ThreadStore, "records">,
  threadId: ThreadId,
  shown: ReadonlySet<string>,
): Promise<boolean> {
  let isRolledBack = false
  for await (const record of Stream.toAsyncIterable(store.records(threadId, "asc"))) {
    const { item } = decodeRecord(record)
    if (item?.type === "event_msg" && item.payload.type === "task_started") {
      isRolledBack = !shown.has(item.payload.turn_id)
    }
    if (item?.type !== "response_item" || isRolledBack) continue
    const call = callItem(item.payload, "", "/") ?? userShellItem(item.payload, "", "/")
    if (call && !shown.has(call.id)) return true
  }
  return false
}
