// Pages of turns and items. A page that fails, or does not advance, fails the whole read.
import { setImmediate } from "node:timers/promises"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Replay } from "../history/replay.ts"
import { RepeatedCursor } from "../protocol/errors.ts"
import type { ThreadId, TurnId } from "../protocol/ids.ts"
import type { ThreadItem } from "../protocol/thread-item.ts"
import type { ItemsView, Page, Turn, TwoWayPage } from "../protocol/thread.ts"
import type { PageQuery, StoredItemsView, ThreadStore } from "../store/contract.ts"
import type { Core } from "./core.ts"
import { liveTurnOf } from "./status.ts"
import { run } from "./stores.ts"

const LIMIT = 100

async function* pages<T>(threadId: ThreadId, fetch: (query: PageQuery) => Promise<Page<T>>): AsyncGenerator<T[]> {
  let cursor: string | undefined
  do {
    const { data, nextCursor } = await fetch({ cursor, limit: LIMIT, direction: "asc" })
    if (nextCursor === cursor) throw new RepeatedCursor({ threadId })
    yield data
    cursor = nextCursor ?? undefined
  } while (cursor !== undefined)
}

/** A legacy log may start one id twice. Then `turnKey` says which turn is meant. */
export async function itemsOfTurn(
  store: ThreadStore,
  threadId: ThreadId,
  turnId: TurnId,
  turnKey?: number,
): Promise<ThreadItem[]> {
  const items: ThreadItem[] = []
  for await (const page of pages(threadId, (query) => run(store.items(threadId, { ...query, turnId, turnKey })))) {
    for (const { item } of page) items.push(item)
  }
  return items
}

/** An open turn that nobody is running or will run reads as interrupted. Nothing is written. */
async function withoutStale(core: Core, threadId: ThreadId, turns: Turn[], view: StoredItemsView): Promise<Turn[]> {
  if (!turns.some(({ status }) => status === "inProgress")) return turns
  const live = await liveTurnOf(core, threadId)
  const settled: Turn[] = []
  for (const turn of turns) {
    const isStale = turn.status === "inProgress" && turn.id !== live
    // It may have ended between the two looks at the store.
    const now = isStale ? await run(core.stores.main.turn(threadId, turn.id, view)) : undefined
    const hasEnded = now && now.status !== "inProgress" && now.startedAt === turn.startedAt && turn.startedAt !== null
    settled.push(hasEnded ? now : isStale ? { ...turn, status: "interrupted" } : turn)
  }
  return settled
}

export async function turnsPage(
  core: Core,
  threadId: ThreadId,
  query: PageQuery,
  view: ItemsView,
): Promise<TwoWayPage<Turn>> {
  const store = core.stores.main
  const itemsView = view === "full" ? "notLoaded" : view
  const { turnKeys, ...page } = await run(store.turns(threadId, { ...query, itemsView }))
  const turns = await withoutStale(core, threadId, page.data, itemsView)
  if (view !== "full") return { ...page, data: turns }
  const data: Turn[] = []
  for (const [at, turn] of turns.entries()) {
    data.push({ ...turn, items: await itemsOfTurn(store, threadId, turn.id, turnKeys[at]), itemsView: "full" })
  }
  return { ...page, data }
}

/** Gets a turn with its items, or without them and their JSON beside it, where the store has them in that form. */
export type TurnFormat<T> = (turn: Turn, itemsJson?: string) => T

export const asObject: TurnFormat<Turn> = (turn, itemsJson) =>
  itemsJson === undefined ? turn : { ...turn, items: JSON.parse(itemsJson) as ThreadItem[] }

/** The store's JSON is passed on unparsed. */
export const asJson: TurnFormat<string> = (turn, itemsJson) => {
  if (itemsJson === undefined) return JSON.stringify(turn)
  const { id, itemsView, status, error, startedAt, completedAt, durationMs } = turn
  const rest: Omit<Turn, "id" | "items"> = { itemsView, status, error, startedAt, completedAt, durationMs }
  return `{"id":${JSON.stringify(id)},"items":${itemsJson},${JSON.stringify(rest).slice(1)}`
}

export function allTurns<T>(core: Core, threadId: ThreadId, format: TurnFormat<T>): AsyncGenerator<T[]> {
  const store = core.stores.main
  return pages(threadId, async (query): Promise<Page<T>> => {
    const page = await run(store.turns(threadId, { ...query, itemsView: "notLoaded", withItemsJson: true }))
    const data: T[] = []
    for (const [at, shell] of (await withoutStale(core, threadId, page.data, "notLoaded")).entries()) {
      // A turn that was open may have ended since, with more items.
      const json = page.data[at]!.status === "inProgress" ? undefined : (page.itemsJson?.[at] ?? undefined)
      const items = json === undefined ? await itemsOfTurn(store, threadId, shell.id, page.turnKeys[at]) : []
      data.push(format({ ...shell, items, itemsView: "full" }, json))
    }
    // A store may answer without a trip to the event loop, which other threads need.
    await setImmediate()
    return { data, nextCursor: page.nextCursor }
  })
}

/** The projection does not hold the calls that legacy history drops, so the log is replayed for them. */
export async function* recoveredTurns<T>(core: Core, threadId: ThreadId, format: TurnFormat<T>): AsyncGenerator<T[]> {
  const store = core.stores.main
  const replay = new Replay((await run(store.journal(threadId))).header, { recoverToolCalls: true })
  const before = await liveTurnOf(core, threadId)
  await run(Stream.runForEach(store.records(threadId, "asc"), (record) => Effect.sync(() => replay.add(record))))
  const live = [before, await liveTurnOf(core, threadId)]
  const turns = replay.turns().map((turn): Turn => {
    return turn.status === "inProgress" && !live.includes(turn.id) ? { ...turn, status: "interrupted" } : turn
  })
  for (let start = 0; start < turns.length; start += LIMIT) {
    yield turns.slice(start, start + LIMIT).map((turn) => format(turn))
  }
}
