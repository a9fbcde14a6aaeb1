// What an import counts, and how it says so.
import { toWireJson } from "../../app-server/wire-json.ts"
import type { ThreadId } from "../../protocol/ids.ts"
import type { SkippedLines } from "../../protocol/thread.ts"
import { describeSkipped } from "../skipped.ts"
import { counted, plain, print, warn } from "../terminal.ts"

export interface ImportReport {
  /** Threads that are new, or have grown. */
  imported: number
  unchanged: number
  records: number
  failed: (({ file: string } | { threadId: ThreadId }) & { problem: string })[]
  skipped: SkippedLines
}

export async function printReport(report: ImportReport, place: string, json = false): Promise<void> {
  if (json) return print(`${toWireJson(report)}\n`)
  const { imported, unchanged, records, failed, skipped } = report
  if (skipped.count > 0) warn(describeSkipped(skipped))
  for (const each of failed)
    warn(`${"file" in each ? each.file : `thread ${each.threadId}`}: not imported: ${each.problem}`)
  const sentences = [
    `Imported ${counted(imported, "thread")} (${counted(records, "record")}) into ${place}.`,
    unchanged > 0 && `Already there: ${counted(unchanged, "thread")}.`,
    skipped.count > 0 && `Skipped: ${counted(skipped.count, "damaged line")}.`,
    failed.length > 0 &&
      `Failed: ${counted(failed.length, failed.every((each) => "file" in each) ? "file" : "thread")}.`,
  ]
  await print(`${plain(sentences.filter(Boolean).join(" "))}\n`)
}
