import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { toWireJson } from "../../app-server/wire-json.ts"
import { messageOf, RolloutCorrupt } from "../../protocol/errors.ts"
import type { SkippedLines } from "../../protocol/thread.ts"
import type { ThreadStore } from "../../store/contract.ts"
import { readEntries, type Segment } from "../../store/rollout-file/records.ts"
import { frozen, wholeLog } from "../../store/rollout/log.ts"
import { withProgress } from "../progress.ts"
import { describeSkipped } from "../skipped.ts"
import { isSqliteFile, type Source, sourcesAt } from "../sources.ts"
import { chosenStore, pathOf, placeOf, postgresPlaceOf, type StoreOptions, usingStore } from "../store.ts"
import { print, warn } from "../terminal.ts"
import { type ImportReport, summaryOf } from "./import-report.ts"

const SKIPPED_LINES_KEPT = 100
const STEP_RECORDS = 64

interface Report extends ImportReport<{ file: string }> {
  skipped: SkippedLines
}

export async function importThreads(paths: string[], options: StoreOptions & { json?: boolean }): Promise<void> {
  const database = paths.map(pathOf).find(isSqliteFile)
  if (database !== undefined) {
    const place = postgresPlaceOf(options)
    if (!place || paths.length > 1) throw new Error("a SQLite store is imported by itself, with --db postgres://...")
    return (await import("./import-store.ts")).importStore(database, place, options.json)
  }
  const sources = paths.map(pathOf).flatMap(sourcesAt)
  if (sources.length === 0) throw new Error(`there are no rollouts in ${paths.join(" or ")}`)
  const report: Report = { imported: 0, unchanged: 0, records: 0, failed: [], skipped: { count: 0, lines: [] } }
  await usingStore(await chosenStore(options, { readOnly: false }), (store) =>
    withProgress("Importing", sources, (source) => importOne(source, store, report)),
  )
  if (report.failed.length > 0) process.exitCode = 1
  if (options.json) return print(`${toWireJson(report)}\n`)
  if (report.skipped.count > 0) warn(describeSkipped(report.skipped))
  for (const { file, problem } of report.failed) warn(`${file}: not imported: ${problem}`)
  await print(summaryOf(report, placeOf(options), "file", report.skipped.count))
}

/** One file's failure stops no other. */
async function importOne(source: Source, store: ThreadStore, report: Report): Promise<void> {
  const { file, archived } = source
  try {
    const chain = frozen(source.chain())
    // Reading it through first also finds a file that cannot be read to its end, before any of it is stored.
    noteSkipped(chain, report.skipped)
    const records = Stream.fromIterable(wholeLog(chain, "asc"), { chunkSize: STEP_RECORDS })
    const name = source.nameOf(chain.at(-1)!.header.id)
    const added = await Effect.runPromise(store.import({ records, name, archived, metadata: {} }))
    report.records += added
    report[added > 0 ? "imported" : "unchanged"] += 1
  } catch (error) {
    const isOfThisFile = error instanceof RolloutCorrupt && error.source === file
    report.failed.push({ file, problem: isOfThisFile ? error.problem : messageOf(error) })
  }
}

function noteSkipped(chain: readonly Segment[], skipped: SkippedLines): void {
  for (const segment of chain) {
    for (const { line, problem } of readEntries(segment)) {
      if (problem === undefined) continue
      if (++skipped.count <= SKIPPED_LINES_KEPT) skipped.lines.push({ file: segment.file, line: line.number, problem })
    }
  }
}
