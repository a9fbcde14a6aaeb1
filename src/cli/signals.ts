// SIGINT and the other stop signals. By default, such a signal ends the process without running its exit handlers.
import { constants } from "node:os"

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const

const exitCodeOf = (signal: NodeJS.Signals): number => 128 + constants.signals[signal]

const exit = (signal: NodeJS.Signals): never => process.exit(exitCodeOf(signal))

/** For a command whose exit handlers remove what is half written. */
export function exitOnSignal(): void {
  for (const signal of SIGNALS) process.on(signal, exit)
}

/** For a command that stops between two steps. A second signal ends the process at once. */
export function stopOnSignal(): AbortSignal {
  const controller = new AbortController()
  function stop(signal: NodeJS.Signals): void {
    if (controller.signal.aborted) exit(signal)
    process.exitCode = exitCodeOf(signal)
    controller.abort()
  }
  for (const signal of SIGNALS) process.on(signal, stop)
  return controller.signal
}
