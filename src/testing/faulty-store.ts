// A store whose operations a test can watch, hold and fail.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { StoreFailed } from "../protocol/errors.ts"
import { OPERATIONS, type Batch, type Store, type ThreadStore } from "../store/contract.ts"

export interface Operation {
  name: keyof ThreadStore
  args: unknown[]
}

export type Fits = (operation: Operation) => boolean

/** The operation waits for the promise, if there is one, and fails if that rejects. */
export type Rule = (operation: Operation) => Promise<void> | undefined

export const WRITES: readonly string[] = Object.entries(OPERATIONS).flatMap(([name, kind]) =>
  kind === "write" ? [name] : [],
)

export const batchOf = ({ name, args }: Operation): Batch | undefined =>
  name === "commit" ? (args[2] as Batch) : undefined

/** A commit that stores an event of this type. */
export const commitOf =
  (type: string): Fits =>
  (operation) =>
    !!batchOf(operation)?.journal.events?.some((event) => event.type === type)

export const diskIsFull = (): Error => new Error("database or disk is full")

export class Faults {
  readonly log: Operation[] = []
  /** Asked before an operation reaches the store. */
  readonly onRequest = new Set<Rule>()
  /** Asked once it has succeeded there, before its caller hears. A stream of records has no such moment. */
  readonly onReply = new Set<Rule>()
  /** What is under way in the store itself, which leaves out whatever a rule holds. */
  readonly running = new Set<Promise<void>>()
  readonly #failing = new Set<Rule>()
  readonly #losing = new Set<Rule>()
  isDead = false

  /** From now on nothing reaches the store, as after kill -9. */
  die(): void {
    this.isDead = true
  }

  /** Fails the operations that fit, `times` times or until the function that it returns is called. */
  fail(fits: Fits, times = 1): () => void {
    const rule: Rule = (operation) =>
      times > 0 && fits(operation) && times-- ? Promise.reject(diskIsFull()) : undefined
    this.#failing.add(rule)
    return () => void this.#failing.delete(rule)
  }

  /** The next operation that fits takes effect, and is then reported as failed. */
  loseReply(fits: Fits): void {
    const rule: Rule = (operation) =>
      fits(operation) && this.#losing.delete(rule) ? Promise.reject(new Error("the connection was reset")) : undefined
    this.#losing.add(rule)
  }

  /** Takes back every `fail` and `loseReply`. */
  mend(): void {
    this.#failing.clear()
    this.#losing.clear()
  }

  /** Nothing fails while a test looks, so that the look uses up no failure that is meant for something else. */
  async sparing<T>(look: () => Promise<T>): Promise<T> {
    const failing = [...this.#failing]
    this.#failing.clear()
    try {
      return await look()
    } finally {
      for (const rule of failing) this.#failing.add(rule)
    }
  }

  /** Holds the next operation that fits. */
  hold(fits: Fits): { reached: Promise<void>; release: () => void } {
    let release!: () => void
    const released = new Promise<void>((resolve) => (release = resolve))
    const reached = new Promise<void>((resolve) => {
      const rule: Rule = (operation) => {
        if (!fits(operation)) return undefined
        this.onRequest.delete(rule)
        resolve()
        return released
      }
      this.onRequest.add(rule)
    })
    return { reached, release }
  }

  around(store: Store): Store {
    return { ...store, open: Effect.map(this.#counted(store.open), (opened) => this.#wrap(opened)) }
  }

  #wrap(store: ThreadStore): ThreadStore {
    const run = (operation: Operation, work: () => Effect.Effect<unknown, unknown>): Effect.Effect<unknown, unknown> =>
      this.#request(operation).pipe(
        Effect.andThen(() => this.#counted(work())),
        Effect.tap(() => this.#ask([...this.onReply, ...this.#losing], operation)),
      )
    const methods = Object.entries(store).map(([name, method]) => [
      name,
      (...args: unknown[]) => run({ name: name as keyof ThreadStore, args }, () => method(...args)),
    ])
    return {
      ...(Object.fromEntries(methods) as ThreadStore),
      revision: run({ name: "revision", args: [] }, () => store.revision) as ThreadStore["revision"],
      records: (...args) =>
        Stream.unwrap(
          Effect.map(this.#request({ name: "records", args }), () =>
            Stream.ensuring(store.records(...args), Effect.sync(this.#begin())),
          ),
        ),
    }
  }

  #request(operation: Operation): Effect.Effect<void, StoreFailed> {
    const died = (): StoreFailed => new StoreFailed({ operation: operation.name, cause: "the process has died" })
    return Effect.sync(() => this.log.push(operation)).pipe(
      Effect.andThen(() => this.#ask([...this.#failing, ...this.onRequest], operation)),
      Effect.andThen(() => (this.isDead ? Effect.fail(died()) : Effect.void)),
    )
  }

  #ask(rules: Iterable<Rule>, operation: Operation): Effect.Effect<unknown, StoreFailed> {
    const waits = [...rules].flatMap((rule) => rule(operation) ?? [])
    if (waits.length === 0) return Effect.void
    return Effect.tryPromise({
      try: () => Promise.all(waits),
      catch: (cause) => new StoreFailed({ operation: operation.name, cause }),
    })
  }

  #counted<A, E, R>(work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.suspend(() => Effect.ensuring(work, Effect.sync(this.#begin())))
  }

  #begin(): () => void {
    let end!: () => void
    const ended = new Promise<void>((resolve) => (end = resolve))
    this.running.add(ended)
    return () => {
      this.running.delete(ended)
      end()
    }
  }
}

export function faultyStore(inner: Store): Faults & { store: Store } {
  const faults = new Faults()
  return Object.assign(faults, { store: faults.around(inner) })
}
