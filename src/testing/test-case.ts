/** One test, for any runner: `test(name, run)`. */
export interface TestCase {
  name: string
  /** Rejects if the promise in `name` is broken. */
  run: () => Promise<void>
}
