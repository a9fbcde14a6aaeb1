import { setImmediate } from "node:timers/promises"
import { Presets, SingleBar } from "cli-progress"

/** Visits each item in turn, with a bar on standard error if that is a terminal. `signal` stops it between two. */
export async function withProgress<T>(
  label: string,
  items: readonly T[],
  visit: (item: T) => Promise<void>,
  signal?: AbortSignal,
): Promise<void> {
  const format = `${label} {bar} {percentage}%  {value}/{total}  {duration_formatted}`
  // Left to itself the bar turns line wrapping off, which would outlast an interrupted command.
  const bar = new SingleBar({ format, barsize: 30, clearOnComplete: true, linewrap: true }, Presets.shades_classic)
  bar.start(items.length, 0)
  try {
    for (const item of items) {
      if (signal?.aborted) break
      await visit(item)
      bar.increment()
      await setImmediate()
    }
  } finally {
    bar.stop()
  }
}
