import { ORIGINATOR } from "../../protocol/rollout.ts"
import type { Metadata } from "../../protocol/thread.ts"
import { HomeFiles } from "../../store/rollout-file/home-files.ts"
import { openSegment } from "../../store/rollout-file/records.ts"
import { unlessUnreadable } from "../../store/rollout-file/unreadable.ts"
import { usingRuntime } from "../runtime.ts"
import { chosenStore, placeOf, type StoreOptions, usingStore } from "../store.ts"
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

export async function prune(options: Options): Promise<void> {
  const { olderThan: olderThanMs, metadata, archived, dryRun = false } = options
  const place = placeOf(options)
  // Opened for writing, a store that was mistyped would be made.
  await usingStore(await chosenStore(options, { readOnly: true }), async () => {})
  if (options.db === undefined && !dryRun && !options.includeCodex) refuseCodexHistory(place)

  const store = await chosenStore(options, { readOnly: dryRun })
  const result = await usingRuntime(store, (runtime) => runtime.prune({ olderThanMs, metadata, archived, dryRun }))
  if (options.json) return print(`${JSON.stringify(result)}\n`)
  warn(`${dryRun ? "Would delete" : "Deleted"} ${counted(result.threadIds.length, "thread")} from ${place}.`)
  await print(result.threadIds.map((id) => `${id}\n`).join(""))
}

/** Goes by the files, since a Codex home that the app-server has once used looks like one of ours. */
function refuseCodexHistory(home: string): void {
  const files = new HomeFiles(home)
  files.refresh()
  const isOurs = (path: string): boolean => unlessUnreadable(() => openSegment(path))?.header.originator === ORIGINATOR
  const foreign = files.currentFiles().find(({ path }) => !isOurs(path))
  if (!foreign) return
  throw new Error(
    `${home} holds threads that Threadloom did not start, such as ${foreign.path}. Nothing was deleted.\n` +
      "See what would go with --dry-run. To delete Codex's old threads too, for good, add --include-codex.",
  )
}
