import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { messageOf, RolloutCorrupt } from "../../protocol/errors.ts"
import type { SkippedLines } from "../../protocol/thread.ts"
import type { ThreadStore } from "../../store/contract.ts"
import { readEntries, type Segment } from "../../store/rollout-file/records.ts"
import { STATE_FILE } from "../../store/rollout/home.ts"
import { frozen, wholeLog } from "../../store/rollout/log.ts"
import { STATE_SCHEMA } from "../../store/rollout/state.ts"
import type { Destination, WholeThread } from "../../store/rules/whole-thread.ts"
import { STORE_SCHEMA } from "../../store/sqlite/backend.ts"
import { openDestination } from "../../store/sqlite/move.ts"
import { type Entries, entriesOf, grantedAccess, openTurn, queuedTurns } from "../../tasks/journal.ts"
import { withProgress } from "../progress.ts"
import { stopOnSignal } from "../signals.ts"
import { chosenStore, pathOf, locationOf, postgresLocationOf, type StoreOptions, usingStore } from "../store.ts"
import { warn } from "../terminal.ts"
import { type ImportReport, printReport } from "./import-report.ts"
import { cannotOpen, ImportSources, type Incoming } from "./import-sources.ts"

const SKIPPED_LINES_KEPT = 100
const STEP_RECORDS = 64
/** The journal's entries that record what the source's users allowed. They give no rights in another store. */
const PERMISSIONS = /^(approved\/|grant\/|turn\/grant\/)/

interface Target extends Destination {
  store: ThreadStore
  isUnreachable: (error: unknown) => boolean
}

export async function importThreads(paths: string[], options: StoreOptions & { json?: boolean }): Promise<void> {
  const location = locationOf(options)
  const report: ImportReport = { imported: 0, unchanged: 0, records: 0, failed: [], skipped: { count: 0, lines: [] } }
  const signal = stopOnSignal()
  const sources = new ImportSources(location)
  try {
    const threads = await sources.at(paths.map(pathOf))
    if (threads.length === 0) throw new Error(`there are no rollouts in ${paths.join(" or ")}`)
    await usingStore(await chosenStore(options, { readOnly: false }), async (store) => {
      const target = await openTarget(store, options).catch(cannotOpen(location))
      const importEach = (thread: Incoming): Promise<void> => importOne(thread, target, report)
      await withProgress("Importing", threads, importEach, signal).finally(() => target.close())
    })
  } finally {
    sources.close()
  }
  if (sources.schedules > 0)
    warn(`Schedules are not imported, and the source has ${sources.schedules}. Set them again.`)
  if (signal.aborted) warn("Stopped. Run the command again to go on.")
  else if (report.failed.length > 0) process.exitCode = 1
  await printReport(report, location, options.json)
}

async function openTarget(store: ThreadStore, options: StoreOptions): Promise<Target> {
  const postgres = postgresLocationOf(options)
  if (postgres) {
    const { isUnreachable } = await import("../../store/postgres/pool.ts")
    return { ...(await (await import("../../store/postgres/move.ts")).openDestination(postgres)), store, isUnreachable }
  }
  const location = locationOf(options)
  const destination = await (options.db === undefined
    ? openDestination(store, join(location, STATE_FILE), STATE_SCHEMA)
    : openDestination(store, location, STORE_SCHEMA))
  return { ...destination, store, isUnreachable: () => false }
}

/** One thread's failure stops no other, unless the server is gone. */
async function importOne(thread: Incoming, target: Target, report: ImportReport): Promise<void> {
  try {
    const added = await copyThread(thread, target, report.skipped)
    report.records += added ?? 0
    report[added === undefined ? "unchanged" : "imported"] += 1
  } catch (error) {
    if (target.isUnreachable(error))
      throw new Error(`${messageOf(error)}. Run the command again to go on`, { cause: error })
    const isOfThisFile = error instanceof RolloutCorrupt && error.source === thread.rollout?.file
    const problem = isOfThisFile ? error.problem : messageOf(error)
    report.failed.push(thread.rollout ? { file: thread.rollout.file, problem } : { threadId: thread.threadId, problem })
  }
}

/** Gives the number of records added, or undefined if the store had all of the thread. */
async function copyThread(
  { rollout, whole }: Incoming,
  target: Target,
  skipped: SkippedLines,
): Promise<number | undefined> {
  if (!rollout) return target.receive(withoutPermissions(whole()))
  const chain = frozen(rollout.chain())
  // Reading it through first also finds a file that cannot be read to its end, before any of it is stored.
  noteSkipped(chain, skipped)
  if (whole) return target.receive(withoutPermissions(whole()))
  const records = Stream.fromIterable(wholeLog(chain, "asc"), { chunkSize: STEP_RECORDS })
  const log = { records, name: rollout.nameOf(chain.at(-1)!.header.id), archived: rollout.archived, metadata: {} }
  return (await Effect.runPromise(target.store.import(log))) || undefined
}

/** The grant of access is emptied, not removed: a thread without one counts as having been given what its log says. */
function withoutPermissions(thread: WholeThread): WholeThread {
  if (wouldRunShell(entriesOf(thread))) {
    throw new Error(
      "it has a shell command queued, which would run here unasked. Run or close it in its own store first",
    )
  }
  const kept = Object.entries(thread.entries).filter(([name]) => !PERMISSIONS.test(name))
  return { ...thread, entries: { ...Object.fromEntries(kept), ...grantedAccess.set({}).entries } }
}

/** A user's shell command needs no approval and has no sandbox. */
function wouldRunShell(entries: Entries): boolean {
  const open = openTurn.get(entries)?.task
  if (open?.name === "shell" && open.reentrant) return true
  return queuedTurns.all(entries).some(({ op }) => op.type === "task" && op.name === "shell")
}

function noteSkipped(chain: readonly Segment[], skipped: SkippedLines): void {
  for (const segment of chain) {
    for (const { line, problem } of readEntries(segment)) {
      if (problem === undefined) continue
      if (++skipped.count <= SKIPPED_LINES_KEPT) skipped.lines.push({ file: segment.file, line: line.number, problem })
    }
  }
}
