// What a thread takes from the end of its log when it is loaded.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { restore, tailCollector } from "../history/restore.ts"
import type { TurnId } from "../protocol/ids.ts"
import type { ResponseItem } from "../protocol/response-item.ts"
import type { RolloutRecord, SessionMeta } from "../protocol/rollout.ts"
import type { ThreadSettings } from "../protocol/settings.ts"
import type { ThreadUsage } from "../protocol/thread.ts"
import type { ThreadStore } from "../store/contract.ts"
import { run } from "./stores.ts"

export interface Restored {
  context: ResponseItem[]
  settings: Partial<ThreadSettings>
  usage: ThreadUsage | null
  usageTurnId: TurnId | null
}

export const nothingRestored = (): Restored => ({ context: [], settings: {}, usage: null, usageTurnId: null })

export async function readTail(store: ThreadStore, header: SessionMeta): Promise<Restored> {
  const tail = tailCollector(header)
  const usageTurn = usageTurnFinder()
  await run(
    Stream.runForEachWhile(store.records(header.id, "desc"), (record) =>
      Effect.sync(() => {
        usageTurn.add(record)
        return !tail.add(record)
      }),
    ),
  )
  return { ...restore(header, tail.records), usageTurnId: usageTurn.turnId }
}

/** Fed from the newest record, it stops at the turn that holds the last count of tokens. */
function usageTurnFinder(): { turnId: TurnId | null; add(record: RolloutRecord): void } {
  let isPast = false
  return {
    turnId: null,
    add({ type, payload }) {
      if (type !== "event_msg" || (isPast && this.turnId)) return
      const event = (payload ?? {}) as { type?: unknown; turn_id?: TurnId; info?: unknown }
      if (event.type === "token_count" && event.info) isPast = true
      else if (event.type === "task_started" && !isPast) this.turnId = null
      else if (typeof event.turn_id === "string") this.turnId = event.turn_id
    },
  }
}
