import { readFromRuntime } from "../runtime.ts"
import { exitOnSignal } from "../signals.ts"
import { pathOf, type StoreOptions } from "../store.ts"
import { plain, print } from "../terminal.ts"

export async function backup(destination: string, options: StoreOptions): Promise<void> {
  const path = pathOf(destination)
  exitOnSignal()
  await readFromRuntime(options, (runtime) => runtime.backup(path))
  await print(`${plain(path)}\n`)
}
