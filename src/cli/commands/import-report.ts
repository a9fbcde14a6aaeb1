// What either kind of import counts, and how it says so.
import { counted, plain } from "../terminal.ts"

export interface ImportReport<Failure> {
  /** Threads that are new, or have grown. */
  imported: number
  unchanged: number
  records: number
  failed: (Failure & { problem: string })[]
}

export function summaryOf(
  { imported, unchanged, records, failed }: ImportReport<object>,
  place: string,
  failedUnit: "file" | "thread",
  skippedLines = 0,
): string {
  const sentences = [
    `Imported ${counted(imported, "thread")} (${counted(records, "record")}) into ${place}.`,
    unchanged > 0 && `Already there: ${counted(unchanged, "thread")}.`,
    skippedLines > 0 && `Skipped: ${counted(skippedLines, "damaged line")}.`,
    failed.length > 0 && `Failed: ${counted(failed.length, failedUnit)}.`,
  ]
  return `${plain(sentences.filter(Boolean).join(" "))}\n`
}
