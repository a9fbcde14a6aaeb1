// What the console and the chat handlers read from the store itself, since no method of a runtime gives it.
import * as Effect from "effect/Effect"
import { sequenceOf } from "../../protocol/cursor.ts"
import { parseThreadId, type ThreadId, type TurnId, type WaiterId } from "../../protocol/ids.ts"
import type { DurableEvent } from "../../protocol/thread-event.ts"
import type { Turn } from "../../protocol/thread.ts"
import type { Activity, StoredWaiter } from "../../store/contract.ts"
import type { Runtime } from "../api.ts"
import { STORES, type Exposed } from "../exposed.ts"
import { itemsOfTurn } from "./history-pages.ts"

/** An event may hold megabytes of images. */
const EVENTS_AT_ONCE = 50

const storesOf = (runtime: Runtime): Exposed[typeof STORES] => (runtime as Runtime & Exposed)[STORES]

export async function* storedEvents(
  runtime: Runtime,
  threadId: ThreadId,
  which: { turnId: TurnId } | { last: number },
): AsyncGenerator<DurableEvent> {
  const store = storesOf(runtime).of(threadId)
  const turnId = "turnId" in which ? which.turnId : undefined
  let after = 0
  if ("last" in which)
    after = Math.max(0, (await Effect.runPromise(store.activity(threadId))).lastSequence - which.last)
  for (;;) {
    const events = await Effect.runPromise(store.events(threadId, { after, limit: EVENTS_AT_ONCE, turnId }))
    yield* events
    if (events.length < EVENTS_AT_ONCE) return
    after = sequenceOf(threadId, events.at(-1)!.cursor)
  }
}

/** Without its items, and with the status that its log gives it. */
export function storedTurn(runtime: Runtime, id: string, turnId: string): Promise<Turn | undefined> {
  const threadId = parseThreadId(id)
  const store = storesOf(runtime).of(threadId)
  return Effect.runPromise(store.turn(threadId, turnId as TurnId, "notLoaded"))
}

export const storedItems = (runtime: Runtime, threadId: ThreadId, turnId: TurnId): Promise<Turn["items"]> =>
  Effect.runPromise(itemsOfTurn(storesOf(runtime).of(threadId), threadId, turnId))

/** Whether it is open or not. */
export async function storedWaiter(runtime: Runtime, waiterId: string): Promise<StoredWaiter | undefined> {
  const found = storesOf(runtime).all.map((store) => Effect.runPromise(store.waiter(waiterId as WaiterId)))
  return (await Promise.all(found)).find(Boolean)
}

export const storedActivity = (runtime: Runtime, threadId: ThreadId): Promise<Activity> =>
  Effect.runPromise(storesOf(runtime).of(threadId).activity(threadId))

/** The id that a key's first use gave: of a turn of this thread, or without one of a thread that is not ephemeral. */
export async function storedKey(runtime: Runtime, threadId: ThreadId | null, key: string): Promise<string | undefined> {
  return (await Effect.runPromise(storesOf(runtime).main.key(threadId, key)))?.result
}
