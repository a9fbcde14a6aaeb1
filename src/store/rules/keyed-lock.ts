import AsyncLock from "async-lock"

/** Runs the tasks of each key one after another, in the order in which they came. It is not reentrant. */
export class KeyedLock<Key extends string> {
  readonly #lock = new AsyncLock({ maxPending: Infinity })
  readonly #unsettled = new Set<Promise<unknown>>()

  /** If the key is free, the task starts at once. */
  run<A>(key: Key, task: () => Promise<A>): Promise<A> {
    const result = this.#lock.acquire(key, task)
    const forget = (): boolean => this.#unsettled.delete(result)
    this.#unsettled.add(result)
    result.then(forget, forget)
    return result
  }

  isBusy(key: Key): boolean {
    return this.#lock.isBusy(key)
  }

  /** Resolves once no task runs or waits. */
  async drained(): Promise<void> {
    while (this.#unsettled.size > 0) await Promise.allSettled(this.#unsettled)
  }
}
