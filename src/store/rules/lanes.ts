/** Runs the tasks of each key one after another, in the order in which they came. */
export class Lanes<Key> {
  readonly #last = new Map<Key, Promise<void>>()

  /** In an empty lane the task starts at once. */
  run<A>(key: Key, task: () => Promise<A>): Promise<A> {
    const result = this.#last.get(key)?.then(task) ?? task()
    const leave = (): void => {
      if (this.#last.get(key) === over) this.#last.delete(key)
    }
    const over = result.then(leave, leave)
    this.#last.set(key, over)
    return result
  }

  async drained(): Promise<void> {
    while (this.#last.size > 0) await Promise.all(this.#last.values())
  }
}
