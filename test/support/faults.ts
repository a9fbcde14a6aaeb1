// A store whose operations a test can watch, hold and fail.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { StoreFailed, type Store } from "../../src/index.ts"
import type { Batch, ThreadStore } from "../../src/store/contract.ts"

export interface Operation {
  name: keyof ThreadStore
  args: unknown[]
}

type Fits = (operation: Operation) => boolean

/** A commit that stores an event of this type. */
export const commitOf =
  (type: string): Fits =>
  ({ name, args }) =>
    name === "commit" && !!(args[2] as Batch).journal.events?.some((event) => event.type === type)

export const WRITES = [
  "create",
  "fork",
  "acquire",
  "release",
  "commit",
  "resolveWaiter",
  "rename",
  "archive",
  "delete",
  "import",
]

export function faultyStore(inner: Store) {
  const rules = new Set<(operation: Operation) => Promise<void> | undefined>()
  const log: Operation[] = []
  let isDead = false

  const before = (operation: Operation) =>
    Effect.suspend(() => {
      log.push(operation)
      const waits = [...rules].flatMap((rule) => rule(operation) ?? [])
      const failure = (cause: unknown) => new StoreFailed({ operation: operation.name, cause })
      const alive = Effect.suspend(() => (isDead ? Effect.fail(failure("the process has died")) : Effect.void))
      if (waits.length === 0) return alive
      return Effect.andThen(Effect.tryPromise({ try: () => Promise.all(waits), catch: failure }), alive)
    })

  function wrap(store: ThreadStore) {
    const members = Object.entries(store).map(([key, member]) => {
      const name = key as keyof ThreadStore
      if (name === "revision") return [name, Effect.andThen(before({ name, args: [] }), member)]
      return [
        name,
        (...args: unknown[]) =>
          name === "records"
            ? Stream.unwrap(Effect.map(before({ name, args }), () => member(...args)))
            : Effect.andThen(before({ name, args }), () => member(...args)),
      ]
    })
    return Object.fromEntries(members) as ThreadStore
  }

  return {
    store: { open: Effect.map(inner.open, wrap) } satisfies Store,
    log,
    get isDead() {
      return isDead
    },
    die() {
      isDead = true
    },
    /** Fails the operations that fit, `times` times or until the function that it returns is called. */
    fail(fits: Fits, times = 1) {
      const rule = (operation: Operation) =>
        times > 0 && fits(operation) && times-- ? Promise.reject(new Error("database or disk is full")) : undefined
      rules.add(rule)
      return () => void rules.delete(rule)
    },
    /** Holds the next operation that fits. */
    hold(fits: Fits) {
      let release!: () => void
      const released = new Promise<void>((resolve) => (release = resolve))
      const reached = new Promise<void>((resolve) => {
        const rule = (operation: Operation) => {
          if (!fits(operation)) return undefined
          rules.delete(rule)
          resolve()
          return released
        }
        rules.add(rule)
      })
      return { reached, release }
    },
  }
}
