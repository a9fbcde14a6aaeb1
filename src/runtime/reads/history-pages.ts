// Pages of turns and items. A page that fails, or does not advance, fails the whole read.
import { setImmediate } from "node:timers/promises"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Replay } from "../../history/projection/replay.ts"
import { RepeatedCursor } from "../../protocol/errors.ts"
import type { ThreadId, TurnId } from "../../protocol/ids.ts"
import type { ThreadItem } from "../../protocol/thread-item.ts"
import type { ItemsView, Page, Turn } from "../../protocol/thread.ts"
import type { PageQuery, StoredItemsView, ThreadStore } from "../../store/contract.ts"
import type { Work } from "../stores.ts"

const LIMIT = 100

export interface HistorySource {
  store: ThreadStore
  threadId: ThreadId
  /** The open turn, if someone runs it or will. */
  liveTurnId: Work<TurnId | null>
}

/** The page after `cursor`. A page that does not advance is an error. */
const pageAfter = <T>(
  threadId: ThreadId,
  cursor: string | undefined,
  fetch: (query: PageQuery) => Work<Page<T>>,
): Work<Page<T>> =>
  Effect.filterOrFail(
    fetch({ cursor, limit: LIMIT, direction: "asc" }),
    ({ nextCursor }) => nextCursor !== cursor,
    () => new RepeatedCursor({ threadId }),
  )

/** A legacy log may start one id twice. Then `turnKey` says which turn is meant. */
export const itemsOfTurn = Effect.fnUntraced(function* (
  store: ThreadStore,
  threadId: ThreadId,
  turnId: TurnId,
  turnKey?: number,
) {
  const items: ThreadItem[] = []
  let cursor: string | undefined
  do {
    const page = yield* pageAfter(threadId, cursor, (query) => store.items(threadId, { ...query, turnId, turnKey }))
    for (const { item } of page.data) items.push(item)
    cursor = page.nextCursor ?? undefined
  } while (cursor !== undefined)
  return items
})

/** An open turn that nobody is running or will run reads as interrupted. Nothing is written. */
const withoutStale = Effect.fnUntraced(function* (source: HistorySource, turns: Turn[], view: StoredItemsView) {
  if (!turns.some(({ status }) => status === "inProgress")) return turns
  const live = yield* source.liveTurnId
  const settled: Turn[] = []
  for (const turn of turns) {
    const isStale = turn.status === "inProgress" && turn.id !== live
    // It may have ended between the two looks at the store.
    const now = isStale ? yield* source.store.turn(source.threadId, turn.id, view) : undefined
    const hasEnded = now && now.status !== "inProgress" && now.startedAt === turn.startedAt && turn.startedAt !== null
    settled.push(hasEnded ? now : isStale ? { ...turn, status: "interrupted" } : turn)
  }
  return settled
})

export const turnsPage = Effect.fnUntraced(function* (source: HistorySource, query: PageQuery, view: ItemsView) {
  const { store, threadId } = source
  const itemsView = view === "full" ? "notLoaded" : view
  const { turnKeys, ...page } = yield* store.turns(threadId, { ...query, itemsView })
  const turns = yield* withoutStale(source, page.data, itemsView)
  if (view !== "full") return { ...page, data: turns }
  const data: Turn[] = []
  for (const [at, turn] of turns.entries()) {
    data.push({ ...turn, items: yield* itemsOfTurn(store, threadId, turn.id, turnKeys[at]), itemsView: "full" })
  }
  return { ...page, data }
})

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

const fullPage = Effect.fnUntraced(function* <T>(source: HistorySource, query: PageQuery, format: TurnFormat<T>) {
  const { store, threadId } = source
  const page = yield* store.turns(threadId, { ...query, itemsView: "notLoaded", withItemsJson: true })
  const data: T[] = []
  for (const [at, shell] of (yield* withoutStale(source, page.data, "notLoaded")).entries()) {
    // A turn that was open may have ended since, with more items.
    const json = page.data[at]!.status === "inProgress" ? undefined : (page.itemsJson![at] ?? undefined)
    const items = json === undefined ? yield* itemsOfTurn(store, threadId, shell.id, page.turnKeys[at]) : []
    data.push(format({ ...shell, items, itemsView: "full" }, json))
  }
  return { data, nextCursor: page.nextCursor }
})

export async function* allTurns<T>(source: HistorySource, format: TurnFormat<T>): AsyncGenerator<T[]> {
  let cursor: string | undefined
  do {
    const page = await Effect.runPromise(pageAfter(source.threadId, cursor, (query) => fullPage(source, query, format)))
    // A store may answer without a trip to the event loop, which other threads need.
    await setImmediate()
    yield page.data
    cursor = page.nextCursor ?? undefined
  } while (cursor !== undefined)
}

/** The projection does not hold the calls that legacy history drops, so the log is replayed for them. */
const replayedTurns = Effect.fnUntraced(function* ({ store, threadId, liveTurnId }: HistorySource) {
  const replay = new Replay((yield* store.journal(threadId)).header, { recoverToolCalls: true })
  const before = yield* liveTurnId
  yield* Stream.runForEach(store.records(threadId, "asc"), (record) => Effect.sync(() => replay.add(record)))
  const live = [before, yield* liveTurnId]
  return replay.turns().map((turn): Turn => {
    return turn.status === "inProgress" && !live.includes(turn.id) ? { ...turn, status: "interrupted" } : turn
  })
})

export async function* recoveredTurns<T>(source: HistorySource, format: TurnFormat<T>): AsyncGenerator<T[]> {
  const turns = await Effect.runPromise(replayedTurns(source))
  for (let start = 0; start < turns.length; start += LIMIT) {
    yield turns.slice(start, start + LIMIT).map((turn) => format(turn))
  }
}
