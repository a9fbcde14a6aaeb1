export const REDRAW_MS = 50

/** Runs `work` once, a while after the first of any number of calls. */
export function throttled(work: () => void, delayMs: number, signal: AbortSignal): () => void {
  let timer: NodeJS.Timeout | undefined
  return () => {
    timer ??= setTimeout(() => {
      timer = undefined
      if (!signal.aborted) work()
    }, delayMs)
  }
}
