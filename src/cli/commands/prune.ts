import { constants } from "node:os"
import type { ThreadId } from "../../protocol/ids.ts"
import type { Metadata } from "../../protocol/thread.ts"
import { usingRuntime } from "../runtime.ts"
import { chosenStore, locationOf, type StoreOptions, usingStore } from "../store.ts"
import { counted, print, warn } from "../terminal.ts"

interface Options extends StoreOptions {
  /** In milliseconds. */
  olderThan: number
  metadata?: Metadata
  archived?: boolean
  dryRun?: boolean
  includeCodex?: boolean
  json?: boolean
}

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const

export async function prune(options: Options): Promise<void> {
  const { olderThan: olderThanMs, metadata, archived, includeCodex, dryRun = false, json } = options
  // Opened for writing, a store that was mistyped would be made.
  await usingStore(await chosenStore(options, { readOnly: true }), async () => {})
  const store = await chosenStore(options, { readOnly: dryRun })

  const stop = new AbortController()
  // A second Ctrl-C must not cut the report short, and npm passes the terminal's first one on again.
  function onSignal(signal: (typeof STOP_SIGNALS)[number]): void {
    process.exitCode = 128 + constants.signals[signal]
    stop.abort()
  }
  // Ctrl-C also ends whatever reads the output through a pipe.
  const printLine = (text: string): Promise<void> =>
    print(`${text}\n`).catch(() => {
      warn(text)
      process.exitCode ||= 1
      stop.abort()
    })
  const threadIds: ThreadId[] = []
  function onDeleted(threadId: ThreadId): void {
    threadIds.push(threadId)
    if (!json) void printLine(threadId)
  }

  const choice = { olderThanMs, metadata, archived, includeCodex }
  if (dryRun) {
    const result = await usingRuntime(store, (runtime) => runtime.prune({ ...choice, dryRun }))
    if (!json) warn(summary("Would delete", result.threadIds.length, options))
    return print(json ? `${JSON.stringify(result)}\n` : result.threadIds.map((id) => `${id}\n`).join(""))
  }
  for (const signal of STOP_SIGNALS) process.on(signal, onSignal)
  try {
    await usingRuntime(store, (runtime) => runtime.prune({ ...choice, signal: stop.signal, onDeleted }))
  } catch (error) {
    if (error !== stop.signal.reason) throw error
  } finally {
    if (json) await printLine(JSON.stringify({ threadIds }))
    else warn(summary(stop.signal.aborted ? "Stopped. Deleted" : "Deleted", threadIds.length, options))
  }
}

function summary(verb: string, count: number, options: Options): string {
  const maySpare = count === 0 && options.db === undefined && !options.includeCodex
  const hint = maySpare ? " Threads that only Codex has written go only with --include-codex." : ""
  return `${verb} ${counted(count, "thread")} from ${locationOf(options)}.${hint}`
}
