// What a case works with: a store under test, opened any number of times, with promises in place of Effects.
import assert from "node:assert/strict"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { ThreadId } from "../../protocol/ids.ts"
import type { RolloutRecord } from "../../protocol/rollout.ts"
import type { Page, SortDirection } from "../../protocol/thread.ts"
import type { Store, ThreadStore } from "../../store/contract.ts"
import { CurrentClock, systemClock, type Clock } from "../../time/clock.ts"

type Promised<Method> = Method extends (...input: infer Input) => Effect.Effect<infer A, unknown>
  ? (...input: Input) => Promise<A>
  : never

type Methods = Required<Omit<ThreadStore, "records" | "revision">>

/** One `open` of a store, and so one writer. */
export type Session = { [Name in keyof Methods]: Promised<Methods[Name]> } & {
  records(threadId: ThreadId, direction?: SortDirection): Promise<RolloutRecord[]>
  revision(): Promise<number>
  close(): Promise<void>
  effects: ThreadStore
}

/** Keyed by the promise that each makes. `open` gives a further writer on the same store. */
export type Cases = Record<string, (store: Session, open: (clock?: Clock) => Promise<Session>) => Promise<void>>

export async function openSession(store: Store, clock: Clock = systemClock): Promise<Session> {
  const scope = Scope.makeUnsafe()
  const effects = await Effect.runPromise(Scope.provide(Effect.provideService(store.open, CurrentClock, clock), scope))
  const own: Record<string, unknown> = {
    effects,
    records: (threadId: ThreadId, direction: SortDirection = "asc") =>
      Effect.runPromise(Stream.runCollect(effects.records(threadId, direction))),
    revision: () => Effect.runPromise(effects.revision),
    close: () => Effect.runPromise(Scope.close(scope, Exit.void)),
  }
  const methods = effects as unknown as Record<string, (...input: unknown[]) => Effect.Effect<unknown, unknown>>
  const promised = (name: string): unknown =>
    name in methods ? (...input: unknown[]) => Effect.runPromise(methods[name]!(...input)) : undefined
  return new Proxy(own, { get: (_, name: string) => own[name] ?? promised(name) }) as unknown as Session
}

export const refuses = (attempt: Promise<unknown>, _tag: string): Promise<void> => assert.rejects(attempt, { _tag })

const MAX_PAGES = 10_000

/** Follows `nextCursor` to the end. */
export async function allPages<Entry>(page: (cursor: string | undefined) => Promise<Page<Entry>>): Promise<Entry[]> {
  const entries: Entry[] = []
  let cursor: string | undefined
  for (let count = 0; count < MAX_PAGES; count++) {
    const { data, nextCursor } = await page(cursor)
    entries.push(...data)
    if (nextCursor === null) return entries
    cursor = nextCursor
  }
  assert.fail("the pages never end")
}
