/** Stops waiting when the signal aborts, for code that may not heed it. */
export function unlessAborted<T>(value: T | PromiseLike<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason)
    if (signal.aborted) abort()
    else signal.addEventListener("abort", abort, { once: true })
    Promise.resolve(value)
      .finally(() => signal.removeEventListener("abort", abort))
      .then(resolve, reject)
  })
}
