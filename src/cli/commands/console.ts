import { existsSync } from "node:fs"
import { join } from "node:path"
import { inspector, serveConsole, type ConsoleOptions } from "../../inspect/index.ts"
import { messageOf } from "../../protocol/errors.ts"
import { OWN_FOLDER } from "../../store/rollout/home.ts"
import { readConfig } from "../config.ts"
import { openNode, type NodeFlags } from "../node.ts"
import { chosenStore, homeOf, locationOf, postgresLocationOf, type StoreOptions, usingStore } from "../store.ts"
import { print, warn } from "../terminal.ts"

interface Options extends NodeFlags {
  port?: number
  agent?: boolean
  readOnly?: boolean
}

async function isOurs(options: StoreOptions): Promise<boolean> {
  if (postgresLocationOf(options)) return usingStore(await chosenStore(options, { readOnly: true }), async () => true)
  return existsSync(options.db === undefined ? join(homeOf(options), OWN_FOLDER) : locationOf(options))
}

export async function showConsole(options: Options): Promise<void> {
  const location = locationOf(options)
  // Only a store that Threadloom has written can hold a waiter. Any other, such as Codex's home, is left as it is.
  const runsTurns = options.agent || options.cluster
  const readOnly = options.readOnly ?? !(runsTurns || (await isOurs(options)))
  const agent = options.agent ? (await import("../agent.ts")).agentOf(await readConfig(homeOf(options))) : undefined
  const allow: ConsoleOptions["allow"] = readOnly ? [] : runsTurns ? undefined : ["answer", "interrupt", "signal"]

  const actors = inspector()
  const onError = (error: unknown): void => warn(`threadloom: ${messageOf(error)}`)
  const store = await chosenStore(options, { readOnly })
  const { mcpEntries: _, ...agentOptions } = agent ?? {}
  const runtime = await openNode(options, { ...agentOptions, store, inspect: actors, onError })
  // A second signal finds no listener, and so ends the process at once.
  const stopped = new Promise((stop) => process.once("SIGINT", stop).once("SIGTERM", stop))
  try {
    await using server = await serveConsole(runtime, { inspector: actors, port: options.port, allow })
    const note = readOnly ? ", read-only" : runsTurns ? "" : ". To send messages too, add --agent"
    warn(`The console for ${location}${note}. Press Ctrl-C to stop.`)
    await print(`${server.url}\n`)
    await stopped
  } finally {
    await runtime.close()
  }
}
